package connector

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/journal"
)

func basic(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

func TestPlacesForACredential(t *testing.T) {
	t.Parallel()
	r := newRig(t, true)
	for _, c := range []struct {
		Settings
		// sent goes to the upstream's own host, with P for the placeholder.
		sent, sentHeader    string
		target, name, value string
	}{
		{Settings{}, api + "/a?b=1;c", "", "/a?b=1;c", "Authorization", "Bearer " + key},
		{Settings{Auth: Auth{Prefix: "Token"}}, api + "/a", "Authorization: Token P", "/a", "Authorization", "Token " + key},
		{Settings{Auth: Auth{Name: "x-key"}}, api + "/a", "X-Key: P", "/a", "X-Key", key},
		{Settings{Auth: Auth{Name: "x-key"}}, api + "/a", "Authorization: Bearer P", "/a", "Authorization", ""},
		{Settings{Auth: Auth{Method: InBasic, Name: "dev"}}, api + "/a", "", "/a", "Authorization", basic("dev:" + key)},
		{Settings{Auth: Auth{Method: InBasic}}, api + "/a", "", "/a", "Authorization", basic(key + ":")},
		{Settings{Auth: Auth{Method: InQuery, Name: "k"}}, api + "/a?z=%20&k=P", "", "/a?k=" + url.QueryEscape(key) + "&z=%20", "Authorization", ""},
		{Settings{BaseURL: api + "/bot{token}"}, api + "/botP/a%2Fb", "", "/bot" + url.PathEscape(key) + "/a%2Fb", "Authorization", ""},
		{Settings{BaseURL: "https://API.Example.com.:8443/v2/"}, api + ":8443/v2/a", "", "/v2/a", "Authorization", "Bearer " + key},
		{Settings{Provider: "anthropic"}, "https://api.anthropic.com/v1/messages", "X-Api-Key: P", "/v1/messages", "X-Api-Key", key},
		{Settings{Provider: "openai"}, "https://api.openai.com/v1/models", "Authorization: Bearer P", "/v1/models", "Authorization", "Bearer " + key},
		{Settings{Provider: "slack"}, "https://slack.com/api/auth.test", "", "/api/auth.test", "Authorization", "Bearer " + key},
		{Settings{Provider: "slack"}, "https://slack.com/apix", "", "/apix", "Authorization", ""},
		{Settings{Provider: "github"}, "https://api.github.com/user", "Authorization: token P", "/user", "Authorization", "Bearer " + key},
		{Settings{Provider: "github"}, "https://github.com/a/b.git/info/refs", "", "/a/b.git/info/refs", "Authorization", basic("x-access-token:" + key)},
		{Settings{Provider: "github"}, "https://github.com/login/device/code", "", "/login/device/code", "Authorization", ""},
	} {
		made := r.add(Options{Settings: c.Settings})
		var headers []string
		if c.sentHeader != "" {
			headers = []string{strings.TrimSuffix(c.sentHeader, "P") + made.Placeholder()}
		}
		got := r.passes("GET "+strings.Replace(c.sent, "P", made.Placeholder(), 1), headers...)
		if got.RequestURI != c.target || got.Header.Get(c.name) != c.value || strings.Contains(fmt.Sprint(got.Header), placeholderMark) {
			t.Errorf("%+v: the upstream got %s with %v", c, got.RequestURI, got.Header)
		}
		_, err := r.Delete(t.Context(), org, made.ID)
		r.must(err)
	}
}

func TestACredentialGoesOnlyToItsOwnHost(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.add(Options{})
		r.wantAuthorization("Bearer "+key, "GET "+api, "Host: API.example.com.:443")
		r.wantAuthorization("", "GET https://other.example.com/")
		r.wantAuthorization("", "GET "+api+":8443/")
		r.wantRefused(421, "another host", "GET "+api, "Host: other.example.com")
		r.wantRefused(421, "another host", "GET "+api, "Host: api.example.com:8443")
		r.wantRefused(403, "never gets a credential", "TRACE "+api)
		r.wantRefused(403, "never gets a credential", "trace "+api)
		if got := r.passes("GET "+api, "X-Forwarded-Host: other.example.com", "X_Host: other.example.com"); strings.Contains(fmt.Sprint(got.Header), "other") {
			r.Errorf("the upstream got %v", got.Header)
		}
		if r.guest.Claims("api.example.com", 80) || r.guest.Claims("sub.api.example.com", 443) || r.guest.Watches(80) {
			r.Error("more is claimed than the connector's host and port")
		}

		conn, err := r.connect(address{"api.example.com", 443}, false)
		r.must(err)
		defer conn.Close()
		fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: api.example.com\r\n\r\n")
		if line, _ := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, "400") || len(r.arrived()) > 0 {
			r.Errorf("plain HTTP was answered with %q", line)
		}

		r.handle(func(w http.ResponseWriter, req *http.Request) {
			if req.Host == "api.example.com" {
				http.Redirect(w, req, "https://other.example.com/", http.StatusTemporaryRedirect)
			}
		})
		r.client.CheckRedirect = nil
		r.do("GET " + api)
		if seen := r.arrived(); len(seen) != 2 || seen[1].Host != "other.example.com" || seen[1].Header.Get("Authorization") != "" {
			r.Errorf("a redirect led to %+v", seen)
		}
	})
}

