package ingress

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/machine"
)

var site = Site{HTTPS: true, Domain: "roost.test", Port: 443}

func ref(org, name string) machine.Ref { return machine.Ref{Org: org, Name: name} }

func TestHostsAndURLsAgree(t *testing.T) {
	for host, want := range map[string]target{
		"web.roost.test":                 {Ref: ref(auth.DefaultOrg, "web"), port: 0},
		"web-80.roost.test":              {Ref: ref(auth.DefaultOrg, "web-80"), port: 0},
		"65535-a-1.roost.test":           {Ref: ref(auth.DefaultOrg, "a-1"), port: 65535},
		"web--acme.roost.test":           {Ref: ref("acme", "web"), port: 0},
		"3000-my-app--a-corp.roost.test": {Ref: ref("a-corp", "my-app"), port: 3000},
	} {
		for _, spelling := range []string{host, host + ".", host + ":8443"} {
			if got, ok := site.target(spelling); !ok || got != want {
				t.Errorf("%s names %v, %v; want %v", spelling, got, ok, want)
			}
		}
		if got := site.URL(want.Ref, want.port); got != "https://"+host {
			t.Errorf("the URL of %v is %s", want, got)
		}
	}
	for _, host := range []string{"", "roost.test", ".roost.test", "a.web.roost.test", "web.xroost.test", "web.roost.test.com", "127.0.0.1:80", "[::1]"} {
		if got, ok := site.target(host); ok {
			t.Errorf("%q names %v", host, got)
		}
	}
}

func TestLocalPathStaysOnItsHost(t *testing.T) {
	for path, want := range map[string]string{
		"": "/", "/a//b?c=//d": "/a//b?c=//d", "//example.com": "/example.com", `/\example.com`: "/example.com",
		"/\t/example.com": "/", "https://example.com": "/https://example.com", "@example.com": "/@example.com",
	} {
		if got := localPath(path); got != want {
			t.Errorf("%q became %q, want %q", path, got, want)
		}
	}
}

func TestConfine(t *testing.T) {
	for _, c := range []struct{ name, value, want string }{
		{"Set-Cookie", `a={"b": 1}; Path=/; HttpOnly`, `a={"b": 1}; Path=/; HttpOnly`},
		{"Set-Cookie", "domain=a; dOmAiN = .roost.test;Secure;Domain=test", "domain=a;Secure"},
		{"Set-Cookie", "roost_theme=dark", "roost_theme=dark"},
		{"Set-Cookie", "roost.pass=a", ""},
		{"Set-Cookie", "__Host-roost.session =a; Secure", ""},
		{"Set-Cookie", "= roost.pass=a", ""},
		{"Clear-Site-Data", `"cookies", "storage"`, `"storage"`},
		{"Clear-Site-Data", `"*"`, `"cache", "storage"`},
	} {
		h := http.Header{c.name: {c.value}}
		if confine(h); h.Get(c.name) != c.want {
			t.Errorf("%s: %s became %q, want %q", c.name, c.value, h.Get(c.name), c.want)
		}
	}
}

func TestWhoseRequestsCarryCookies(t *testing.T) {
	in := &Ingress{Config: Config{Site: site}}
	const own, ownPort, sibling, outside = "https://web.roost.test", "https://81-web.roost.test", "https://other.roost.test", "https://example.com"
	for _, c := range []struct {
		what, method, site, mode, dest, origin, referer string
		roosts, apps                                    bool
	}{
		{what: "curl", method: "POST", roosts: true, apps: true},
		{what: "own form", method: "POST", site: "same-origin", mode: "navigate", dest: "document", origin: "null", roosts: true, apps: true},
		{what: "own WebSocket", origin: own, roosts: true, apps: true},
		{what: "link from a sibling", site: "same-site", mode: "navigate", dest: "document", referer: sibling, roosts: true, apps: true},
		{what: "fetch from another port", site: "same-site", mode: "cors", origin: ownPort, apps: true},
		{what: "form from outside", method: "POST", site: "cross-site", mode: "navigate", dest: "document", origin: outside, apps: true},
		{what: "sibling's WebSocket", origin: sibling},
		{what: "sandboxed WebSocket", origin: "null"},
		{what: "sibling's frame", site: "same-site", mode: "navigate", dest: "iframe", referer: sibling},
		{what: "sibling's form", method: "POST", site: "same-site", mode: "navigate", dest: "document", origin: sibling},
		{what: "script with no referrer", site: "same-site", mode: "no-cors", dest: "script"},
		{what: "old browser's image", referer: sibling + "/page"},
	} {
		r := httptest.NewRequest(c.method, own, nil)
		for name, value := range map[string]string{
			"Sec-Fetch-Site": c.site, "Sec-Fetch-Mode": c.mode, "Sec-Fetch-Dest": c.dest, "Origin": c.origin, "Referer": c.referer,
			"Cookie": "roost.pass=tossed; __Host-roost.pass=secret; app=1",
		} {
			r.Header.Set(name, value)
		}
		var wantSecrets, wantCookies []string
		if c.roosts {
			wantSecrets = []string{"secret"}
		}
		if c.apps {
			wantCookies = []string{"app=1"}
		}
		shown := in.takeCredentials(r, target{Ref: ref(auth.DefaultOrg, "web")})
		if !slices.Equal(shown.secrets, wantSecrets) || !slices.Equal(r.Header["Cookie"], wantCookies) {
			t.Errorf("%s: roost takes %q and the app gets %q", c.what, shown.secrets, r.Header["Cookie"])
		}
	}
}

func TestNewPortCertificatesAreRationed(t *testing.T) {
	var r rations
	web, now := ref(auth.DefaultOrg, "web"), time.Now()
	for port := 1; port <= newPortNames+1; port++ {
		if got := r.take(target{Ref: web, port: port}, now); got != (port <= newPortNames) {
			t.Errorf("port %d: allowed is %v", port, got)
		}
	}
	if !r.take(target{Ref: web, port: 1}, now) || !r.take(target{Ref: ref(auth.DefaultOrg, "other"), port: 1}, now) {
		t.Error("a second try, or another machine, is refused")
	}
	if !r.take(target{Ref: web, port: 99}, now.Add(nameWindow+time.Second)) {
		t.Error("the ration is never renewed")
	}
}
