//go:build slow

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

// chromium is a real browser in the site's closed network.
type chromium struct {
	t   *testing.T
	ctx context.Context
}

// startChromium comes after the site's last new test host: Chromium drops its requests
// when its network gets an address.
func (s *site) startChromium() chromium {
	nsenter, err := exec.LookPath("nsenter")
	must(s.t, err)
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*patience) // for all that it does
	s.t.Cleanup(cancel)
	ctx, stop := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.NoSandbox, chromedp.IgnoreCertErrors, chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * 127.0.0.1"),
		chromedp.ModifyCmdFunc(func(cmd *exec.Cmd) {
			cmd.Path, cmd.Args = nsenter, append([]string{nsenter, "--net=" + s.net.Namespace()}, cmd.Args...)
			cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		}))...)
	s.t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	s.t.Cleanup(closeTab)
	return chromium{s.t, ctx}
}

func (c chromium) eval(script string) string {
	c.t.Helper()
	result, err := chromedp.Run(c.ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
	must(c.t, err)
	return result
}

// load runs steps that lead to a page, which must be at a URL that starts with at
// and have this text. It returns all of the page's text.
func (c chromium) load(at, text string, steps ...chromedp.Action[chromedp.Void]) string {
	c.t.Helper()
	_, err := chromedp.RunResponse(c.ctx, steps...)
	must(c.t, err)
	location, page := c.eval("location.href"), c.eval("document.body.innerText")
	if !strings.HasPrefix(location, at) || !strings.Contains(page, text) {
		c.t.Fatalf("the browser is at %s with %q; want %s with %q", location, page, at, text)
	}
	return page
}

func (c chromium) see(at string, steps ...chromedp.Action[chromedp.Void]) (saw webAppSaw) {
	c.t.Helper()
	must(c.t, json.Unmarshal([]byte(c.load(at, "instance", steps...)), &saw))
	return saw
}

// opensSocket reports whether the page can open the app's WebSocket at a URL.
func (c chromium) opensSocket(address string) bool {
	c.t.Helper()
	return c.eval(fmt.Sprintf(`new Promise(done => {
		const socket = new WebSocket(%q)
		socket.onopen = socket.onerror = event => done(event.type)
	})`, strings.Replace(address, "http", "ws", 1)+"/ws")) == "open"
}

// fetch has the page ask for a URL with its cookies, and returns the answer or the error.
func (c chromium) fetch(address string) string {
	c.t.Helper()
	return c.eval(fmt.Sprintf(`fetch(%q, {credentials: "include"}).then(answer => answer.text()).catch(String)`, address))
}

func TestSlowURLsInABrowser(t *testing.T) {
	file := filepath.Join(t.TempDir(), "site.pem")
	writeCertificate(t, file, urlDomain, "*."+urlDomain)
	for name, args := range map[string][]string{"localhost": nil, "domain": {"--domain", urlDomain, "--tls-cert", file, "--tls-key", file}} {
		t.Run(name, func(t *testing.T) { browseURLs(t, newSite(t, roosttest.Options{Args: args})) })
	}
}

func browseURLs(t *testing.T, s *site) {
	web := s.create("web")
	web.runWebApp(8080)
	address, sibling := web.info().URL, web.fork("other").info().URL
	server := strings.Replace(address, "web.", "", 1)
	c, visit := s.startChromium(), chromedp.Navigate
	submit := func(token string) chromedp.Action[chromedp.Void] {
		return chromedp.Steps(chromedp.SendKeys("#token", token), chromedp.Click("form button"))
	}

	c.load(server, "is private", visit(address+"/page?a=1"))
	c.load(server, "not valid", submit("wrong"))
	wantGuestSaw(t, c.see(address+"/page?a=1", submit(s.Token)), "Cookie", "", "Referer", "")
	c.see(address, visit(address+"/?Set-Cookie=app%3D1%3B+Domain%3D"+urlDomain))
	if cookies := c.eval("document.cookie"); cookies != "app=1" || !c.opensSocket(address) {
		t.Errorf("the page has the cookies %q, or no WebSocket", cookies)
	}
	c.load(web.info().PortURL(7), "Port 7 is closed", visit(web.info().PortURL(7)))
	c.see(web.info().PortURL(8080), chromedp.Click("li a"))
	c.load(server, "No such machine", visit(strings.Replace(address, "web.", "ghost.", 1)))

	// The app would let the sibling read its answers.
	wantGuestSaw(t, c.see(sibling, visit(sibling)), "Cookie", "")
	readable := address + "/?Access-Control-Allow-Credentials=true&Access-Control-Allow-Origin=" + sibling
	if got := c.fetch(readable); !strings.HasPrefix(got, "TypeError") || c.opensSocket(address) {
		t.Errorf("a sibling's page got in: %s", got)
	}
	web.setURLAuth(client.URLPublic)
	if got := c.fetch(readable); !strings.Contains(got, "instance") || strings.Contains(got, "app=1") {
		t.Errorf("a sibling's request to a public URL arrived as %s", got)
	}
	web.setURLAuth(client.URLPrivate)

	c.load(server, "Signed in", visit(server+"/.roost/sign-in"))
	c.load(server, "Token", chromedp.Click("form button"))
	c.load(server, "is private", visit(address))

	share := web.share(client.ShareOptions{Duration: time.Hour})
	wantGuestSaw(t, c.see(address, visit(share.Link)), "Cookie", "app=1")
	if location := c.eval("location.href"); location != address+"/" || !c.opensSocket(address) {
		t.Errorf("a share link ends at %s, or has no WebSocket", location)
	}
	must(t, web.RevokeShare(s.ctx(), share.ID))
	c.load(address, "revoked", visit(share.Link))
}
