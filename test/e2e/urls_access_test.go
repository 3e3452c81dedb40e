package e2e

import (
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

// urlSite has the machines web and other, each with the app on port 8080.
type urlSite struct {
	*site
	web, other      box
	address, server string
	stranger, owner visitor
}

func TestURLAccess(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{})
	s.create("web").runWebApp(8080)
	s.box("web").runWebApp(9000)
	s.box("web").fork("other")
	for _, c := range []struct {
		name string
		test func(*testing.T, urlSite)
	}{
		{"Hosts", testURLHosts},
		{"Strangers", testURLStrangers},
		{"Credentials", testURLCredentials},
		{"Public", testURLPublic},
		{"ClosedPort", testURLClosedPort},
		{"SilentLink", testURLSilentLink},
		{"Shares", testURLShares},
		{"SignIn", testURLSignIn},
		{"Siblings", testURLSiblings},
		{"Command", testURLCommand},
		{"Lifetimes", testURLLifetimes},
	} {
		t.Run(c.name, func(t *testing.T) {
			own := s.within(t)
			u := urlSite{site: own, web: own.box("web"), other: own.box("other"), stranger: s.visitor(t, nil)}
			u.address, u.server = u.web.info().URL, strings.Replace(s.URL, "127.0.0.1", "localhost", 1)
			u.owner = u.stranger.withToken(s.Token)
			u.web.setURLAuth(client.URLPrivate)
			c.test(t, u)
		})
	}
}

func (u urlSite) at(label string) string { return strings.Replace(u.server, "://", "://"+label+".", 1) }

func testURLHosts(t *testing.T, u urlSite) {
	if u.address != u.at("web") || u.web.info().PortURL(9000) != u.at("9000-web") {
		t.Errorf("the URL is %s", u.address)
	}
	for label, port := range map[string]int{"web": 8080, "WEB": 8080, "8080-web": 8080, "9000-web": 9000} {
		for _, path := range []string{"/healthz", "/v1/sprites", "/.roost/sign-in", "/a//../b%2Fc?x=1;y=%zz"} {
			if saw := u.owner.see(u.at(label) + path); saw.Port != port || saw.URI != path {
				t.Errorf("%s%s reached port %d as %s", label, path, saw.Port, saw.URI)
			}
		}
	}
	for _, label := range []string{"ghost", "0-web", "08080-web", "99999-web", "web--default"} {
		u.owner.get(u.at(label)+"/v1/sprites", http.StatusNotFound).has("There is no machine")
	}
	for _, api := range []string{u.URL, u.server, u.at("a.b"), strings.Replace(u.server, "localhost", "web.example.com", 1)} {
		u.owner.get(api+"/v1/sprites/web", http.StatusOK).has(`"url":"` + u.address + `"`)
	}
}

func testURLStrangers(t *testing.T, u urlSite) {
	u.web.pause()
	for _, v := range []visitor{u.stranger, u.stranger.withToken("default/roost/wrong/wrong"), u.stranger.with("Cookie", "roost.pass=wrong")} {
		for _, path := range []string{"/", "/healthz", "/?roost_share=wrong"} {
			want := v.get(u.at("ghost")+path, http.StatusUnauthorized).text()
			for _, label := range []string{"web", "1-web", "web--acme"} {
				if got := v.get(u.at(label)+path, http.StatusUnauthorized).text(); got != want {
					t.Errorf("%s answers %q, and a machine that does not exist %q", label, got, want)
				}
			}
		}
	}
	browser := u.stranger.browsing()
	form := func(label string) string {
		return strings.ReplaceAll(browser.get(browser.redirect(u.at(label)), http.StatusOK).text(), label+".localhost", "")
	}
	if form("web") != form("ghost") {
		t.Error("the sign-in tells which machines exist")
	}
	if state := u.web.info().State; state != client.Paused {
		t.Errorf("strangers left the machine %s", state)
	}
}

func wantGuestSaw(t *testing.T, saw webAppSaw, header ...string) {
	t.Helper()
	for pair := range slices.Chunk(header, 2) {
		if got := saw.Headers[pair[0]]; got != pair[1] {
			t.Errorf("the guest saw %s: %q, want %q", pair[0], got, pair[1])
		}
	}
}

