package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

// cliOutput runs the roost program as the site's token, and returns its standard output.
func (s *site) cliOutput(args ...string) string {
	s.t.Helper()
	cmd := s.workstation().command(args...)
	cmd.Env = append(cmd.Env, "ROOST_URL="+s.URL, "ROOST_TOKEN="+s.Token)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("roost %v: %v: %s", args, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func secretOf(link string) string {
	_, secret, _ := strings.Cut(link, "#")
	return secret
}

func (v visitor) scripting(key string) visitor {
	return v.with("Roost-Console", "part", "Roost-Console-Key", key)
}

func (s *site) wantAudited(operation string, match func(client.AuditEntry) bool) {
	s.t.Helper()
	await(s.t, operation+" in the audit log", func() bool {
		page, err := s.Client.Audit(s.ctx(), client.AuditOptions{Operation: operation})
		must(s.t, err)
		return slices.ContainsFunc(page.Entries, match)
	})
}

// webShell is a terminal's socket, as the console's script holds it.
type webShell struct {
	webSocket
	ID      string `json:"session_id"`
	Started string `json:"started_at"`
	// Message is the reason of a refusal.
	Message string
}

func (v visitor) openShell(address, secret string, attach *webShell) *webShell {
	v.t.Helper()
	query := url.Values{"rouse": {"wake"}, "attachment": {fmt.Sprint(time.Now().UnixNano())}, "rows": {"24"}, "cols": {"80"}}
	if attach != nil {
		query["session"], query["started"] = []string{attach.ID}, []string{attach.Started}
	}
	options := &websocket.DialOptions{HTTPClient: v.client, Subprotocols: []string{"roost-console", "key." + secret}}
	conn, _, err := websocket.Dial(v.ctx(), address+"/socket?"+query.Encode(), options) //nolint:bodyclose // Dial owns the body
	must(v.t, err)
	v.t.Cleanup(func() { _ = conn.CloseNow() })
	shell := &webShell{webSocket: webSocket{v, conn}}
	_, first, err := conn.Read(v.ctx())
	must(v.t, err)
	must(v.t, json.Unmarshal(first, shell))
	return shell
}

func (v visitor) followShellLink(link string, attach *webShell) *webShell {
	v.t.Helper()
	address, secret, _ := strings.Cut(link, "#")
	return v.openShell(address, secret, attach)
}

// sees reads until a text has come, in the output or in a message.
func (w *webShell) sees(text string) *webShell {
	w.t.Helper()
	for seen, ctx := w.Message, w.ctx(); !strings.Contains(seen, text); {
		_, data, err := w.conn.Read(ctx)
		if seen += string(data); err != nil {
			w.t.Fatalf("%v, and no %q in %q", err, text, seen)
		}
	}
	return w
}

// sleeps starts a job that ignores a hang-up, and that has this number of seconds as its mark.
func (w *webShell) sleeps(mark int) *webShell {
	w.t.Helper()
	must(w.t, w.conn.Write(w.ctx(), websocket.MessageBinary, fmt.Appendf(nil, "nohup sleep %d >/dev/null & echo at-$((6*7))\r", mark)))
	return w.sees("at-42")
}

func (w *webShell) wantRefused(reason string) {
	w.t.Helper()
	if w.ID != "" || !strings.Contains(w.Message, reason) {
		w.t.Errorf("got the shell %q and the message %q, want %q", w.ID, w.Message, reason)
	}
}

func (b box) awaitSleepers(mark, n int) {
	b.t.Helper()
	await(b.t, fmt.Sprint(n, " of sleep ", mark), func() bool {
		return b.number(fmt.Sprintf(`cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' ' ' | grep -o 'slee[p] %d' | wc -l`, mark)) == n
	})
}

func (b box) shareShell(lifetime time.Duration) client.ShellLink {
	b.t.Helper()
	link, err := b.CreateShellLink(b.ctx(), client.ShellLinkOptions{Duration: lifetime})
	must(b.t, err)
	return link
}

func TestWaysIntoTheConsole(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		s.create("web").runWebApp(8080)
		for _, test := range []struct {
			name string
			run  func(*site, visitor)
		}{
			{"SignInLink", testSignInLink}, {"ShellLinkOpensNothingElse", testShellLinkOpensNothingElse}, {"ShellLinkEnds", testShellLinkEnds},
		} {
			t.Run(test.name, func(t *testing.T) {
				test.run(s.within(t), s.visitor(t, nil))
			})
		}
	})
}

