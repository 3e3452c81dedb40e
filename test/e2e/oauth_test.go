package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	sdkauth "github.com/modelcontextprotocol/go-sdk/auth"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

const (
	oauthCallback = "http://127.0.0.1:4000/callback"
	oauthVerifier = "a-verifier-of-at-least-forty-three-characters"
)

// oauthClient registers a client.
func (s *site) oauthClient(name, redirect string) *oauth2.Config {
	s.t.Helper()
	registered, err := oauthex.RegisterClient(s.ctx(), s.URL+"/oauth/register",
		&oauthex.ClientRegistrationMetadata{ClientName: name, RedirectURIs: []string{redirect}}, s.net.HTTPClient())
	must(s.t, err)
	return &oauth2.Config{
		ClientID: registered.ClientID, RedirectURL: redirect,
		Endpoint: oauth2.Endpoint{AuthURL: s.URL + "/oauth/authorize", TokenURL: s.URL + "/oauth/token"},
	}
}

func authorizeURL(c *oauth2.Config) string {
	return c.AuthCodeURL("the-state", oauth2.S256ChallengeOption(oauthVerifier))
}

func (s *site) oauthContext() context.Context {
	return context.WithValue(s.ctx(), oauth2.HTTPClient, s.net.HTTPClient())
}

// consentPath follows an authorization request to its page in an organization.
func (s *site) consentPath(org, authorize string) string {
	s.t.Helper()
	page, err := url.Parse(s.visitor(s.t, nil).redirect(authorize))
	must(s.t, err)
	return "/console/" + org + "/consent?" + page.RawQuery
}

// allow answers the consent page, and returns what the client is told.
func (u consoleUser) allow(path string, fields ...string) url.Values {
	u.t.Helper()
	to, err := url.Parse(u.post(path, append(fields, "answer", "allow", "lifetime", "24h")...).header.Get("Roost-Location"))
	must(u.t, err)
	return to.Query()
}

// grantNamed returns the one token that a client has.
func grantNamed(s *site, c *client.Client, name string) client.Token {
	s.t.Helper()
	tokens, err := c.Tokens(s.ctx())
	must(s.t, err)
	if tokens = slices.DeleteFunc(tokens, func(k client.Token) bool { return k.Name != "MCP: "+name }); len(tokens) != 1 {
		s.t.Fatalf("%s has the tokens %+v", name, tokens)
	}
	return tokens[0]
}