func TestTheUpstreamIsVerified(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	r.add(Options{Settings: Settings{BaseURL: "https://unproven.example.com", Auth: Auth{Method: InQuery, Name: "k"}}})
	r.wantRefused(502, "certificate is not trusted", "GET https://unproven.example.com/")
}

func TestOnlyAdmittedMachinesAreIntercepted(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	c := r.add(Options{Settings: Settings{Policy: Policy{NamePrefix: "we", Labels: []string{"ci", "gpu"}}, Env: []string{"K"}}})
	for _, m := range []struct {
		Machine
		admitted bool
	}{
		{Machine{Org: org, Name: "web", Labels: []string{"gpu", "x", "ci"}}, true},
		{Machine{Org: org, Name: "web", Labels: []string{"ci"}}, false},
		{Machine{Org: org, Name: "db", Labels: []string{"ci", "gpu"}}, false},
		{Machine{Org: "rival", Name: "web", Labels: []string{"ci", "gpu"}}, false},
	} {
		guest := r.Interceptor(m.Org, func() Machine { return m.Machine })
		env, _ := r.Env(m.Machine)
		if guest.Claims("api.example.com", 443) != m.admitted || slices.Contains(env, "K="+c.Placeholder()) != m.admitted {
			t.Errorf("%+v: claimed or given %q wrongly", m, env)
		}
	}
	r.wantRefused(403, "does not admit", "GET "+c.GatewayURL()+"/a")
	if (Policy{Allowed: []string{"*"}}).Admits(Machine{Name: "web"}) {
		t.Error("a policy that names no machine admits one")
	}
}

func TestWhichCredentialARequestGets(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	narrow := r.add(Options{Name: "a", Secrets: Secrets{Key: "key-a"}, Settings: Settings{Policy: Policy{Allowed: []string{"/a/*", "/both"}, Blocked: []string{"/a/no"}}}})
	r.wantAuthorization("Bearer key-a", "GET "+api+"/a/1")
	r.wantAuthorization("Bearer key-a", "GET "+api+"/a/1", "Authorization: Bearer")
	r.wantAuthorization("Bearer key-a", "GET "+api+"/a/1", "Authorization: "+basic("git:"+narrow.Placeholder()))
	r.wantAuthorization("Bearer mine", "GET "+api+"/a/1", "Authorization: Bearer mine")
	r.wantAuthorization("Bearer mine", "GET "+api+"/a/no", "Authorization: Bearer mine")
	r.wantAuthorization("", "GET "+api+"/public")
	if got := r.do("GET " + api + "/public").Header.Get(refusedHeader); !strings.Contains(got, "does not allow this endpoint") {
		t.Errorf("the reason is %q", got)
	}
	r.wantRefused(403, "does not allow this endpoint", "GET "+api+"/public", "Authorization: Bearer "+narrow.Placeholder())
	r.wantRefused(403, "blocks", "GET "+api+"/a/no")
	r.wantRefused(403, "segment of dots", "GET "+api+"/a/%2e%2e/public")
	r.wantRefused(403, "X-Http-Method-Override", "POST "+api+"/a/1", "x_http_method_override: DELETE")
	r.wantRefused(403, "_method", "POST "+api+"/a/1?x=1;%5Fmethod=DELETE")
	if got := r.passes("GET "+api+"/a/1", "Connection: Authorization, Upgrade", "Upgrade: h2c"); got.Header.Get("Upgrade") != "" || got.Header.Get("Authorization") == "" {
		t.Errorf("the upstream got %v", got.Header)
	}

	wide := r.add(Options{Name: "b", Secrets: Secrets{Key: "key-b"}})
	r.add(Options{Name: "c", Secrets: Secrets{Key: "key-c"}, Settings: Settings{BaseURL: api + "/deep"}})
	r.wantAuthorization("Bearer key-a", "GET "+api+"/both")
	r.wantAuthorization("Bearer key-b", "GET "+api+"/both", "Authorization: Bearer "+wide.Placeholder())
	r.wantAuthorization("Bearer key-b", "GET "+api+"/public", "Authorization: Bearer "+narrow.Placeholder())
	r.wantAuthorization("Bearer key-c", "GET "+api+"/deep/1")
	r.wantAuthorization("Bearer key-b", "GET "+api+"/deep/../1")
}