func testSignInLink(s *site, stranger visitor) {
	t, web, own := s.t, s.box("web"), strings.Replace(s.URL, "127.0.0.1", "localhost", 1)
	s.refusal(http.StatusNotFound, "no machine")(s.limited(client.TokenLimits{Prefix: "ci-"}).Client.CreateSignInLink(s.ctx(), client.SignInLinkOptions{Machine: "web"}))
	web.want("curl -s -o /dev/null -w '%{http_code}' --unix-socket /.sprite/api.sock -X POST http://sprite/v1/sign-in-links", "404")
	web.want(`sprite-env connectors list | grep -o '"setup_url":"[^"]*"' | sort -u`, `"setup_url":"`+own+`/console/default/connectors"`)
	link := s.invite("dev@example.com", client.RoleMember).cliOutput("open", "web")
	if !strings.HasPrefix(link, own+"/console/-/open#") {
		t.Fatalf("the link is %s", link)
	}
	stranger.browsing().get(link, http.StatusOK) // a preview

	browser := stranger.withJar()
	answer := browser.scripting("").postForm(own+"/.roost/console/link", "secret="+secretOf(link), http.StatusNoContent)
	key := answer.Header.Get("Roost-Console-Key")
	cookie, err := http.ParseSetCookie(answer.Header.Get("Set-Cookie"))
	must(t, err)
	if to := answer.Header.Get("Roost-Location"); to != "/console/default/machines/web" || strings.Contains(cookie.Value, key) {
		t.Errorf("the link leads to %s, with the cookie %s", to, cookie)
	}
	stranger.scripting("").postForm(own+"/.roost/console/link", "secret="+secretOf(link), http.StatusGone).has("has been used", "roost open")
	consoleUser{s, key}.see("machines", "dev@example.com member")
	browser.scripting(cookie.Value).get(own+"/console/default/machines", http.StatusUnauthorized)
	browser.browsing().get(own+"/.roost/sign-in", http.StatusOK).has("Signed in", `href="/console"`)
	unused := secretOf(s.cliOutput("open"))
	for _, secret := range []string{key, cookie.Value, unused} {
		stranger.withToken(secret).get(s.URL+"/v1/sprites", http.StatusUnauthorized)
		stranger.with("Cookie", "roost.pass="+secret).get(web.info().URL+"?roost_share="+secret, http.StatusUnauthorized)
	}
	browser.scripting(key).postForm(own+"/.roost/console/link", "secret="+unused, http.StatusConflict).has("Replace your sign-in?", "dev@example.com")

	// The private URL opens with no second sign-in, and none of its paths is the console's.
	browser.browsing().following().see(web.info().URL)
	for _, path := range []string{"/console", "/console/default/machines", "/console/-/open", "/console/-/shell/web", "/.roost/console/link"} {
		if saw := browser.scripting(key).see(web.info().URL + path); saw.URI != path {
			t.Errorf("the app saw %s for %s", saw.URI, path)
		}
	}
	stranger.scripting("").postForm(web.info().URL+"/.roost/console/link", "secret="+unused, http.StatusUnauthorized)

	socket := browser.openSocket(web.info().URL + "/ws")
	shell := stranger.openShell(own+"/console/default/machines/web/terminal", key, nil)
	browser.scripting(key).postForm(own+"/console/-/sign-out", "", http.StatusNoContent)
	socket.wantCut()
	shell.sees("the sign-in has ended")
	browser.get(web.info().URL, http.StatusUnauthorized)
	browser.scripting(key).get(own+"/console/default/machines", http.StatusUnauthorized)
	for _, operation := range []string{"user.sign_in", "user.sign_out"} {
		s.wantAudited(operation, func(e client.AuditEntry) bool {
			return e.Via == "console" && e.Actor.Email == "dev@example.com" && e.Source == "127.0.0.1" && e.Outcome == "ok"
		})
	}
	if strings.Contains(s.Log(), unused) || strings.Contains(s.cliOutput("audit", "--json"), unused) {
		t.Error("a link's secret is in a log")
	}
}

