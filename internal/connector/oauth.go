package connector

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/oauth2"

	"github.com/roostvm/roost/internal/fault"
)

const (
	grantLife    = 15 * time.Minute
	tokenTimeout = 30 * time.Second
	// renewEarly is how long before its expiry a token is replaced, if it lasts long enough.
	renewEarly = time.Minute
)

// grant is an authorization that waits for its code.
type grant struct {
	State       string    `json:"state"`
	Verifier    string    `json:"verifier"`
	RedirectURI string    `json:"redirect_uri"`
	Scopes      []string  `json:"scopes"`
	Expires     time.Time `json:"expires"`
}

// Authorization describes the start of an OAuth flow.
type Authorization struct {
	Provider string
	// Connector is an id or a name. Empty means the provider's only OAuth connector.
	Connector   string
	RedirectURI string
	// Scopes replace the connector's, unless they are empty, and AddScopes add to them.
	Scopes, AddScopes []string
}

func (o OAuth) config(clientSecret string) *oauth2.Config {
	return &oauth2.Config{ClientID: o.ClientID, ClientSecret: clientSecret, Endpoint: oauth2.Endpoint{AuthURL: o.AuthorizeURL, TokenURL: o.TokenURL}}
}

func (s *Service) oauthEntries(org, provider string) []*entry {
	return slices.DeleteFunc(slices.Clone(s.entries(org)), func(e *entry) bool { return e.Provider != provider || e.OAuth == nil })
}

func (s *Service) toAuthorize(org string, a Authorization) (*entry, error) {
	all := s.oauthEntries(org, a.Provider)
	switch {
	case a.Connector != "":
		e, err := s.find(org, a.Connector)
		if err == nil && (e.OAuth == nil || e.Provider != a.Provider) {
			err = invalid("connector %q has no OAuth application of %s; make one with: roost connector create --client-id", e.Name, a.Provider)
		}
		return e, err
	case len(all) == 0:
		return nil, invalid("no connector has an OAuth application of %s; register one there, then run: roost connector create --client-id", a.Provider)
	case len(all) > 1:
		return nil, invalid("%d connectors have an OAuth application of %s; name one with the parameter connection", len(all), a.Provider)
	}
	return all[0], nil
}

// Authorize returns the page at which a user consents, and the state that comes back
// with the code. It voids the connector's earlier state, and leaves its token working.
func (s *Service) Authorize(ctx context.Context, org string, a Authorization) (page, state string, _ error) {
	e, err := s.toAuthorize(org, a)
	if err != nil {
		return "", "", err
	}
	if e.OAuth.AuthorizeURL == "" {
		return "", "", invalid("connector %q has no authorization URL; give it a refresh token with: roost connector update %[1]s", e.Name)
	}
	if u, err := url.Parse(a.RedirectURI); a.RedirectURI != "" && (err != nil || !u.IsAbs() || !isText(a.RedirectURI)) {
		return "", "", invalid("the redirect URI must be a whole URL, as it is registered with the provider")
	}
	if len(a.Scopes) == 0 {
		a.Scopes = e.OAuth.Scopes
	}
	g := &grant{
		State: rand.Text(), Verifier: oauth2.GenerateVerifier(), RedirectURI: a.RedirectURI,
		Scopes: slices.Concat(a.Scopes, a.AddScopes), Expires: time.Now().Add(grantLife),
	}
	if err := checkScopes(g.Scopes); err != nil {
		return "", "", err
	}
	unlock, err := s.lockVault(ctx, e)
	if err != nil {
		return "", "", err
	}
	defer unlock()
	h, err := s.read(e)
	if err == nil {
		h.Grant = g
		err = s.save(context.WithoutCancel(ctx), e, h)
	}
	if err != nil {
		return "", "", err
	}
	config := e.OAuth.config("")
	config.RedirectURL, config.Scopes = g.RedirectURI, g.Scopes
	return config.AuthCodeURL(g.State, oauth2.S256ChallengeOption(g.Verifier)), g.State, nil
}

// Callback ends an OAuth flow.
type Callback struct {
	Provider, State, Code string
	// Policy replaces the connector's, unless it is nil.
	Policy *Policy
}

var errNoGrant = invalid("no authorization waits for that state: it was used, replaced or over 15 minutes old; run: roost connector authorize")