func testURLCredentials(t *testing.T, u urlSite) {
	host := strings.TrimPrefix(u.address, "http://")
	saw := u.owner.with("Cookie", `a=1; roost.pass=x; b={"c": 2}; __Host-roost.session=y`, "X-Forwarded-For", "192.0.2.9",
		"Referer", u.address+"/?roost_share=x", "Connection", "Upgrade", "Upgrade", "h2c").see(u.address + "/?a=1&roost_share=x&b")
	wantGuestSaw(t, saw, "Authorization", "", "Cookie", `a=1; b={"c": 2}`, "Referer", "", "Upgrade", "",
		"Host", host, "X-Forwarded-Host", host, "X-Forwarded-For", "127.0.0.1", "X-Forwarded-Proto", "http")
	if saw.URI != "/?a=1&b" {
		t.Errorf("the guest was asked for %s", saw.URI)
	}
	saw = u.stranger.with("Roost-Token", u.Token).withToken("the-apps-own").see(u.address)
	wantGuestSaw(t, saw, "Authorization", "Bearer the-apps-own", "Roost-Token", "")

	query := url.Values{"Set-Cookie": {"a=1; Domain=localhost; Path=/", "roost.pass=x"}, "Clear-Site-Data": {`"cookies"`}}.Encode()
	header := u.owner.get(u.address+"/?"+query, http.StatusOK).Header
	if got := header.Values("Set-Cookie"); !slices.Equal(got, []string{"a=1; Path=/"}) || header.Get("Clear-Site-Data") != "" {
		t.Errorf("the guest's answer has %v", header)
	}
	browser := u.owner.withJar()
	browser.openSocket(u.address + "/ws?" + query)
	if got := browser.client.Jar.Cookies(&url.URL{Scheme: "http", Host: host}); len(got) != 1 || got[0].Name != "a" {
		t.Errorf("an upgrade set the cookies %v", got)
	}
}

func testURLPublic(t *testing.T, u urlSite) {
	u.web.setURLAuth(client.URLPublic)
	wantGuestSaw(t, u.owner.see(u.address), "Authorization", "")
	wantGuestSaw(t, u.stranger.withToken("default/roost/rotated/away").see(u.address), "Authorization", "")
	wantGuestSaw(t, u.stranger.with("Authorization", "Basic YTpi").see(u.address), "Authorization", "Basic YTpi")
	for _, label := range []string{"9000-web", "8080-web", "other"} {
		u.stranger.get(u.at(label), http.StatusUnauthorized)
	}

	public, own := u.stranger.openSocket(u.address+"/ws"), u.owner.openSocket(u.address+"/ws")
	events := u.stranger.get(u.address+"/events", http.StatusOK)
	events.next("data: 0\n\n")
	u.web.setURLAuth(client.URLPrivate)
	u.stranger.get(u.address, http.StatusUnauthorized)
	public.wantCut()
	if rest, err := io.ReadAll(events.Body); err != io.ErrUnexpectedEOF { //nolint:errorlint // not a timeout that wraps it
		t.Errorf("a stream went on with %q, %v", rest, err)
	}
	own.wantEcho()
}

func testURLClosedPort(t *testing.T, u urlSite) {
	u.owner.get(u.at("7-web"), http.StatusBadGateway).has("port 7", u.at("8080-web"), u.at("9000-web"))
	link := u.web.share(client.ShareOptions{Duration: time.Hour, Port: 7})
	if page := u.stranger.get(link.Link, http.StatusBadGateway).text(); strings.Contains(page, "9000") {
		t.Errorf("a share's holder is told of other ports: %s", page)
	}
	must(t, u.web.RevokeShare(u.ctx(), link.ID))
}

// A guest without its address is as silent on its link as one behind a firewall.
func testURLSilentLink(t *testing.T, u urlSite) {
	u.other.want("sudo ip address del 192.0.0.2/30 dev eth0 && ip address | grep -c 192.0.0.2; true", "0")
	if saw := u.owner.see(u.at("9000-other")); saw.Port != 9000 {
		t.Errorf("port %d answered", saw.Port)
	}
}