func testShellLinkOpensNothingElse(s *site, stranger visitor) {
	t, web := s.t, s.box("web")
	var link client.ShellLink
	must(t, json.Unmarshal([]byte(s.cliOutput("shell-link", "create", "web", "--json")), &link))
	address, secret, _ := strings.Cut(link.Link, "#")
	if lasts := link.Expires.Sub(link.Created).Round(time.Hour); lasts != time.Hour || !strings.Contains(s.cliOutput("shell-link", "list", "web"), link.ID) {
		t.Errorf("the link lasts %s, or is not listed", lasts)
	}
	if h := stranger.scripting("").postForm(address, "secret="+secret, http.StatusOK).Header; h.Get("Set-Cookie") != "" || h["Roost-Console-Key"] != nil {
		t.Errorf("the page touches the browser's sign-in: %v", h)
	}
	mine := stranger.followShellLink(link.Link, nil)
	s.wantAudited("command.run", func(e client.AuditEntry) bool { return e.Detail["shell_link"] == link.ID && e.Source == "127.0.0.1" })

	stranger.withToken(secret).get(s.URL+"/v1/sprites/web", http.StatusUnauthorized)
	stranger.get(web.info().URL+"?roost_share="+secret, http.StatusUnauthorized)
	key := s.consoleAs(s.Token).key
	owners := stranger.openShell(s.URL+"/console/default/machines/web/terminal", key, nil)
	stranger.followShellLink(link.Link, owners).wantRefused("no longer there")
	stranger.followShellLink(web.shareShell(0).Link, mine).wantRefused("no longer there")
	for _, other := range []string{key, strings.Split(web.share(client.ShareOptions{Duration: time.Hour}).Link, "=")[1]} {
		stranger.openShell(address, other, nil).wantRefused("expired or was revoked")
	}
	oldest := mine
	for range 16 {
		mine = stranger.followShellLink(link.Link, nil)
	}
	oldest.sees(`"exited"`)
	s.cliOutput("shell-link", "revoke", "web", "all")
	mine.sees("was revoked")
	owners.sleeps(1001)

	// A link is for that very machine.
	first := s.create("other")
	others := first.shareShell(0)
	stranger.openShell(address, secretOf(others.Link), nil).wantRefused("expired or was revoked")
	must(t, first.Destroy(s.ctx()))
	web.fork("other")
	stranger.followShellLink(others.Link, nil).wantRefused("expired or was revoked")
	must(t, first.Destroy(s.ctx()))

	brief := s.issue(client.TokenOptions{Lifetime: 30 * time.Minute})
	s.refusal(http.StatusForbidden, "cannot outlive")(brief.box("web").CreateShellLink(s.ctx(), client.ShellLinkOptions{Duration: time.Hour}))
	if ends := brief.box("web").shareShell(0).Expires; !ends.Equal(brief.token.ExpiresAt) {
		t.Errorf("a link ends at %s, and its token at %s", ends, brief.token.ExpiresAt)
	}
}

func testShellLinkEnds(s *site, stranger visitor) {
	web, maker := s.box("web"), s.issue(client.TokenOptions{})
	ofToken, lasting := maker.box("web").shareShell(0), web.shareShell(0)
	open, left := stranger.followShellLink(ofToken.Link, nil).sleeps(2002), stranger.followShellLink(lasting.Link, nil).sleeps(3003)
	web.awaitSleepers(2002, 1)
	must(s.t, s.Client.RevokeToken(s.ctx(), maker.token.ID))
	for ctx, err := s.ctx(), error(nil); err == nil; must(s.t, ctx.Err()) { // the API may cut it first, and the script then comes back
		_, _, err = open.conn.Read(ctx)
	}
	stranger.followShellLink(ofToken.Link, open).wantRefused("expired or was revoked")
	web.awaitSleepers(2002, 0)
	stranger.scripting("").postForm(strings.Split(ofToken.Link, "#")[0], "secret="+secretOf(ofToken.Link), http.StatusGone).has("expired or was revoked")

	// The next server knows the link and its shell, and hangs that up with nobody attached.
	s.Restart()
	again := stranger.followShellLink(lasting.Link, left).sleeps(3003)
	must(s.t, again.conn.Close(websocket.StatusNormalClosure, ""))
	web.awaitSleepers(3003, 2)
	web.hibernate()
	must(s.t, web.RevokeShellLink(s.ctx(), lasting.ID))
	web.awaitState(client.Running) // or the shell would go on at the next wake
	web.awaitSleepers(3003, 0)

	// On a slow host it has expired before it is opened, which says the same.
	stranger.followShellLink(web.shareShell(2*time.Second).Link, nil).sees("has expired")
}

func TestTheConsoleOfADomainIsOnHTTPS(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "site.pem")
	trust := writeCertificate(t, file, urlDomain, "*."+urlDomain)
	s := newSite(t, roosttest.Options{Args: []string{"--domain", urlDomain, "--tls-cert", file, "--tls-key", file}})
	v, own, plain := s.visitor(t, trust), "https://"+urlDomain, strings.Replace(s.URL, "127.0.0.1", urlDomain, 1)
	for _, path := range []string{"/console", "/console/default/machines?q=web", "/.roost/console/token"} {
		if to := v.get(plain+path, http.StatusTemporaryRedirect).Header.Get("Location"); to != own+path {
			t.Errorf("%s leads to %s", path, to)
		}
	}
	link := s.cliOutput("open")
	line := v.scripting("").postForm(own+"/.roost/console/link", "secret="+secretOf(link), http.StatusNoContent).Header.Get("Set-Cookie")
	if !strings.HasPrefix(link, own+"/console/-/open#") || !strings.HasPrefix(line, "__Host-roost.session=") {
		t.Errorf("the link is %s, and the cookie %s", link, line)
	}
	// By another address the console works, and gives no cookie.
	if h := v.scripting("").postForm(s.URL+"/.roost/console/token", "token="+url.QueryEscape(s.Token), http.StatusNoContent).Header; h.Get("Set-Cookie") != "" {
		t.Errorf("the cookie is %s", h.Get("Set-Cookie"))
	}
}