func (v visitor) pingMCP(address string, status int) webAnswer {
	v.t.Helper()
	v = v.with("Content-Type", "application/json", "Accept", "application/json, text/event-stream")
	return v.send(v.request(http.MethodPost, address+"/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`)), status)
}

func TestOAuth(t *testing.T) {
	t.Parallel()
	shared := newSite(t, roosttest.Options{Isolation: "gvisor"})
	for _, part := range []struct {
		name string
		run  func(*testing.T, *site)
	}{
		{"Discovery", oauthDiscovery}, {"Errors", oauthErrors}, {"ConsentPage", oauthConsentPage},
		{"GoSDK", oauthWithTheGoSDK}, {"GrantThroughARestart", oauthGrant},
	} {
		t.Run(part.name, func(t *testing.T) {
			part.run(t, shared.within(t))
		})
	}
}

func oauthDiscovery(t *testing.T, s *site) {
	v := s.visitor(t, nil)
	for _, origin := range []string{s.URL, strings.Replace(s.URL, "127.0.0.1", "localhost", 1)} {
		want := `resource_metadata="` + origin + `/.well-known/oauth-protected-resource/mcp", scope="sprites:read sprites:write"`
		if got := v.pingMCP(origin, http.StatusUnauthorized).Header.Get("WWW-Authenticate"); got != `Bearer realm="roost", `+want {
			t.Errorf("the challenge is %s", got)
		}
		v.get(origin+"/.well-known/oauth-protected-resource/mcp", http.StatusOK).has(`"resource":"`+origin+`/mcp"`, `["`+origin+`"]`)
		v.get(origin+"/.well-known/oauth-protected-resource", http.StatusOK).has(`"resource":"` + origin + `"`)
		v.get(origin+"/.well-known/oauth-authorization-server", http.StatusOK).has(`"issuer":"`+origin+`"`, `"`+origin+`/oauth/token"`)
	}

	proxied := v.request(http.MethodGet, s.URL+"/.well-known/oauth-authorization-server", nil)
	proxied.Host = "example.com"
	v.send(proxied, http.StatusNotFound).has("only over HTTPS")
	proxied.Header.Set("X-Forwarded-Proto", "https")
	v.send(proxied, http.StatusOK).has(`"issuer":"https://example.com"`)

	machine := strings.Replace(s.URL, "127.0.0.1", "web.localhost", 1)
	v.get(machine+"/.well-known/oauth-authorization-server", http.StatusUnauthorized)
	v.postForm(machine+"/oauth/register", "{}", http.StatusUnauthorized)
}

func oauthErrors(t *testing.T, s *site) {
	v, id := s.visitor(t, nil), "&client_id="+s.oauthClient("Editor", oauthCallback).ClientID
	for _, c := range []struct {
		path, body string
		status     int
		code       string
	}{
		{"register", `{"redirect_uris":"https://example.com"}`, 400, "invalid_client_metadata"},
		{"register", `{"client_name":"` + strings.Repeat("x", 40<<10) + `"}`, 400, "invalid_client_metadata"},
		{"register", `{"redirect_uris":["javascript:alert(1)"]}`, 400, "invalid_redirect_uri"},
		{"token", "grant_type=client_credentials" + id, 400, "unsupported_grant_type"},
		{"token?grant_type=refresh_token&refresh_token=x", id, 400, "invalid_request"},
		{"token", "grant_type=refresh_token&refresh_token=x&refresh_token=y" + id, 400, "invalid_request"},
		{"token", "grant_type=refresh_token&refresh_token=x&client_id=unknown", 401, "invalid_client"},
		{"token", "grant_type=refresh_token&refresh_token=" + s.Token + id, 400, "invalid_grant"},
		{"revoke", "token=" + s.Token + id, 200, ""},
		{"authorize", "", 405, "invalid_request"},
	} {
		answer := v.postForm(s.URL+"/oauth/"+c.path, c.body, c.status)
		var got struct{ Error string }
		must(t, json.NewDecoder(answer.Body).Decode(&got))
		if got.Error != c.code || answer.Header.Get("Cache-Control") != "no-store" {
			t.Errorf("%s with %.60s: got %q and %v, want %q", c.path, c.body, got.Error, answer.Header, c.code)
		}
	}
	log, err := s.Client.Audit(s.ctx(), client.AuditOptions{})
	must(t, err)
	if len(log.Entries) > 0 {
		t.Errorf("strangers have written %+v", log.Entries)
	}
}

func oauthConsentPage(t *testing.T, s *site) {
	u, c := s.consoleAs(s.Token), s.oauthClient(markup, oauthCallback)
	path := s.consentPath("default", authorizeURL(c))
	u.see(path, markup, "Unverified", "a program on this computer, at 127.0.0.1:4000")
	u.see(s.consentPath("default", authorizeURL(s.oauthClient("Editor", "https://web.localhost/cb"))), "is a machine’s URL")

	consoleUser{site: s}.refused(http.StatusUnauthorized, "not signed in", path, "answer", "allow", "lifetime", "24h")
	s.visitor(t, nil).with("Roost-Console", "part", "Roost-Console-Key", u.key, "Origin", "http://web.localhost").
		postForm(s.URL+path, "answer=allow&lifetime=24h", http.StatusForbidden)
	u.refused(http.StatusBadRequest, "Allow or Deny", path+"&answer=allow&lifetime=24h")
	u.refused(http.StatusBadRequest, "whole number", path, "answer", "allow", "access", "write", "lifetime", "24h", "machines", "many")
	u.refused(http.StatusBadRequest, "without a wildcard", path, "answer", "allow", "lifetime", "24h", "prefix", "mcp-*")
	if to := u.post(path, "answer", "deny", "machines", "many").header.Get("Roost-Location"); !strings.HasPrefix(to, oauthCallback+"?error=access_denied&") {
		t.Errorf("a denial leads to %s", to)
	}

	u.allow(path+"&policy=on&expose=on", "access", "write", "prefix", " a- ", "labels", "x, y", "machines", "3")
	if k := grantNamed(s, s.Client, markup); slices.Contains(k.Actions, "policy") || slices.Contains(k.Actions, "expose") ||
		k.Operator || k.Prefix != "a-" || !slices.Equal(k.Labels, []string{"x", "y"}) || k.MaxMachines != 3 {
		t.Errorf("the grant is %+v", k)
	}

	// Neither error moves the browser, and only the client's own address is offered.
	c.RedirectURL = "https://example.com/cb"
	foreign := authorizeURL(c)
	c.RedirectURL = oauthCallback
	for authorize, wayBack := range map[string]bool{foreign: false, c.AuthCodeURL("without-pkce"): true} {
		path := s.consentPath("default", authorize)
		if a := u.send(http.MethodGet, path); a.status != http.StatusBadRequest || a.header.Get("Roost-Location") != "" || strings.Contains(a.html, "href=") != wayBack {
			t.Errorf("%s: got %d: %s", authorize, a.status, a.html)
		}
		u.refused(http.StatusBadRequest, "", path, "answer", "allow", "lifetime", "24h")
	}
}

func oauthWithTheGoSDK(t *testing.T, s *site) {
	u := s.consoleAs(s.Token)
	for _, method := range []string{"none", "client_secret_basic", "client_secret_post"} {
		handler, err := sdkauth.NewAuthorizationCodeHandler(&sdkauth.AuthorizationCodeHandlerConfig{
			Client: s.net.HTTPClient(),
			DynamicClientRegistrationConfig: &sdkauth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
				ClientName: method, RedirectURIs: []string{oauthCallback}, TokenEndpointAuthMethod: method,
			}},
			AuthorizationCodeFetcher: func(_ context.Context, args *sdkauth.AuthorizationArgs) (*sdkauth.AuthorizationResult, error) {
				answer := u.allow(s.consentPath("default", args.URL))
				return &sdkauth.AuthorizationResult{Code: answer.Get("code"), State: answer.Get("state"), Iss: answer.Get("iss")}, nil
			},
		})
		must(t, err)
		session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).
			Connect(s.ctx(), &sdk.StreamableClientTransport{Endpoint: s.URL + "/mcp", HTTPClient: s.net.HTTPClient(), OAuthHandler: handler}, nil)
		must(t, err)
		_, err = session.ListTools(s.ctx(), nil)
		must(t, err)
		must(t, session.Close())
		if k := grantNamed(s, s.Client, method); !slices.Equal(k.Actions, []string{"read"}) {
			t.Errorf("the grant is %+v", k)
		}
	}
}

