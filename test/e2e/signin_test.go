package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSingleSignOn(t *testing.T) {
	t.Parallel()
	s := newSSOSite(t, "--oidc-join", "example.org=acme:viewer")
	s.browser().postForm(s.own+"/.roost/sso", "", http.StatusServiceUnavailable).has("Try again")
	s.providerUp.Store(true)

	t.Run("URLs", func(t *testing.T) { signOnForURLs(t, s.during(t)) })
	t.Run("refusals", func(t *testing.T) { signOnRefusals(t, s.during(t)) })
	t.Run("login", func(t *testing.T) { signOnForTerminals(t, s.during(t)) })

	arguments, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", s.PID()))
	must(t, err)
	if strings.Contains(s.Log()+string(arguments), s.provider.ClientSecret) {
		t.Error("the client secret is in the server's log or arguments")
	}
}

func (s ssoSite) wantAudited(org, operation, outcome, who, reason string) {
	s.t.Helper()
	operator := s.operatorIn(org)
	await(s.t, fmt.Sprint("an audit entry ", []string{org, operation, outcome, who, reason}), func() bool {
		page, err := operator.Audit(s.ctx(), client.AuditOptions{Operation: operation, Outcome: outcome})
		must(s.t, err)
		return slices.ContainsFunc(page.Entries, func(e client.AuditEntry) bool {
			return (e.Actor.Email == who || e.Target == who) && e.Detail["reason"] == reason && e.Source == "127.0.0.1"
		})
	})
}

func signOnForURLs(t *testing.T, s ssoSite) {
	const email = "web@example.com"
	web := s.create("web")
	web.runWebApp(8080)
	address, v := web.info().URL, s.browser()

	// A sign-in covers the organizations that its user had at the time.
	s.invite(email, "acme")
	s.signOn(v, address, email, http.StatusNotFound).has("no machine")
	s.invite(email, "default")
	s.signOn(v, address+"/page?a=1&b=2", email, http.StatusOK).has("/page?a=1&b=2")
	wantGuestSaw(t, v.see(address), "Cookie", "")
	v.get(s.own+"/.roost/sign-in", http.StatusOK).has(email, "acme, default")
	s.Restart()

	socket := v.openSocket(address + "/ws")
	_, err := s.Client.SetRole(s.ctx(), email, client.RoleViewer)
	must(t, err)
	socket.wantCut()
	v.following().get(address, http.StatusForbidden).has("viewer")
	_, err = s.Client.SetRole(s.ctx(), email, client.RoleMember)
	must(t, err)

	socket = v.openSocket(address + "/ws")
	tokens, err := s.Client.Tokens(s.ctx())
	must(t, err)
	if len(tokens) != 2 || tokens[1].Name != "browser sign-in" {
		t.Fatalf("the tokens are %+v", tokens)
	}
	must(t, s.Client.RevokeToken(s.ctx(), tokens[1].ID))
	socket.wantCut()

	s.signOn(v, address+"/?long="+strings.Repeat("a", 5000), email, http.StatusOK).has("instance")
	socket = v.openSocket(address + "/ws")
	must(t, s.Client.RemoveMember(s.ctx(), email))
	socket.wantCut()
	v.following().get(address, http.StatusNotFound)

	v.following().postForm(s.own+"/.roost/sign-out", "", http.StatusOK).has("Sign in with")
	if tokens, err := s.operatorIn("acme").Tokens(s.ctx()); err != nil || len(tokens) != 0 {
		t.Errorf("after signing out, acme has the tokens %+v, %v", tokens, err)
	}
	s.wantAudited("acme", "user.sign_in", "ok", email, "")
	s.wantAudited("acme", "user.sign_out", "ok", email, "")
}

func signOnRefusals(t *testing.T, s ssoSite) {
	form, start := s.own+"/.roost/sign-in", s.own+"/.roost/sso"
	s.signOn(s.browser(), form, "stranger@example.com", http.StatusForbidden).has("roost member add stranger@example.com")
	s.wantAudited("default", "user.sign_in", "refused", "stranger@example.com", "not_a_member")
	s.signOn(s.browser(), form, "new@example.org", http.StatusOK).has("new@example.org (acme)")
	s.wantAudited("acme", "member.join", "ok", "new@example.org", "")
	s.browser().with("Sec-Fetch-Site", "same-site").postForm(start, "", http.StatusForbidden)

	for _, next := range []string{"//other.example/", "https://other.example/", `/\other.example`, "/\t/other.example"} {
		v := s.browser()
		s.expect("new@example.org")
		callback := v.get(v.postForm(start, "next="+url.QueryEscape(next), http.StatusSeeOther).Header.Get("Location"), http.StatusFound).Header.Get("Location")
		s.browser().get(callback, http.StatusUnauthorized).has("not begun in this browser")
		if end := v.redirect(callback); !strings.HasPrefix(end, "/") || strings.ContainsAny(end[1:min(2, len(end))], "/\\\t") {
			t.Errorf("with %q, the sign-in ends at %q", next, end)
		}
		v.get(callback, http.StatusUnauthorized)
	}
	s.wantAudited("default", "user.sign_in", "refused", "", "unknown_state")

	v := s.browser()
	request := v.request(http.MethodPost, start, nil)
	request.Host = "LOCALHOST.:1"
	if to := v.send(request, http.StatusSeeOther).Header.Get("Location"); !strings.Contains(to, "redirect_uri="+url.QueryEscape(s.own+"/.roost/callback")+"&") {
		t.Errorf("the Host header reaches the provider: %s", to)
	}
}