func testURLShares(t *testing.T, u urlSite) {
	share, kept := u.web.share(client.ShareOptions{Duration: time.Hour}), u.web.share(client.ShareOptions{Duration: time.Hour, Port: 9000})
	_, query, _ := strings.Cut(share.Link, "?")
	if saw := u.stranger.see(share.Link); saw.URI != "/" {
		t.Errorf("the guest was asked for %s", saw.URI)
	}
	for _, label := range []string{"9000-web", "other"} {
		u.stranger.get(u.at(label)+"/?"+query, http.StatusUnauthorized)
	}
	u.stranger.withToken(strings.TrimPrefix(query, "roost_share=")).get(u.URL+"/v1/sprites", http.StatusUnauthorized)

	guest := u.stranger.withJar()
	if to := guest.browsing().redirect(u.address + "//page?a=1&" + query); to != "/page?a=1" {
		t.Errorf("a browser is sent on to %s", to)
	}
	wantGuestSaw(t, guest.see(u.address), "Cookie", "")
	byCookie, byLink, byOther := guest.openSocket(u.address+"/ws"), u.stranger.openSocket(u.address+"/ws?"+query),
		u.stranger.openSocket(strings.Replace(kept.Link, "/?", "/ws?", 1))
	must(t, u.web.RevokeShare(u.ctx(), share.ID))
	guest.get(u.address, http.StatusUnauthorized)
	u.stranger.browsing().get(share.Link, http.StatusUnauthorized).has("expired or was revoked")
	byCookie.wantCut()
	byLink.wantCut()
	byOther.wantEcho()

	brief := u.web.share(client.ShareOptions{Duration: 4 * time.Second})
	u.stranger.openSocket(strings.Replace(brief.Link, "/?", "/ws?", 1)).wantCut()
	if time.Now().Before(brief.Expires) {
		t.Error("a share's connection was cut before its time")
	}
	u.stranger.get(brief.Link, http.StatusUnauthorized)
	kept.Link = ""
	if shares, err := u.web.Shares(u.ctx()); err != nil || !slices.Equal(shares, []client.Share{kept}) {
		t.Errorf("the shares are %+v, %v; want only %+v", shares, err, kept)
	}
	must(t, u.web.RevokeShare(u.ctx(), kept.ID))
}

// signIn returns a visitor with the cookies of a browser that has signed in.
func (u urlSite) signIn(address string) visitor {
	u.t.Helper()
	v := u.stranger.withJar()
	form := v.browsing().redirect(address)
	v.postForm(form, "token="+url.QueryEscape(u.Token), http.StatusSeeOther)
	v.browsing().redirect(v.browsing().redirect(form))
	return v
}

func testURLSignIn(t *testing.T, u urlSite) {
	v, token := u.stranger.withJar(), "token="+url.QueryEscape(u.Token)
	browser := v.browsing()
	form := browser.redirect(u.address + "/page?a=1")
	if !strings.HasPrefix(form, u.server+"/") {
		t.Fatalf("the sign-in is at %s", form)
	}
	browser.postForm(form, "token=wrong", http.StatusUnauthorized).has("not valid")
	v.with("Sec-Fetch-Site", "same-site").postForm(form, token, http.StatusForbidden)
	browser.postForm(form, token, http.StatusSeeOther)
	v.get(u.address, http.StatusUnauthorized)
	v.get(u.server+"/v1/sprites", http.StatusUnauthorized)
	v.with("Sec-Fetch-Site", "same-site", "Sec-Fetch-Mode", "no-cors").get(form, http.StatusOK).has("Token")

	browser.get(strings.Replace(browser.redirect(form), "web.", "other.", 1), http.StatusUnauthorized)
	enter := browser.redirect(form)
	entered := browser.get(enter, http.StatusSeeOther).Header
	if to := entered.Get("Location"); to != "/page?a=1" {
		t.Errorf("the sign-in ends at %s", to)
	}
	browser.get(enter, http.StatusUnauthorized).has("already used")
	wantGuestSaw(t, v.see(u.address), "Cookie", "")
	pass, _, _ := strings.Cut(entered.Get("Set-Cookie"), ";")
	u.stranger.with("Cookie", pass).see(u.address)
	for _, label := range []string{"other", "9000-web"} {
		u.stranger.with("Cookie", pass).get(u.at(label), http.StatusUnauthorized)
	}
	if to := browser.redirect(browser.redirect(u.server + "/.roost/sign-in?to=web&path=//example.com")); to != "/example.com" {
		t.Errorf("the sign-in leads away, to %s", to)
	}
	browser.get(browser.redirect(u.at("ghost")), http.StatusNotFound)

	socket := v.openSocket(u.address + "/ws")
	browser.postForm(u.server+"/.roost/sign-out", "", http.StatusSeeOther)
	v.get(u.address, http.StatusUnauthorized)
	socket.wantCut()
}

