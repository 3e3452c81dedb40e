package connector

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/idna"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/network"
)

const (
	maxSecretBytes = 16 << 10
	maxTextBytes   = 1024
	maxListed      = 64
)

var (
	validName     = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)
	validVariable = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)
)

// Secrets are what is never given back.
type Secrets struct {
	// Key is an API key, a password or an OAuth access token.
	Key string
	// RefreshToken and ClientSecret are OAuth's.
	RefreshToken, ClientSecret string
}

// Options describes a new connector. A zero field takes the provider's default.
type Options struct {
	Name string
	Settings
	Secrets
}

func invalid(format string, args ...any) error { return fault.New(fault.Invalid, format, args...) }

func isText(s string) bool {
	return len(s) <= maxTextBytes && utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

// complete fills in the defaults, and checks the result.
func (o *Options) complete() (err error) {
	if o.Provider = strings.ToLower(o.Provider); o.Provider == "custom" || o.Provider == "" {
		o.Provider = Custom
	}
	p := presetOf(o.Provider)
	if p.provider == "" {
		return invalid("there is no provider %.50q; use anthropic, github, openai or slack, or %s with a base URL", o.Provider, Custom)
	}
	o.Name = strings.ToLower(strings.Join(strings.Fields(o.Name), "-"))
	if o.Name != "" && (!validName.MatchString(o.Name) || strings.HasPrefix(o.Name, idPrefix)) {
		return invalid("that is not a valid name for a connector: use 1 to 63 letters, digits, hyphens and underscores, and do not start with %s", idPrefix)
	}
	if o.Env == nil {
		o.Env = p.env
	}
	if o.BaseURL, err = cleanBaseURL(cmp.Or(o.BaseURL, p.baseURL)); err != nil {
		return err
	}
	if o.Auth == (Auth{}) && !strings.Contains(o.BaseURL, tokenSlot) {
		o.Auth = p.auth
	}
	if err := cmp.Or(o.Auth.complete(o.BaseURL), o.clean(o.OAuth != nil), o.checkChangeable()); err != nil {
		return err
	}
	if o.OAuth == nil {
		if o.Key == "" {
			return invalid("the connector has no secret; give one, or an OAuth application")
		}
		return nil
	}
	o.Pending = o.Key == "" && o.RefreshToken == ""
	o.OAuth = new(*o.OAuth)
	return o.OAuth.complete(p.oauth, o.Pending)
}

// checkChangeable checks the settings that an update may change.
func (s *Settings) checkChangeable() (err error) {
	if !isText(s.Description) {
		return invalid("a description is one line of at most %d bytes", maxTextBytes)
	}
	if len(s.Env) > maxListed {
		return invalid("%d variables are too many; a connector sets at most %d", len(s.Env), maxListed)
	}
	for _, name := range s.Env {
		// Not quoted, since NAME=SECRET is an easy mistake.
		if !validVariable.MatchString(name) {
			return invalid("a variable is named by letters, digits and underscores, as in ACME_API_KEY; give no value, since it gets the placeholder")
		}
	}
	s.Policy, err = s.Policy.clean()
	return err
}

// cleanBaseURL quotes nothing of a URL, in which a secret may have been left.
func cleanBaseURL(text string) (string, error) {
	const stand = "roost-token-slot"
	u, err := url.Parse(strings.Replace(strings.TrimSpace(text), tokenSlot, stand, 1))
	switch {
	case text == "":
		return "", invalid("a custom connector needs a base URL, such as https://api.example.com")
	case err != nil || u.Scheme != "https" || !isText(text):
		return "", invalid("the base URL must be like https://api.example.com/v1; a credential is never sent over plain HTTP")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return "", invalid("the base URL can have no user, query or fragment; give the secret by itself")
	}
	host, err := idna.Lookup.ToASCII(strings.TrimSuffix(u.Hostname(), "."))
	_, notNumeric := netip.ParseAddr(host)
	if err != nil || notNumeric == nil || slices.Contains(strings.Split(host, "."), "") || strings.Contains(host, stand) ||
		strings.HasSuffix("."+host, "."+network.LocalName) {
		return "", invalid("the base URL needs one host's name, such as api.example.com: no address, no wildcard and nothing in %s", network.LocalName)
	}
	at, ok := parseAddress(host + ":" + cmp.Or(u.Port(), "443"))
	if !ok {
		return "", invalid("the base URL's port must be from 1 to 65535")
	}
	path := normalized(strings.TrimRight(u.EscapedPath(), "/"))
	if why := ambiguity(path); why != "" {
		return "", invalid("the base URL's path has %s; write it plainly", why)
	}
	return "https://" + at.String() + strings.Replace(path, stand, tokenSlot, 1), nil
}

// framing are the headers that belong to HTTP itself.
var framing = []string{
	"Host", "Connection", "Content-Length", "Transfer-Encoding", "Te", "Trailer", "Upgrade", "Keep-Alive", "Expect", "Accept-Encoding",
}

func (a *Auth) complete(baseURL string) error {
	hasSlot := strings.Contains(baseURL, tokenSlot)
	switch {
	case a.Method != "":
	case hasSlot:
		a.Method = InPath
	case a.Name != "":
		a.Method = InCustomHeader
	default:
		a.Method = InHeader
	}
	if hasSlot != (a.Method == InPath) {
		return invalid("%s goes with %s in the base URL's path, as in https://api.example.com/bot%[2]s", InPath, tokenSlot)
	}
	if a.Prefix = strings.TrimSpace(a.Prefix); !isText(a.Prefix) || !isText(a.Name) {
		return invalid("a header, prefix, parameter or user is one line of at most %d bytes", maxTextBytes)
	}
	switch a.Method {
	case InHeader, InCustomHeader:
		if a.Method == InHeader && a.Name == "" {
			a.Name, a.Prefix = bearer.Name, cmp.Or(a.Prefix, bearer.Prefix)
		}
		if a.Name = http.CanonicalHeaderKey(a.Name); !httpguts.ValidHeaderFieldName(a.Name) || slices.Contains(framing, a.Name) {
			return invalid("that header cannot carry a credential; give only a name, such as X-Api-Key")
		}
		return nil
	case InBasic:
		if strings.Contains(a.Name, ":") {
			return invalid("a Basic user's name has no colon; give the password as the secret")
		}
	case InQuery:
		if a.Name == "" || strings.ContainsAny(a.Name, "=&") {
			return invalid("%s needs only the parameter's name, such as api_key", InQuery)
		}
	case InPath:
		a.Name = ""
	default:
		return invalid("there is no method %.50q; use %s, %s, %s, %s or %s", a.Method, InHeader, InCustomHeader, InBasic, InQuery, InPath)
	}
	if a.Prefix != "" {
		return invalid("a prefix goes only with a header, not with %s", a.Method)
	}
	return nil
}

// clean drops what an editor or a shell puts around a secret.
func (s *Secrets) clean(oauth bool) error {
	for _, secret := range []*string{&s.Key, &s.RefreshToken, &s.ClientSecret} {
		*secret = strings.TrimSpace(strings.TrimPrefix(*secret, "\ufeff"))
		if !isSecret(*secret) {
			return invalid("a secret is one line of printable text, of at most %d bytes; give it alone, with no comment or invisible character", maxSecretBytes)
		}
		if strings.Contains(*secret, placeholderMark) {
			return invalid("that is a connector's placeholder, not a secret; give the real one, from outside the machine")
		}
	}
	if !oauth && s.RefreshToken+s.ClientSecret != "" {
		return invalid("a refresh token and a client secret go only with an OAuth connector")
	}
	return nil
}

func isSecret(s string) bool {
	return len(s) <= maxSecretBytes && !strings.ContainsFunc(s, func(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) })
}

func (o *OAuth) complete(known OAuth, pending bool) error {
	o.AuthorizeURL, o.TokenURL = cmp.Or(o.AuthorizeURL, known.AuthorizeURL), cmp.Or(o.TokenURL, known.TokenURL)
	if len(o.Scopes) == 0 {
		o.Scopes = known.Scopes
	}
	switch {
	case o.ClientID == "" || !isText(o.ClientID):
		return invalid("OAuth needs the client id of an application that is registered with the provider")
	case !isHTTPS(o.TokenURL):
		return invalid("OAuth needs a token URL that starts with https://")
	case (pending || o.AuthorizeURL != "") && !isHTTPS(o.AuthorizeURL):
		return invalid("OAuth needs an authorization URL that starts with https://, or a refresh token")
	}
	return checkScopes(o.Scopes)
}

func checkScopes(scopes []string) error {
	if len(scopes) > maxListed || slices.ContainsFunc(scopes, func(s string) bool { return s == "" || !isText(s) }) {
		return invalid("give at most %d scopes, each a word of plain text", maxListed)
	}
	return nil
}

func isHTTPS(text string) bool {
	u, err := url.Parse(text)
	return err == nil && isText(text) && u.Scheme == "https" && u.Hostname() != "" && u.User == nil
}
