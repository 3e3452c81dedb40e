//go:build slow

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/roostvm/roost/client"
)

func (c consoleTab) follow(link string, texts ...string) {
	c.t.Helper()
	c.eval(fmt.Sprintf(`setTimeout(() => location.assign(%q)), ""`, link)) // Navigate waits in vain if only the fragment differs
	c.sees(texts...)
}

func (c consoleTab) wantAt(address string) {
	c.t.Helper()
	c.until("the address "+address[:min(len(address), 200)], fmt.Sprintf("location.href === %q", address))
}

func TestSlowConsoleEntry(t *testing.T) {
	t.Parallel()
	s := newSSOSite(t)
	s.providerUp.Store(true)
	s.invite("dev@example.com", "default", "acme")
	web := s.create("web")
	web.runWebApp(8080)
	c := s.newConsoleTab()
	c.origin = s.own

	// Single sign-on comes back to its page, even if that is too long for a cookie.
	for _, page := range []string{"/console/acme/machines?q=x", "/console/acme/machines?more=" + strings.Repeat("x", 5000)} {
		c.open(page, "Sign in", "roost open")
		c.look("sign-in")
		s.expect("dev@example.com")
		c.click("Sign in with 127.0.0.1")
		c.sees("dev@example.com")
		c.wantAt(s.own + page)
		c.open("machines", "web") // the user's other organization
		c.click("Sign out")
		c.sees("With a token")
	}
	c.open("/.roost/sign-in", "Or use a token")
	c.look("sign-in-url")

	link := s.cliOutput("open", "web")
	c.follow(link, "Last ran")
	c.wantAt(s.own + "/console/default/machines/web")
	if entries := c.eval(`navigation.entries().map(e => e.url).join(" ")`); strings.Contains(entries, secretOf(link)) {
		t.Errorf("the history has the secret: %s", entries)
	}
	c.follow(link, "This link has been used", "roost open")
	c.wantAt(s.own + "/console/-/open")
	c.look("link-used")
	viewers := s.issue(client.TokenOptions{Role: client.RoleViewer}).cliOutput("open")
	c.follow(viewers, "Replace your sign-in?", "the operator")
	c.look("link-clash")
	c.click("Keep my sign-in")
	c.sees("operator", "New machine")
	c.open("/.roost/sign-in", "Signed in")
	c.look("signed-in-url")
	c.click("Go to the console")
	c.sees("New machine")

	key := c.eval(`localStorage.getItem("roost.key")`)
	shell := web.shareShell(0)
	c.follow(shell.Link, "web", "Until", "Session")
	c.wantAt(s.own + "/console/-/shell/web")
	c.enterLine("expr 4200 + 42")
	c.sees("4242")
	c.do(chromedp.Reload())
	c.sees("Session", "4242") // the same shell
	c.enterLine("sleep 4004")
	web.awaitSleepers(4004, 1)
	c.look("shell-link")
	must(t, web.RevokeShellLink(s.ctx(), shell.ID))
	c.sees("This link was revoked")
	web.awaitSleepers(4004, 0)
	c.look("shell-link-revoked")
	c.do(chromedp.Reload())
	c.sees("This link has expired or was revoked")
	if c.eval(`localStorage.getItem("roost.key")`) != key {
		t.Error("a shell link has changed the browser's sign-in")
	}

	c.open("machines/web/terminal")
	c.click("Share a shell")
	c.sees("It works for")
	c.look("shell-link-new")
	c.click("Make the link")
	c.sees(s.own+"/console/-/shell/web#", "cannot reach localhost")
	c.look("shell-link-made")
	c.click("Close")
	c.sees("Made by")
	c.look("shell-link-list")
	c.click("Revoke")
	c.sees("Revoke this link?")
	c.click("Revoke")
	c.until("the list to go", `!document.querySelector("#shell-links table")`)

	c.follow(viewers, "Replace your sign-in?")
	c.click("Use the link")
	c.sees("viewer")
}

// A machine's page is given the key here, which it could never read, and still gets nowhere.
func TestSlowAMachinesPageCannotUseTheConsole(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		web := s.create("web")
		web.runWebApp(8080)
		c := consoleTab{s.startChromium(), strings.Replace(s.URL, "127.0.0.1", "localhost", 1)} // its complaints are expected
		c.follow(s.cliOutput("open"), "New machine")
		key := c.eval(`localStorage.getItem("roost.key")`)
		tries := fmt.Sprintf(`(async (origin, key) => {
			const headers = {"Roost-Console": "part", "Roost-Console-Key": key}, machine = origin + "/console/default/machines/web"
			const status = request => request.then(answer => answer.status, () => "refused")
			const socket = new WebSocket(machine.replace("http", "ws") + "/terminal/socket", ["roost-console", "key." + key])
			const opened = new Promise(done => socket.onopen = socket.onerror = event => done(event.type))
			await status(fetch(origin + "/console/-/sign-out", {method: "POST", mode: "no-cors", credentials: "include"}))
			return [await status(fetch(machine, {headers})), await status(fetch(machine + "/wake", {method: "POST", headers})), await opened].join(" ")
		})(%q, %q)`, c.origin, key)
		if got := c.eval(tries); got != "200 204 open" {
			t.Fatalf("the console's own page gets %q", got)
		}

		c.see(web.info().URL, chromedp.Navigate(web.info().URL)) // with no second sign-in
		if got := c.eval(tries + `.then(got => got + " " + localStorage.length + " " + document.cookie)`); got != "refused refused error 0 " {
			t.Errorf("a machine's page gets %q", got)
		}
		messages := chromedp.Console(c.ctx)
		c.eval(fmt.Sprintf(`document.body.innerHTML = '<iframe src="%s/console"></iframe><form method="post" action="%[1]s/console/-/sign-out"></form>'`, c.origin))
		for m, err := range messages { // until the browser says that it has refused the frame
			if must(t, err); strings.Contains(m.Text, "frame-ancestors 'none'") {
				break
			}
		}
		c.eval(`setTimeout(() => document.forms[0].submit()), ""`)
		c.sees("answers only its own pages")
		c.open("machines", "New machine") // it has not signed the browser out
	})
}