func signOnForTerminals(t *testing.T, s ssoSite) {
	const email = "dev@example.com"
	s.invite(email, "default", "acme")
	w, v := s.workstation(), s.browser()
	w.roost(false, "roost login URL", "", "list")

	link, code, ends := w.login(s.URL)
	if strings.Contains(link, code[:4]) {
		t.Errorf("the link %s holds the code", link)
	}
	// Neither a stranger nor a browser's session can answer.
	approval := "answer=approve&org=acme&code=" + code
	v.postForm(link, approval, http.StatusUnauthorized)
	s.signOn(v, s.own+"/.roost/sign-in", email, http.StatusOK)
	v.postForm(link, approval, http.StatusUnauthorized)
	s.signOn(v, link, email, http.StatusOK).has(email, `name="code"`)
	v.with("Sec-Fetch-Site", "same-site").postForm(link, approval, http.StatusForbidden)
	v.postForm(link, "code=AAAA-AAAA", http.StatusNotFound).has("No login is waiting")
	v.postForm(link, "code="+strings.ToLower(code), http.StatusOK).has(email, "127.0.0.1", "30 days", "acme, as member", "default, as member")
	v.postForm(link, approval, http.StatusOK).has("Approved")
	ends(true, "as dev@example.com, member in acme")
	if info, err := os.Stat(w.credentials()); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the credentials are %v, %v", info, err)
	}
	w.roost(true, `"organization": "acme"`, "", "whoami", "--json")
	w.roost(false, "there is no token for", "", "list", "--url", s.provider.Addr())
	s.wantAudited("acme", "login.approve", "ok", email, "")

	answer := func(form string, succeeds bool, text string) {
		link, code, ends := w.login("--org", "default")
		s.signOn(v, link, email, http.StatusOK)
		v.postForm(link, form+"&code="+code, http.StatusOK)
		ends(succeeds, text)
	}
	answer("answer=deny", false, "denied")
	answer("answer=approve&org=default", true, "member in default")
	w.roost(true, `"organization": "default"`, "", "whoami", "--json")
	w.roost(true, `"organization": "acme"`, "", "whoami", "--json", "--org", "acme")

	must(t, s.operatorIn("acme").RemoveMember(s.ctx(), email))
	w.roost(false, "Your login has ended. Run: roost login "+s.URL, "", "list", "--org", "acme")
	w.roost(true, "Logged out of acme", "", "logout")
	w.roost(false, "not logged in", "", "logout")
	tokens, err := s.Client.Tokens(s.ctx())
	if err != nil || slices.ContainsFunc(tokens, func(token client.Token) bool { return strings.HasPrefix(token.Name, "login on ") }) {
		t.Errorf("after logout, the tokens are %+v, %v", tokens, err)
	}
}

func TestLoginWithAToken(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{})
	w := s.workstation()
	w.roost(false, "roost login --with-token", "", "login", s.URL)
	w.roost(false, "does not accept", "wrong\n", "login", "--with-token", s.URL)
	w.roost(false, "is empty", "", "login", "--with-token", s.URL)
	w.roost(false, "no server has run", "", "list")

	token, err := s.Client.CreateToken(s.ctx(), "ci", client.TokenOptions{TokenLimits: client.TokenLimits{Actions: []string{"read"}}})
	must(t, err)
	w.roost(true, "as the token ci", "\ufeff"+token.Secret+"\r\n", "login", "--with-token", strings.TrimPrefix(s.URL, "http://"))
	w.roost(true, "", "", "list")
	w.roost(true, "was not revoked", "", "logout", "--keep-token")
	w.roost(true, "as the token ci", token.Secret, "login", "--with-token", s.URL)
	must(t, s.Stop())
	w.roost(false, "--keep-token", "", "logout")
	s.Restart()
	w.roost(true, "is revoked", "", "logout")
	w.roost(false, "does not accept", token.Secret, "login", "--with-token", s.URL)

	w.roost(true, "ROOST_URL="+s.URL, s.Token, "login", "--with-token", "--url", "http://127.0.0.1:1", s.URL)
	w.roost(true, "was not revoked", "", "logout")
	if kept, err := os.ReadFile(w.credentials()); err != nil || strings.Contains(string(kept), "token") {
		t.Errorf("after logout, the file holds %s, %v", kept, err)
	}
}
