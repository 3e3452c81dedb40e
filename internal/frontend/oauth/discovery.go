package oauth

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/oauth"
)

var scopes = []string{oauth.ScopeRead, oauth.ScopeWrite}

// Challenge returns the WWW-Authenticate header for a request to the resource that has no
// token or, with refused set, a bad one.
func (h *Handler) Challenge(r *http.Request, refused bool) string {
	params := []string{`realm="roost"`}
	if refused {
		params = append(params, `error="invalid_token"`)
	}
	if issuer, err := h.config.Service.Site().IssuerOf(r); err == nil {
		params = append(params, fmt.Sprintf("resource_metadata=%q, scope=%q", issuer+pathOf(auth.OpenMCPResourceMetadata), strings.Join(scopes, " ")))
	}
	return "Bearer " + strings.Join(params, ", ")
}

// describeResource names the resource that a client has made the path from, as RFC 9728 asks.
func describeResource(w http.ResponseWriter, r *http.Request, issuer string) error {
	writeJSON(w, http.StatusOK, oauthex.ProtectedResourceMetadata{
		Resource: issuer + strings.TrimPrefix(r.URL.Path, pathOf(auth.OpenResourceMetadata)), ResourceName: "roost",
		AuthorizationServers: []string{issuer}, ScopesSupported: scopes, BearerMethodsSupported: []string{"header"},
	})
	return nil
}

func describeIssuer(w http.ResponseWriter, _ *http.Request, issuer string) error {
	writeJSON(w, http.StatusOK, struct {
		oauthex.AuthServerMeta
		// This hides the SDK's field. There are no keys, and "" is no URL to other clients.
		JWKSURI string `json:"jwks_uri,omitempty"`
	}{AuthServerMeta: oauthex.AuthServerMeta{
		Issuer:                                     issuer,
		AuthorizationEndpoint:                      issuer + pathOf(auth.OpenAuthorize),
		TokenEndpoint:                              issuer + pathOf(auth.OpenToken),
		RegistrationEndpoint:                       issuer + pathOf(auth.OpenRegister),
		RevocationEndpoint:                         issuer + pathOf(auth.OpenRevoke),
		ScopesSupported:                            scopes,
		ResponseTypesSupported:                     []string{"code"},
		ResponseModesSupported:                     []string{"query"},
		GrantTypesSupported:                        oauth.GrantTypes,
		TokenEndpointAuthMethodsSupported:          oauth.AuthMethods,
		RevocationEndpointAuthMethodsSupported:     oauth.AuthMethods,
		CodeChallengeMethodsSupported:              []string{"S256"},
		AuthorizationResponseIssParameterSupported: true,
	}})
	return nil
}