func testURLSiblings(t *testing.T, u urlSite) {
	v, sibling := u.signIn(u.address), u.at("other")
	v.with("Origin", u.address).openSocket(u.address + "/ws")
	v.with("Origin", sibling).upgrade(u.address+"/ws", http.StatusUnauthorized)
	v.with("Sec-Fetch-Site", "same-site", "Sec-Fetch-Mode", "no-cors").get(u.address, http.StatusUnauthorized)
	v.browsing().with("Sec-Fetch-Site", "same-site").postForm(u.address, "a=1", http.StatusUnauthorized)
	v.browsing().with("Sec-Fetch-Site", "same-site").see(u.address)

	u.web.setURLAuth(client.URLPublic)
	fetch := u.stranger.with("Cookie", "app=1", "Sec-Fetch-Site", "same-site", "Sec-Fetch-Mode", "cors")
	wantGuestSaw(t, fetch.with("Origin", u.at("9000-web")).see(u.address), "Cookie", "app=1")
	wantGuestSaw(t, fetch.with("Origin", sibling).see(u.address), "Cookie", "")
	if got := fetch.with("Origin", sibling).get(u.address+"/?Set-Cookie=app%3D2", http.StatusOK).Header.Get("Set-Cookie"); got != "" {
		t.Errorf("a sibling's request set the cookie %s", got)
	}
}

func testURLCommand(t *testing.T, u urlSite) {
	roost := func(status int, line string) (stdout, stderr string) {
		t.Helper()
		var out, errOut strings.Builder
		cmd := u.Command(strings.Fields("url " + line)...)
		cmd.Stdout, cmd.Stderr = &out, &errOut
		must(t, u.net.Do(cmd.Start))
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != status {
			t.Fatalf("roost url %s: %v, want status %d: %s", line, err, status, &errOut)
		}
		return strings.TrimSpace(out.String()), errOut.String()
	}
	for _, c := range []struct {
		line, stdout, stderr string
		status               int
	}{
		{"web", u.address, "It is private", 0},
		{"web --public", u.address, "It is public", 0},
		{"web --json", `"public": true`, "", 0},
		{"web --port 9000", u.at("9000-web"), "It is private", 0},
		{"web --private --json", `"public": false`, "", 0},
		{"web --shares --json", "[]", "", 0},
		{"web --share 1h", u.address + "/?roost_share=", "--revoke", 0},
		{"web --share 1h --port 9000 --json", `"link": "` + u.at("9000-web"), "", 0},
		{"web --private", u.address, "share links are in force", 0},
		{"web --shares", u.at("9000-web"), "", 0},
		{"web --revoke nothing", "", `no share link "nothing"`, 1},
		{"web --revoke all", "", "Revoked", 0},
		{"web --shares", "", "No share links", 0},
		{"web --share 10000h", "", "from a second to a year", 1},
		{"ghost", "", "there is no machine", 1},
		{"web --public --private", "", "do not go together", 2},
		{"web --public=false", "", "asks for nothing", 2},
		{"web --public --port 9000", "", "only the main URL", 2},
		{"web --port 70000", "", "from 1 to 65535", 2},
	} {
		if stdout, stderr := roost(c.status, c.line); !strings.Contains(stdout, c.stdout) || !strings.Contains(stderr, c.stderr) {
			t.Errorf("roost url %s: printed %q and %q, want %q and %q", c.line, stdout, stderr, c.stdout, c.stderr)
		}
	}
}

func testURLLifetimes(t *testing.T, u urlSite) {
	share, browser := u.web.share(client.ShareOptions{Duration: time.Hour}), u.signIn(u.address)
	must(t, u.Server.Server.Restart())
	u.stranger.see(share.Link)
	browser.see(u.address)

	u.web.setURLAuth(client.URLPublic)
	heir := u.web.fork("heir")
	u.stranger.get(strings.Replace(share.Link, "web.", "heir.", 1), http.StatusUnauthorized)
	enter := browser.browsing().redirect(u.server + "/.roost/sign-in?to=web")
	socket := u.stranger.openSocket(u.address + "/ws")
	must(t, u.web.Destroy(u.ctx()))
	socket.wantCut()

	heir.fork("web")
	u.owner.see(u.address)
	u.stranger.get(share.Link, http.StatusUnauthorized)
	browser.get(u.address, http.StatusUnauthorized)
	browser.get(enter, http.StatusUnauthorized)
	if shares, err := u.web.Shares(u.ctx()); err != nil || len(shares) > 0 {
		t.Errorf("a new machine of the same name has the shares %v, %v", shares, err)
	}
}
