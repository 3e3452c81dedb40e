package oauth

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"github.com/roostvm/roost/internal/fault"
)

// A client's id is its registration, sealed. Anyone may register, and so the server
// stores nothing until a person consents.

const (
	clientOwner = "oauth client"
	// clientPrefix begins an id, in place of sealedPrefix.
	clientPrefix, sealedPrefix = "roost1-", "v1:"

	maxClientName = 100 // bytes
	// maxRedirectBytes, of all a client's URIs, keeps its id short enough for a URL.
	maxRedirectBytes = 1024
	maxRedirects     = 16
)

// Clients differ on how to escape an id in a Basic header, so it has nothing to escape.
var toID, fromID = strings.NewReplacer("+", "-", "/", "_"), strings.NewReplacer("-", "+", "_", "/")

// The grant types, and the ways in which a client can prove who it is.
var (
	GrantTypes  = []string{grantByCode, grantByRefresh}
	AuthMethods = []string{publicClient, "client_secret_basic", "client_secret_post"}
)

const (
	grantByCode, grantByRefresh = "authorization_code", "refresh_token"
	publicClient                = "none"
)

// Metadata is the part of RFC 7591's that this server heeds. It keeps and fetches none
// of a client's other URLs.
type Metadata struct {
	Name          string   `json:"client_name,omitempty"`
	RedirectURIs  []string `json:"redirect_uris"`
	AuthMethod    string   `json:"token_endpoint_auth_method"`
	GrantTypes    []string `json:"grant_types"`
	ResponseTypes []string `json:"response_types"`
}

// Registration is the answer to a client that registers.
type Registration struct {
	Metadata
	ID       string `json:"client_id"`
	IssuedAt int64  `json:"client_id_issued_at"`
	Secret   string `json:"client_secret,omitempty"`
	// SecretExpiresAt is always 0, for never.
	SecretExpiresAt int64 `json:"client_secret_expires_at"`
}

// client is what an id holds. Its JSON must open in every later version.
type client struct {
	Key          string   `json:"k"`
	Name         string   `json:"n"`
	RedirectURIs []string `json:"r"`
	SecretHash   string   `json:"s,omitempty"`
}

// Register makes a client. What it asks for beyond what there is, it does not get.
func (s *Service) Register(m Metadata) (Registration, error) {
	m.Name, m.AuthMethod = cleanName(m.Name), cmp.Or(m.AuthMethod, publicClient)
	if err := m.check(); err != nil {
		return Registration{}, err
	}
	m.GrantTypes, m.ResponseTypes = GrantTypes, []string{"code"}
	r := Registration{Metadata: m, IssuedAt: s.config.Now().Unix()}
	c := client{Key: random()[:16], Name: m.Name, RedirectURIs: m.RedirectURIs}
	if m.AuthMethod != publicClient {
		r.Secret = random() + random()
		c.SecretHash = hash(r.Secret)
	}
	var text strings.Builder
	plain := json.NewEncoder(&text)
	plain.SetEscapeHTML(false) // or each & would take six bytes
	if err := plain.Encode(c); err != nil {
		return Registration{}, err
	}
	sealed, err := s.config.Secrets.Seal(clientOwner, []byte(text.String()))
	r.ID = clientPrefix + toID.Replace(strings.TrimPrefix(sealed, sealedPrefix))
	return r, err
}

func (m Metadata) check() *Error {
	switch {
	case len(m.RedirectURIs) == 0 || len(m.RedirectURIs) > maxRedirects || len(strings.Join(m.RedirectURIs, "")) > maxRedirectBytes:
		return Refuse(InvalidRedirectURI, "redirect_uris must have 1 to %d URIs, of %d bytes in all", maxRedirects, maxRedirectBytes)
	case !slices.Contains(AuthMethods, m.AuthMethod):
		return Refuse(InvalidClientMetadata, "token_endpoint_auth_method must be one of: %s", strings.Join(AuthMethods, ", "))
	case len(m.GrantTypes) > 0 && !slices.Contains(m.GrantTypes, grantByCode), len(m.ResponseTypes) > 0 && !slices.Contains(m.ResponseTypes, "code"):
		return Refuse(InvalidClientMetadata, "only the authorization code flow is served; a program without a browser sends a token from: roost token create")
	}
	for _, uri := range m.RedirectURIs {
		if _, err := parseRedirect(uri); err != nil {
			return err
		}
	}
	return nil
}

// cleanName leaves one short line, with nothing that is invisible or turns text around.
func cleanName(name string) string {
	name = strings.Join(strings.Fields(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) && !unicode.IsSpace(r) {
			return -1
		}
		return r
	}, name)), " ")
	if len(name) > maxClientName {
		name = strings.TrimSpace(strings.ToValidUTF8(name[:maxClientName], ""))
	}
	return cmp.Or(name, "Unnamed client")
}

func (s *Service) openClient(id string) (c client, _ error) {
	unknown := Refuse(InvalidClient, "the client_id is missing, or was not issued by this server; the client must register again, "+
		"which most do when the server is removed from them and added back")
	sealed, ok := strings.CutPrefix(id, clientPrefix)
	if !ok {
		return c, unknown
	}
	text, err := s.config.Secrets.Open(clientOwner, sealedPrefix+fromID.Replace(sealed))
	if fault.KindOf(err) == fault.Conflict {
		return c, unknown
	}
	if err != nil {
		return c, err
	}
	err = json.Unmarshal(text, &c)
	return c, err
}

// Credentials are what a client says of itself to get or to revoke tokens.
type Credentials struct {
	ID, Secret string
	// Source is the address that it came from, for the audit log.
	Source string
}

func (s *Service) authenticate(shown Credentials) (client, error) {
	c, err := s.openClient(shown.ID)
	if err == nil && c.SecretHash != "" && c.SecretHash != hash(shown.Secret) {
		return client{}, Refuse(InvalidClient, "the client_secret is missing or wrong")
	}
	return c, err
}
