//go:build slow

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestSlowSingleSignOnInABrowser(t *testing.T) {
	file := filepath.Join(t.TempDir(), "site.pem")
	writeCertificate(t, file, urlDomain, "*."+urlDomain)
	for name, args := range map[string][]string{"localhost": nil, "domain": {"--domain", urlDomain, "--tls-cert", file, "--tls-key", file}} {
		t.Run(name, func(t *testing.T) { signOnInChromium(t, newSSOSite(t, args...)) })
	}
}

func signOnInChromium(t *testing.T, s ssoSite) {
	const email = "dev@example.com"
	s.providerUp.Store(true)
	s.invite(email, "default", "acme")
	web := s.create("web")
	web.runWebApp(8080)
	address := web.info().URL
	server := strings.Replace(address, "web.", "", 1)
	c, visit := s.startChromium(), chromedp.Navigate
	submit := func(code string) chromedp.Action[chromedp.Void] {
		return chromedp.Steps(chromedp.SendKeys("input#code", code), chromedp.Click("form button"))
	}

	c.load(server, "is private", visit(address+"/page?a=1"))
	s.expect("stranger@example.com")
	c.load(server, "not a member", chromedp.Click("#sso"))
	c.load(server, "is private", chromedp.Click("li a"))
	s.expect(email)
	wantGuestSaw(t, c.see(address+"/page?a=1", chromedp.Click("#sso")), "Cookie", "", "Referer", "")
	c.load(server, email, visit(server+"/.roost/sign-in"))

	w := s.workstation()
	link, code, ends := w.login(s.URL)
	c.load(server, "type the code", visit(link))
	s.expect(email)
	c.load(link, email, chromedp.Click("#sso"))
	c.load(link, "No login is waiting", submit("AAAA-AAAA"))
	c.load(link, "Give this terminal your access?", submit(strings.ToLower(code)))
	c.load(link, "Approved", chromedp.Click("[value=acme]"), chromedp.Click("#approve"))
	ends(true, "member in acme")
	w.roost(true, email, "", "whoami")

	// Deny needs no organization to be chosen.
	link, code, ends = w.login()
	c.load(server, "type the code", visit(link))
	s.expect(email)
	c.load(link, email, chromedp.Click("#sso"))
	c.load(link, "Give this terminal your access?", submit(code))
	c.load(link, "The terminal gets no token", chromedp.Click("#deny"))
	ends(false, "denied")

	c.load(server, "Signed in", visit(server+"/.roost/sign-in"))
	c.load(server, "Sign in with", chromedp.Click("form button"))
	c.load(server, "is private", visit(address))
}
