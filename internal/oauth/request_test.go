package oauth

import (
	"crypto/tls"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func TestIssuerIsTheAddressOfTheRequest(t *testing.T) {
	local, domain, proxied := siteAt("http://localhost:7788"), siteAt("https://example.com"), siteAt("https://example.com")
	proxied.BehindProxy = true
	for _, c := range []struct {
		site            Site
		by              string // tls, or the X-Forwarded-Proto
		host            string
		issuer, consent string
	}{
		{local, "", "127.0.0.1:7788", "http://127.0.0.1:7788", "http://localhost:7788"},
		{local, "", "LocalHost:7788", "http://localhost:7788", "http://localhost:7788"},
		{local, "", "[::1]:9000", "http://[::1]:9000", "http://localhost:9000"},
		{local, "", "127.0.0.1:80", "http://127.0.0.1", "http://localhost"},
		{local, "https, http", "example.org", "https://example.org", "https://example.org"},
		{domain, "tls", "example.com:443", "https://example.com", "https://example.com"},
		{domain, "tls", "example.com:8443", "https://example.com:8443", "https://example.com:8443"},
		{domain, "", "127.0.0.1:9000", "http://127.0.0.1:9000", "http://localhost:9000"},
		{proxied, "", "example.com", "https://example.com", "https://example.com"},
		{proxied, "", "localhost:7788", "http://localhost:7788", "http://localhost:7788"},
		{site: domain, host: "example.com:7788"},
		{site: domain, by: "tls", host: "web.example.com"},
		{site: proxied, host: "example.org"},
		{site: local, by: "https", host: "web.localhost:7788"},
		{site: local, by: "http", host: "192.0.2.1:7788"},
		{site: local, by: "https", host: "example.org@localhost"},
		{site: local, by: "https", host: `example.org",x="`},
		{site: local, by: "https", host: "example.org/x"},
		{site: local, by: "https", host: ""},
		{site: local, host: "localhost:99999"},
	} {
		r := &http.Request{Host: c.host, URL: &url.URL{RawQuery: "issuer=https://example.net"}, Header: http.Header{
			"X-Forwarded-Host": {"example.net"}, "X-Forwarded-Proto": {c.by},
		}}
		if c.by == "tls" {
			r.TLS = &tls.ConnectionState{}
		}
		got, err := c.site.IssuerOf(r)
		page, _ := c.site.ConsentURL(r) // it fails with IssuerOf
		if c.consent != "" {
			c.consent += ConsentPath + "?issuer=" + url.QueryEscape(c.issuer)
		}
		if got != c.issuer || page != c.consent || (err == nil) != (got != "") {
			t.Errorf("%q of %s: got %q and %q (%v), want %q and %q", c.host, c.site.Own, got, page, err, c.issuer, c.consent)
		}
	}
}

func TestRedirectURIs(t *testing.T) {
	site := siteAt("https://example.com")
	for uri, want := range map[string]Destination{
		"https://Example.org/cb?x=1":        {Place: Website, Name: "example.org"},
		"https://example.com/cb":            {Place: Website, Name: "example.com"},
		"https://web.example.com/cb":        {Place: Machine, Name: "web.example.com"},
		"https://80-WEB.example.com.:8443/": {Place: Machine, Name: "80-web.example.com.:8443"},
		"http://localhost:4000":             {Place: Program, Name: "localhost:4000"},
		"http://[::1]/cb":                   {Place: Program, Name: "[::1]"},
		"editor://some.extension/oauth":     {Place: App, Name: "editor:"},
		"com.example.app:/cb":               {Place: App, Name: "com.example.app:"},
	} {
		u, err := parseRedirect(uri)
		if want.URI = uri; err != nil || site.destination(uri, u) != want {
			t.Errorf("%s: %v, want %+v", uri, err, want)
		}
	}
	for _, uri := range []string{
		"", "/cb", "//example.org", "editor:", "web+editor://cb", "https:///cb", "https:example.org", "https:/example.org", "https://example.org:70000/",
		"javascript:alert(1)", "JavaScript://x/%0aalert(1)", " javascript:1", "data:text/html,x", "data://x/y", "file:///etc/passwd", "blob:https://example.org/x",
		"http://example.org/cb", "http://localhost.example.org/", "http://web.localhost:7788/", "http://0.0.0.0/",
		"https://example.org/#", "https://example.org/#x", "https://example.com@example.org/", `https://example.org\.example.com/`,
		"https://exämple.org/", "https://ex%C3%A4mple.org/", "https://example.org/\n", "https://*.example.org/",
	} {
		if _, err := parseRedirect(uri); err == nil || err.Code != InvalidRedirectURI {
			t.Errorf("%q is not refused", uri)
		}
	}
	for _, c := range []struct {
		registered, asked string
		same              bool
	}{
		{"http://127.0.0.1/cb", "http://127.0.0.1:5000/cb", true},
		{"http://[::1]:1/cb", "http://[::1]:2/cb", true},
		{"http://127.0.0.1:1/cb", "http://localhost:1/cb", false},
		{"http://127.0.0.1:1/cb", "http://127.0.0.1:1/cb/", false},
		{"http://127.0.0.1:1/cb", "http://127.0.0.1:1/cb?x", false},
		{"https://example.org/cb", "https://example.org:8443/cb", false},
		{"https://example.org/cb", "https://example.org/cb/../x", false},
	} {
		if sameRedirect(c.registered, c.asked) != c.same {
			t.Errorf("%+v does not hold", c)
		}
	}
}

func TestRegistration(t *testing.T) {
	w, one := newWorld(t), []string{callback}
	for _, c := range []struct {
		Metadata
		want Code
	}{
		{Metadata{RedirectURIs: one, GrantTypes: []string{"implicit", grantByCode}}, ""},
		{Metadata{}, InvalidRedirectURI},
		{Metadata{RedirectURIs: []string{callback, "javascript:1"}}, InvalidRedirectURI},
		{Metadata{RedirectURIs: []string{callback + strings.Repeat("x", maxRedirectBytes)}}, InvalidRedirectURI},
		{Metadata{RedirectURIs: slices.Repeat(one, maxRedirects+1)}, InvalidRedirectURI},
		{Metadata{RedirectURIs: one, AuthMethod: "private_key_jwt"}, InvalidClientMetadata},
		{Metadata{RedirectURIs: one, GrantTypes: []string{"client_credentials"}}, InvalidClientMetadata},
		{Metadata{RedirectURIs: one, ResponseTypes: []string{"token"}}, InvalidClientMetadata},
	} {
		r, err := w.Register(c.Metadata)
		wantCode(t, err, c.want)
		if err == nil && (r.Secret != "" || r.AuthMethod != "none" || !slices.Equal(r.GrantTypes, GrantTypes) || url.QueryEscape(r.ID) != r.ID) {
			t.Errorf("%+v is registered as %+v", c.Metadata, r)
		}
	}
	for name, want := range map[string]string{
		"": "Unnamed client", "\u202e My\n\tEditor \x1b\u200b": "My Editor", "x" + strings.Repeat("é", 500): "x" + strings.Repeat("é", 49),
	} {
		if got := cleanName(name); got != want {
			t.Errorf("%.30q becomes %q, want %q", name, got, want)
		}
	}
	if entries := w.audited(); len(entries) > 0 {
		t.Errorf("strangers have written %+v", entries)
	}
}

func TestAuthorizationRequests(t *testing.T) {
	w := newWorld(t)
	foreign := newWorld(t).client.ID
	for _, c := range []struct {
		change string
		// shown leaves no way back to the client, unlike problem.
		shown, problem Code
		readOnly       bool
	}{
		{change: "state=&resource=&redirect_uri="},
		{change: "redirect_uri=http://127.0.0.1:5000/callback"},
		{change: "resource=HTTP://127.0.0.1:7788/mcp/&resource=" + issuer},
		{change: "scope=sprites:write"},
		{change: "scope=openid+offline_access"},
		{change: "scope=sprites:read+offline_access", readOnly: true},
		{change: "client_id=", shown: InvalidClient},
		{change: "client_id=https://example.org/client.json", shown: InvalidClient},
		{change: "client_id=" + foreign, shown: InvalidClient},
		{change: "client_id=" + w.client.ID[:len(w.client.ID)-4], shown: InvalidClient},
		{change: "redirect_uri=https://example.org/callback", shown: InvalidRequest},
		{change: "redirect_uri=" + callback + "&redirect_uri=https://example.org", shown: InvalidRequest},
		{change: "state=" + strings.Repeat("x", maxState+1), shown: InvalidRequest},
		{change: "issuer=", shown: InvalidRequest},
		{change: "issuer=https://example.org&resource=", shown: InvalidRequest},
		{change: "issuer=http://127.0.0.1:9999&resource=", shown: InvalidRequest},
		{change: "response_type=", problem: InvalidRequest},
		{change: "response_type=token", problem: UnsupportedResponseType},
		{change: "response_mode=fragment", problem: InvalidRequest},
		{change: "code_challenge=", problem: InvalidRequest},
		{change: "code_challenge=short", problem: InvalidRequest},
		{change: "code_challenge_method=", problem: InvalidRequest},
		{change: "code_challenge_method=plain", problem: InvalidRequest},
		{change: "resource=https://example.org/mcp", problem: InvalidTarget},
		{change: "resource=" + issuer + "/v1", problem: InvalidTarget},
	} {
		r, err := w.ask(c.change)
		var problem Code
		if r.Problem != nil {
			problem = r.Problem.Code
			if _, err := w.Approve(t.Context(), r, w.dev, "", usual); err == nil {
				t.Errorf("%s can be approved", c.change)
			}
		}
		if codeOf(err) != c.shown || problem != c.problem || err == nil && r.Write == c.readOnly {
			t.Errorf("%.80s: got %+v, %v", c.change, r, err)
		}
	}
}

func TestDenialKeepsTheClientsQuery(t *testing.T) {
	w := newWorld(t)
	w.client = w.register(Metadata{RedirectURIs: []string{"https://example.org/cb?key=a%20b"}})
	r, err := w.ask("redirect_uri=")
	check(t, err)
	const want = "https://example.org/cb?key=a%20b&error=access_denied&error_description=the+user+has+denied+the+request" +
		"&iss=http%3A%2F%2F127.0.0.1%3A7788&state=a+b%26c"
	if got := w.Deny(r, w.dev, "192.0.2.2"); got != want {
		t.Errorf("got %s", got)
	}
	if e := w.audited(); len(e) != 1 || e[0].Operation != opDeny || e[0].Actor.Email != email || e[0].Detail["redirect_uri"] != "https://example.org/cb" {
		t.Errorf("the audit log has %+v", e)
	}
}