func (h held) awaits(state string) bool {
	return h.Grant != nil && time.Now().Before(h.Grant.Expires) && subtle.ConstantTimeCompare([]byte(h.Grant.State), []byte(state)) == 1
}

// Complete exchanges the code of an authorization for tokens, and stores them.
func (s *Service) Complete(ctx context.Context, org string, c Callback) (Connector, error) {
	if c.Code == "" {
		return Connector{}, invalid("the code is missing; it is in the address that the provider redirected to")
	}
	if c.Policy != nil {
		if _, err := c.Policy.clean(); err != nil { // before the code is spent
			return Connector{}, err
		}
	}
	for _, e := range s.oauthEntries(org, c.Provider) {
		if h, err := s.read(e); err == nil && h.awaits(c.State) {
			return s.announce(s.exchange(ctx, e, c))
		}
	}
	return Connector{}, errNoGrant
}

func (s *Service) exchange(ctx context.Context, e *entry, c Callback) (before, after *entry, _ error) {
	unlock, err := s.lockVault(ctx, e)
	if err != nil {
		return nil, nil, err
	}
	defer unlock()
	h, err := s.read(e)
	if err != nil || !h.awaits(c.State) {
		return nil, nil, cmp.Or(err, errNoGrant)
	}
	g := h.Grant
	h, err = s.obtain(e, held{ClientSecret: h.ClientSecret}, func(ctx context.Context, config *oauth2.Config) (*oauth2.Token, error) {
		config.RedirectURL = g.RedirectURI
		return config.Exchange(ctx, c.Code, oauth2.VerifierOption(g.Verifier))
	})
	if err != nil {
		return nil, nil, err
	}
	return s.rewrite(ctx, e, &h, func(settings *Settings) error {
		settings.OAuth = new(*settings.OAuth)
		settings.OAuth.Scopes, settings.Pending, settings.Policy = g.Scopes, false, *cmp.Or(c.Policy, &settings.Policy)
		return settings.checkChangeable()
	})
}

// obtain asks the token endpoint, and returns h with what it gave.
func (s *Service) obtain(e *entry, h held, ask func(context.Context, *oauth2.Config) (*oauth2.Token, error)) (held, error) {
	client := &http.Client{
		Transport: &http.Transport{
			DialContext: s.cfg.Dial, TLSClientConfig: &tls.Config{RootCAs: s.cfg.Roots},
			DisableKeepAlives: true, MaxResponseHeaderBytes: maxHeaderBytes,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), oauth2.HTTPClient, client), tokenTimeout)
	defer cancel()
	token, err := ask(ctx, e.OAuth.config(h.ClientSecret))
	if err != nil {
		return h, tokenFault(e, err)
	}
	if !isSecret(token.AccessToken) || !isSecret(token.RefreshToken) {
		return h, fault.New(fault.Conflict, "the token endpoint gave a token that no request can carry; check the token URL")
	}
	h.Key, h.RefreshToken, h.RenewAt = token.AccessToken, cmp.Or(token.RefreshToken, h.RefreshToken), time.Time{}
	if !token.Expiry.IsZero() {
		h.RenewAt = token.Expiry.Add(-min(renewEarly, time.Until(token.Expiry)/2))
	}
	return h, nil
}

// tokenErrors are the codes of RFC 6749, GitHub and Slack. No other word of an
// endpoint's is repeated, since it may quote a secret.
var tokenErrors = []string{
	"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope",
	"bad_verification_code", "bad_refresh_token", "incorrect_client_credentials", "redirect_uri_mismatch",
	"invalid_code", "invalid_refresh_token", "invalid_client_id", "bad_client_secret", "bad_redirect_uri",
}

func tokenFault(e *entry, err error) error {
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return fault.New(fault.Unavailable, "the token endpoint gave no token: %s; check the token URL, or try again", describe(err))
	}
	what := fmt.Sprintf("status %d", answer.Response.StatusCode)
	if slices.Contains(tokenErrors, answer.ErrorCode) {
		what = answer.ErrorCode
	}
	if answer.Response.StatusCode >= http.StatusInternalServerError {
		return fault.New(fault.Unavailable, "the token endpoint failed with %s; try again", what)
	}
	return fault.New(fault.Conflict, "the token endpoint refused with %s; an admin can check the client secret, and run: roost connector authorize %s", what, e.Name)
}