func TestTheGateway(t *testing.T) {
	t.Parallel()
	r := newRig(t, true)
	c := r.add(Options{Name: "tickets", Settings: Settings{BaseURL: api + "/v2", Policy: Policy{Methods: []string{"get"}}}})
	hub := r.add(Options{Settings: Settings{Provider: "github"}})
	r.add(Options{Settings: Settings{Provider: "openai", Policy: Policy{NamePrefix: "other"}}})
	for sent, want := range map[string]string{
		c.GatewayURL() + "/a/b?c=d": "api.example.com/v2/a/b?c=d",
		c.GatewayURL():              "api.example.com/v2",
		"https://roost.internal/v1/gateway/custom_api/tickets/": "api.example.com/v2/",
		hub.GatewayURL():                        "api.github.com/",
		hub.GatewayURL() + "/a/b.git/info/refs": "github.com/a/b.git/info/refs",
	} {
		got := r.passes("GET "+sent, "Authorization: Bearer anything")
		if auth := got.Header.Get("Authorization"); got.Host+got.RequestURI != want || auth != "Bearer "+key && auth != basic("x-access-token:"+key) {
			t.Errorf("%s reached %s%s with %q", sent, got.Host, got.RequestURI, auth)
		}
	}
	r.wantRefused(403, "does not allow the method", "POST "+c.GatewayURL()+"/a")
	r.wantRefused(403, "segment of dots", "GET "+c.GatewayURL()+"/../admin")
	r.wantRefused(404, "no such connector", "GET http://roost.internal/v1/gateway/github/"+c.ID+"/a")
	r.wantRefused(404, "no such connector", "GET http://roost.internal/v1/sprites")
	r.wantRefused(200, `"gateway_base_url":"`+c.GatewayURL(), "GET http://roost.internal/v1/gateway/list")
	r.SetConsole("https://example.com/console")
	page := "https://example.com/console/" + r.self.Load().Org + "/connectors/" + c.ID
	r.wantRefused(200, `"manage_url":"`+page+`","request_scopes_url":"`+page+`"`, "GET http://roost.internal/v1/gateway/list")

	r.handle(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Location", "/v2/moved") })
	if got := r.do("GET " + c.GatewayURL() + "/a").Header.Get("Location"); got != api+"/v2/moved" {
		t.Errorf("a redirect leads to %q", got)
	}
	for query, want := range map[string]string{"GitHub": "connected", api + "/x": "connected", "gpt": "restricted", "chat": "available", "fax": "none"} {
		if got := r.Discover(*r.self.Load()).Find(query); got.Match != want {
			t.Errorf("%q is %s, want %s", query, got.Match, want)
		}
	}
}

func TestUsesAndRefusalsAreAudited(t *testing.T) {
	t.Parallel()
	r := newRig(t, true)
	r.add(Options{Name: "tickets", Settings: Settings{Auth: Auth{Method: InQuery, Name: "k"}, Policy: Policy{Blocked: []string{"/no"}}}})
	r.do("GET " + api + "/no")
	for range 300 {
		r.do("POST " + api + "/yes?private=1")
	}
	r.must(r.cfg.Journal.Flush(t.Context()))
	entries, _, err := r.cfg.Journal.Entries(t.Context(), org, journal.Filter{Limit: 1000})
	r.must(err)
	var lines []string
	for _, e := range entries {
		lines = append(lines, fmt.Sprint(e.Actor.Machine, " ", e.Operation, " ", e.Target, " ", e.Outcome, " ", e.Error, " ", e.Detail))
	}
	slices.Sort(lines)
	want := []string{
		"web connector.use tickets ok  map[host:api.example.com method:POST path:/yes status:200]",
		"web connector.use tickets refused endpoint_blocked map[host:api.example.com method:GET path:/no status:403]",
	}
	if len(lines) > 200 || !slices.Equal(slices.Compact(lines), want) {
		t.Errorf("%d entries: %q", len(entries), slices.Compact(lines))
	}
}

func TestAMachineIsBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t, true)
	r.add(Options{})
	r.handle(func(w http.ResponseWriter, req *http.Request) {
		w.(http.Flusher).Flush()
		<-req.Context().Done()
	})
	for range maxRequests {
		resp, err := r.client.Do(r.request("GET "+api, nil))
		r.must(err)
		defer resp.Body.Close()
	}
	r.wantRefused(429, "too many requests", "GET "+api)

	closed := make(chan struct{}, maxConnections)
	for range maxConnections { // with those of the requests, that is too many
		conn, err := r.connect(address{"api.example.com", 443}, true)
		r.must(err)
		defer conn.Close()
		go func() {
			_, _ = io.Copy(io.Discard, conn)
			closed <- struct{}{}
		}()
	}
	<-closed
	r.must(r.cfg.Journal.Flush(t.Context()))
	if entries, _, err := r.cfg.Journal.Entries(t.Context(), org, journal.Filter{Limit: 1000}); !strings.Contains(fmt.Sprint(entries), "too_many_connections") {
		t.Errorf("a connection was closed for another reason than the limit: %v", err)
	}
}
