package e2e

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/roostvm/roost/client"
)

const askExampleAPI = "curl -sS https://api.example.com/whoami"

func (o orgConsole) connectorNamed(name string) client.Connector {
	o.t.Helper()
	c, err := o.Client.Connector(o.ctx(), name)
	must(o.t, err)
	return c
}

func testConsoleConnectors(o orgConsole) {
	o.admin.see("connectors", "No connectors yet")
	for want, fields := range map[string][]string{
		"anthropic {custom_header X-Api-Key   } [ANTHROPIC_API_KEY]": {"provider", "anthropic"},
		"header {custom_header X-Key Token  } [KEY]":                 {"place", "custom_header", "header", "x-key", "header_prefix", "Token", "env", "KEY"},
		"basic {basic    oauth2} []":                                 {"place", "basic", "user", "oauth2"},
		"query {query_param   key } []":                              {"place", "query_param", "parameter", "key"},
		"path {url_path    } []":                                     {"place", "header", "base_url", "https://bots.example.com/bot{token}"},
	} {
		name, _, _ := strings.Cut(want, " ")
		if name != "anthropic" {
			fields = append(fields, "provider", "custom_api", "name", name, "base_url", "https://other.example.com")
		}
		o.admin.post("connectors", append(fields, "secret", o.token)...)
		if c := o.connectorNamed(name); fmt.Sprint(name, " ", c.ConnectorAuth, c.Env) != want {
			o.t.Errorf("got %v %v, want %s", c.ConnectorAuth, c.Env, want)
		}
		o.wantNone(o.admin.see("connectors/"+name, "It admits no machine"), o.token)
	}
	o.admin.refused(http.StatusBadRequest, "never sent over plain HTTP", "connectors", "base_url", "http://api.example.com", "secret", o.token)

	web := o.box("agent-web")
	o.admin.post("connectors", "name", "tickets", "provider", "custom_api", "base_url", "https://api.example.com", "secret", "an-old-secret",
		"admits", "some", "prefix", "agent-", "labels", "ci", "allow", "GET /whoami\r\n\r\n /v2/* \r\n", "description", markup)
	o.wantFromConsole("connector.create", "ok", "admin@example.com")
	o.admin.see("connectors", "tickets api.example.com Custom API agent-* label ci 1 machine now Ready")
	web.want(askExampleAPI, "false")
	o.admin.refused(http.StatusBadRequest, "the old one stays", "connectors/tickets/secret", "secret", " ")
	o.wantNone(o.admin.post("connectors/tickets/secret", "secret", o.token), o.token)
	o.wantFromConsole("connector.update", "ok", "admin@example.com")
	web.want(askExampleAPI, "true")
	o.admin.see("connectors/tickets", markup, "At present agent-web", "Allowed GET /whoami /v2/*")
	for _, path := range []string{"connectors", "connectors/tickets", "connectors/tickets/edit", "connectors/tickets/secret", "audit"} {
		o.wantNone(o.admin.see(path), o.token, "an-old-secret")
	}

	_, err := o.Client.UpdateConnector(o.ctx(), "tickets", client.ConnectorUpdate{Policy: &client.ConnectorPolicy{Labels: []string{"team a", markup}}})
	must(o.t, err)
	o.admin.post("connectors/tickets/edit", "labels", "team a, "+markup, "methods", "get, post")
	if c := o.connectorNamed("tickets"); !slices.Equal(c.Policy.Labels, []string{"team a", markup}) || fmt.Sprint(c.Policy.Methods) != "[GET POST]" {
		o.t.Errorf("the policy is %+v", c.Policy)
	}
	o.admin.see("connectors", markup+" 0 machines now")
	web.want(askExampleAPI+" --insecure", "false") // it now meets the test host's own certificate
	o.admin.refused(http.StatusBadRequest, "is not an endpoint", "connectors/tickets/edit", "block", "whoami")
	o.admin.post("connectors/tickets/edit", "admits", "all")
	web.want(askExampleAPI, "true")

	o.member.refused(http.StatusForbidden, "admin", "connectors/tickets/delete")
	o.admin.post("connectors/tickets/delete")
	o.wantFromConsole("connector.delete", "ok", "admin@example.com")
	o.refusal(http.StatusNotFound, "tickets")(o.Client.Connector(o.ctx(), "tickets"))
}

func testConsoleConnectorOAuth(o orgConsole) {
	const callback, elsewhere = "connector-callback/custom_api", "http://127.0.0.1:7781/callback"
	o.mux.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if _, secret, _ := r.BasicAuth(); secret == "client-secret" && r.FormValue("code") == "granted" {
			fmt.Fprintf(w, `{"access_token":%q}`, o.token)
		}
	})
	here := o.URL + consolePath(callback)
	o.admin.see("new-connector", here)
	o.admin.post("connectors", "name", "wiki", "provider", "custom_api", "base_url", "https://api.example.com", "admits", "all", "kind", "oauth",
		"client_id", "roost", "client_secret", "client-secret", "authorize_url", "https://api.example.com/ask", "token_url", "https://api.example.com/token")
	o.wantNone(o.admin.see("connectors/wiki", "Pending", "Authorize"), "client-secret")
	returnFrom := func(page, redirect string) string {
		consent, err := url.Parse(page)
		must(o.t, err)
		if consent.Path != "/ask" || consent.Query().Get("redirect_uri") != redirect {
			o.t.Fatalf("the browser is sent to %s", consent)
		}
		return "?code=granted&state=" + consent.Query().Get("state")
	}

	query := returnFrom(o.admin.post("connectors/wiki/authorize").header.Get("Roost-Location"), here)
	if a := o.admin.send(http.MethodGet, callback+"?error="+url.QueryEscape(markup)); !strings.Contains(a.text, "provider refused") {
		o.t.Errorf("a refusal shows as: %s", a.text)
	}
	o.admin.see(callback+query, "Finish")
	o.admin.refused(http.StatusBadRequest, "no authorization waits", callback, "address", here+"?code=granted&state=another")
	o.member.refused(http.StatusForbidden, "admin", callback, "address", here+query)
	if status := o.connectorNamed("wiki").Status; status != "pending" {
		o.t.Errorf("before the end it is %s", status)
	}
	o.admin.post(callback, "address", consolePath(callback)+query)
	o.wantFromConsole("connector.complete", "ok", "admin@example.com")
	o.wantNone(o.admin.see("connectors/wiki", "Ready"), o.token)
	o.box("agent-web").want(askExampleAPI, "true")

	asked := o.admin.post("connectors/wiki/authorize", "redirect_uri", elsewhere, "scopes", "read write")
	query = returnFrom(html.UnescapeString(regexp.MustCompile(`https://[^"]+`).FindString(asked.html)), elsewhere)
	o.admin.refused(http.StatusBadRequest, "no code or no state", callback, "address", elsewhere)
	o.admin.post(callback, "address", elsewhere+query)
	if scopes := o.connectorNamed("wiki").OAuth.Scopes; fmt.Sprint(scopes) != "[read write]" {
		o.t.Errorf("the scopes are %v", scopes)
	}
}