func oauthGrant(t *testing.T, s *site) {
	c, v := s.oauthClient("Lasting", oauthCallback), s.visitor(t, nil)
	code := s.consoleAs(s.Token).allow(s.consentPath("default", authorizeURL(c))).Get("code")
	first, err := c.Exchange(s.oauthContext(), code, oauth2.VerifierOption(oauthVerifier))
	must(t, err)
	v.withToken(first.AccessToken).get(s.URL+"/v1/sprites", http.StatusUnauthorized)

	s.Restart()
	v = s.visitor(t, nil)
	v.withToken(first.AccessToken).pingMCP(s.URL, http.StatusOK)
	second, err := c.TokenSource(s.oauthContext(), &oauth2.Token{RefreshToken: first.RefreshToken}).Token()
	must(t, err)
	v.withToken(second.AccessToken).pingMCP(s.URL, http.StatusOK)

	must(t, s.Client.RevokeToken(s.ctx(), grantNamed(s, s.Client, "Lasting").ID))
	if got := v.withToken(second.AccessToken).pingMCP(s.URL, http.StatusUnauthorized).Header.Get("WWW-Authenticate"); !strings.Contains(got, `error="invalid_token"`) {
		t.Errorf("the challenge is %s", got)
	}
	v.postForm(c.Endpoint.TokenURL, "grant_type=refresh_token&client_id="+c.ClientID+"&refresh_token="+second.RefreshToken, http.StatusBadRequest).has("invalid_grant")
	for _, secret := range []string{code, first.AccessToken, second.RefreshToken} {
		if strings.Contains(s.Log(), secret[len(secret)-20:]) {
			t.Errorf("the server's log holds %s", secret)
		}
	}
}
