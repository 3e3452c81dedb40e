package oauth

import (
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// The scopes. To write includes to read.
const (
	ScopeRead  = "sprites:read"
	ScopeWrite = "sprites:write"
)

// issuerParam tells the consent page by which address the client came.
const issuerParam = "issuer"

const maxState = 2048

// Request is a client's request for a person's consent. Its client and its destination
// belong together, and nothing else about the client is known to be true.
type Request struct {
	// Client is the name that it gave itself.
	Client      string
	Destination Destination
	Issuer      string
	// Write is unset if the client asks only to read.
	Write bool
	// Problem, if set, is why the request cannot be granted. The client may be told.
	Problem *Error

	clientKey, state, challenge string
}

// ReadRequest reads the query of a request for the consent page. After an error there is no
// address to which the browser may be sent.
func (s *Service) ReadRequest(r *http.Request) (Request, error) {
	query, site := r.URL.Query(), s.config.Site
	if err := CheckRepeats(query); err != nil {
		return Request{}, err
	}
	issuer, ok := parseOrigin(query.Get(issuerParam))
	here, err := site.issuerOf(r)
	if err != nil {
		return Request{}, err
	}
	if !ok || consentOrigin(issuer) != consentOrigin(here) {
		return Request{}, Refuse(InvalidRequest, "the request was made to another address than this; give the client %s%s, and start again", here, ResourcePath)
	}
	c, err := s.openClient(query.Get("client_id"))
	if err != nil {
		return Request{}, err
	}
	uri := query.Get("redirect_uri")
	if uri == "" && len(c.RedirectURIs) == 1 {
		uri = c.RedirectURIs[0]
	}
	to, bad := parseRedirect(uri)
	if bad != nil || !slices.ContainsFunc(c.RedirectURIs, func(registered string) bool { return sameRedirect(registered, uri) }) {
		return Request{}, Refuse(InvalidRequest, "the redirect_uri %.200q is not one that the client has registered", uri)
	}
	if len(query.Get("state")) > maxState {
		return Request{}, Refuse(InvalidRequest, "the state is longer than %d bytes", maxState)
	}
	scopes := strings.Fields(query.Get("scope"))
	return Request{
		Client: c.Name, Destination: site.destination(uri, to), Issuer: issuer.String(),
		// Clients add scopes such as offline_access, or know of none. The person decides.
		Write:     slices.Contains(scopes, ScopeWrite) || !slices.Contains(scopes, ScopeRead),
		Problem:   checkRequest(issuer.String(), query),
		clientKey: c.Key, state: query.Get("state"), challenge: query.Get("code_challenge"),
	}, nil
}

func checkRequest(issuer string, query url.Values) *Error {
	digest, err := base64.RawURLEncoding.Strict().DecodeString(query.Get("code_challenge"))
	switch mode := query.Get("response_mode"); {
	case query.Get("response_type") == "":
		return Refuse(InvalidRequest, "response_type is missing; it must be code")
	case query.Get("response_type") != "code":
		return Refuse(UnsupportedResponseType, "response_type must be code")
	case mode != "" && mode != "query":
		return Refuse(InvalidRequest, "response_mode must be query")
	case query.Get("code_challenge_method") != "S256":
		return Refuse(InvalidRequest, "PKCE is required, with code_challenge_method S256")
	case err != nil || len(digest) != sha256.Size || base64.RawURLEncoding.EncodeToString(digest) != query.Get("code_challenge"):
		return Refuse(InvalidRequest, "code_challenge must be the SHA-256 of the verifier, in 43 characters of base64url")
	}
	return checkResources(issuer, query["resource"])
}

// CheckRepeats refuses a parameter that is given twice, since two readers might differ
// on which counts. RFC 8707 allows several resources.
func CheckRepeats(params url.Values) *Error {
	for name, values := range params {
		if len(values) > 1 && name != "resource" {
			return Refuse(InvalidRequest, "the parameter %.40q is given more than once", name)
		}
	}
	return nil
}

// ErrorURL tells the client of a refusal. Send a browser there only at its user's word,
// or the server would redirect to wherever a stranger has registered.
func (r Request) ErrorURL(e *Error) string {
	return r.answer(url.Values{"error": {string(e.Code)}, "error_description": {e.Description}})
}

func (r Request) answer(params url.Values) string {
	params.Set("iss", r.Issuer)
	if r.state != "" {
		params.Set("state", r.state)
	}
	if strings.Contains(r.Destination.URI, "?") {
		return r.Destination.URI + "&" + params.Encode()
	}
	return r.Destination.URI + "?" + params.Encode()
}
