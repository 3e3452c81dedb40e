//go:build slow

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"golang.org/x/oauth2"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowOAuthConsent(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Isolation: "gvisor"})
	_, err := s.Client.CreateOrganization(s.ctx(), "acme")
	must(t, err)
	editor := &httptest.Server{Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "Back in the editor")
	})}}
	must(t, s.net.Do(func() (err error) {
		editor.Listener, err = net.Listen("tcp", "127.0.0.1:0")
		return err
	}))
	editor.Start()
	t.Cleanup(editor.Close)

	c, app := s.newConsoleTab(), s.oauthClient("Example Editor", editor.URL+"/callback")
	told := func() url.Values {
		c.sees("Back in the editor")
		query, err := url.ParseQuery(c.eval("location.search.slice(1)"))
		must(t, err)
		if query.Get("state") != "the-state" || query.Get("iss") != s.URL {
			t.Errorf("the client is told %v", query)
		}
		return query
	}

	c.do(chromedp.Navigate(authorizeURL(app)))
	c.fill("token", s.Token)
	c.press(kb.Enter)
	c.sees("Example Editor", "Unverified", strings.TrimPrefix(editor.URL, "http://"))
	c.click("Deny")
	if query := told(); query.Get("error") != "access_denied" || query.Has("code") {
		t.Errorf("a denial is %v", query)
	}

	c.do(chromedp.Navigate(authorizeURL(app)))
	c.click("Organization: default")
	c.click("acme")
	c.until("the form of acme", `document.querySelector("#consent-acme")`)
	c.look("consent")
	c.click("Expose machines")
	c.fill("machines", "2")
	c.fill("prefix", "Agent*")
	c.click("Allow")
	c.sees("without a wildcard")
	c.look("consent-mistake")
	c.fill("prefix", "agent-")
	c.press(kb.Enter)
	issued, err := app.Exchange(s.oauthContext(), told().Get("code"), oauth2.VerifierOption(oauthVerifier))
	must(t, err)
	s.visitor(t, nil).withToken(issued.AccessToken).pingMCP(s.URL, http.StatusOK)
	acme, err := client.New(s.URL, s.Token, client.WithHTTPClient(s.net.HTTPClient()), client.WithOrg("acme"))
	must(t, err)
	defer acme.CloseIdleConnections()
	if k := grantNamed(s, acme, "Example Editor"); k.Prefix != "agent-" || k.MaxMachines != 2 || !slices.Contains(k.Actions, "expose") || slices.Contains(k.Actions, "policy") {
		t.Errorf("the grant is %+v", k)
	}

	c.do(chromedp.Navigate(app.AuthCodeURL("the-state")))
	c.sees("PKCE is required")
	c.look("consent-malformed")
	c.click("Go back to the client")
	if query := told(); query.Get("error") != "invalid_request" {
		t.Errorf("a request without PKCE gets %v", query)
	}

	reader := s.oauthClient(markup+strings.Repeat("W", 100), "https://web.localhost/"+strings.Repeat("long", 100))
	reader.Scopes = []string{"sprites:read"}
	c.do(chromedp.Navigate(authorizeURL(reader)))
	c.sees(markup, "is a machine’s URL", "Read only")
	c.look("consent-machine")
}

func TestSlowOAuthAfterSingleSignOn(t *testing.T) {
	t.Parallel()
	s := newSSOSite(t)
	s.providerUp.Store(true)
	s.invite("dev@example.com", "acme", "default")
	s.expect("dev@example.com")
	c, app := s.newConsoleTab(), s.oauthClient("Example App", "com.example.app:/callback")
	c.do(chromedp.Navigate(authorizeURL(app)))
	c.click("Sign in with 127.0.0.1")
	c.sees("the app on this computer that opens com.example.app:", "dev@example.com")
	c.click("Allow")
	c.until("the link to the app", `document.querySelector("dialog[open] a")`)
	c.look("consent-app")
	code := c.eval(`new URL(document.querySelector("dialog[open] a").href).searchParams.get("code")`)

	consoleUser{site: s.site, key: c.eval(`localStorage.getItem("roost.key")`)}.post("/console/-/sign-out")
	issued, err := app.Exchange(s.oauthContext(), code, oauth2.VerifierOption(oauthVerifier))
	must(t, err)
	s.visitor(t, nil).withToken(issued.AccessToken).pingMCP(s.URL, http.StatusOK)
	if k := grantNamed(s.site, s.operatorIn("acme"), "Example App"); k.Email != "dev@example.com" || k.ExpiresAt.Sub(k.Created).Round(time.Hour) != 30*24*time.Hour {
		t.Errorf("the grant is %+v", k)
	}
	must(t, s.operatorIn("acme").RemoveMember(s.ctx(), "dev@example.com"))
	s.visitor(t, nil).withToken(issued.AccessToken).pingMCP(s.URL, http.StatusUnauthorized)
}
