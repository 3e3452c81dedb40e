package traffic_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/frontend/e2b/envd/processpb"
)

const listRoute = "POST /process.Process/List"

// guarded has the routes that need a token, and the port that each is on.
var guarded = map[string]string{
	"POST /process.Process/Start": "49983", "POST /process.Process/Connect": "49983", listRoute: "49983",
	"POST /process.Process/SendInput": "49983", "POST /process.Process/StreamInput": "49983", "POST /process.Process/CloseStdin": "49983",
	"POST /process.Process/SendSignal": "49983", "POST /process.Process/Update": "49983", "GET /envs": "49983",
	"GET /files?path=/etc/passwd": "49983", "HEAD /files?path=/etc/passwd": "49983", "POST /files?path=a": "49983",
	"POST /filesystem.Filesystem/Stat": "49983", "POST /filesystem.Filesystem/MakeDir": "49983", "POST /filesystem.Filesystem/Move": "49983",
	"POST /filesystem.Filesystem/ListDir": "49983", "POST /filesystem.Filesystem/Remove": "49983", "POST /filesystem.Filesystem/WatchDir": "49983",
	"POST /filesystem.Filesystem/CreateWatcher": "49983", "POST /filesystem.Filesystem/GetWatcherEvents": "49983",
	"POST /filesystem.Filesystem/RemoveWatcher": "49983", "POST /contexts/x/restart": "49999",
	"POST /execute": "49999", "GET /contexts": "49999", "POST /contexts": "49999", "DELETE /contexts/x": "49999",
}

func TestAdmission(t *testing.T) {
	g := newRig(t)
	_, err := g.Client.CreateOrganization(t.Context(), "other")
	noError(t, err)
	key, foreignKey := g.newKey(t, "default", client.TokenOptions{}).Secret, g.newKey(t, "other", client.TokenOptions{}).Secret
	own := g.newSandbox(t, key, `,"envVars":{"A":"b"},"autoPause":true,"autoResume":{"enabled":true}`)
	foreign := g.newSandbox(t, foreignKey, "")
	wantStatus := func(t *testing.T, route string, header map[string]string, status int) reply {
		t.Helper()
		r := g.ask(t, route, header, "{}")
		if r.status != status {
			t.Errorf("%s with %v: %d %s, want %d", route, header, r.status, r.body, status)
		}
		return r
	}
	strangers := func(t *testing.T, status int) {
		t.Helper()
		for route, port := range guarded {
			for _, wrong := range [][]string{
				{}, {"X-Access-Token", foreign.Envd, "E2B-Traffic-Access-Token", foreign.Traffic},
				{"X-Access-Token", own.Traffic, "E2B-Traffic-Access-Token", own.Envd},
				{"X-Access-Token", key, "X-API-Key", key, "Authorization", "Bearer " + g.Token},
			} {
				wantStatus(t, route, own.headers(append([]string{"X-Access-Token", "", "E2b-Sandbox-Port", port}, wrong...)...), status)
			}
		}
	}

	t.Run("only its own token opens a sandbox", func(t *testing.T) {
		strangers(t, http.StatusUnauthorized)
		wantStatus(t, listRoute, own.headers(), http.StatusOK)
		visitor := own.headers("E2b-Sandbox-Port", "49999", "X-Access-Token", "", "E2B-Traffic-Access-Token", own.Traffic)
		wantStatus(t, "GET /health", visitor, http.StatusOK)
		wantStatus(t, "POST /execute", visitor, http.StatusUnauthorized)
		want := fmt.Sprintf(`{"A":"b","E2B_SANDBOX":"true","E2B_SANDBOX_ID":%q,"E2B_TEMPLATE_ID":`, own.ID)
		if r := wantStatus(t, "GET /envs", own.headers(), http.StatusOK); !strings.HasPrefix(r.body, want) {
			t.Errorf("the variables are %s", r.body)
		}
		wantStatus(t, "GET /health", own.headers("X-Access-Token", ""), http.StatusNoContent)
	})

	t.Run("a Host names a sandbox too", func(t *testing.T) {
		host := "49983-" + own.ID + "." + own.Domain
		wantStatus(t, listRoute, map[string]string{"Host": host, "X-Access-Token": own.Envd}, http.StatusOK)
		wantStatus(t, listRoute, map[string]string{"Host": host}, http.StatusUnauthorized)
		wantStatus(t, listRoute, foreign.headers("Host", host), http.StatusUnauthorized)
	})

	t.Run("headers lead nowhere else", func(t *testing.T) {
		for _, header := range []map[string]string{
			own.headers("E2b-Sandbox-Port", "8080"), own.headers("E2b-Sandbox-Port", "049983"),
			own.headers("E2b-Sandbox-Port", ""), own.headers("E2b-Sandbox-Id", ""),
		} {
			wantStatus(t, "GET /health", header, http.StatusBadRequest)
		}
		for _, route := range []string{"GET /v1/sprites", "GET /console", "POST /init", "GET /process.Process/List"} {
			wantStatus(t, route, own.headers("Authorization", "Bearer "+g.Token), http.StatusNotFound)
		}
	})

	t.Run("a page of any origin may use a token", func(t *testing.T) {
		const asked = "authorization,e2b-sandbox-id,e2b-sandbox-port,x-access-token"
		r := wantStatus(t, "OPTIONS /process.Process/Start", map[string]string{
			"Origin": "https://app.example.com", "Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": asked,
		}, http.StatusNoContent)
		if h := r.header; h.Get("Access-Control-Allow-Origin") != "*" || h.Get("Access-Control-Allow-Headers") != asked || h.Get("Access-Control-Allow-Credentials") != "" {
			t.Errorf("the preflight has %v", h)
		}
		if h := wantStatus(t, "GET /envs", own.headers("X-Access-Token", ""), http.StatusUnauthorized).header; h.Get("Access-Control-Allow-Origin") != "*" {
			t.Errorf("a page could not read a refusal with %v", h)
		}
	})

	t.Run("a token is worth what its key is now", func(t *testing.T) {
		noError(t, errorOf(g.Client.AddMember(t.Context(), "dev@example.com", "member")))
		members := g.control(t, g.newKey(t, "default", client.TokenOptions{Email: "dev@example.com"}).Secret, "POST /v2/sandboxes/"+own.ID+"/connect", "{}")
		stream, _ := started(t, g.processes(members.headers()), script("sleep 1000"))
		noError(t, errorOf(g.Client.SetRole(t.Context(), "dev@example.com", "viewer")))
		if _, end, err := drained(stream); err == nil || end != nil {
			t.Errorf("the stream ended with %v, %v", end, err)
		}
		wantStatus(t, listRoute, members.headers(), http.StatusForbidden)
	})

	t.Run("the audit log has who did what, and no arguments", func(t *testing.T) {
		asRoot := own.headers("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("root:")))
		stream, _ := started(t, g.processes(asRoot), script("test secret = other"))
		_, _, err := drained(stream)
		noError(t, err)
		var page client.AuditPage
		until(t, "the command's end is logged", func() bool {
			page, err = g.Client.Audit(t.Context(), client.AuditOptions{Machine: own.ID, Via: "e2b"})
			noError(t, err)
			return slices.ContainsFunc(page.Entries, func(e client.AuditEntry) bool {
				return e.Operation == "command.run" && e.Target == "test" && e.Outcome == "ok" && e.Actor.Token == "key" &&
					e.Detail["exit_code"] == "1" && e.Detail["user"] == "root"
			}) && slices.ContainsFunc(page.Entries, func(e client.AuditEntry) bool {
				return e.Operation == "session.list" && e.Outcome == "refused" && e.Actor.Email == "dev@example.com"
			})
		})
		if text := fmt.Sprint(page.Entries); strings.Contains(text, "secret") || strings.Contains(text, own.Envd) {
			t.Errorf("the log has %s", text)
		}
	})

	t.Run("files", func(t *testing.T) { testFiles(t, g, own) })
	t.Run("signed URLs", func(t *testing.T) { testSignedURLs(t, g, own, foreign) })

	t.Run("to a stranger, a paused sandbox is none, and stays paused", func(t *testing.T) {
		g.control(t, key, "POST /sandboxes/"+own.ID+"/pause", "{}")
		g.control(t, foreignKey, "DELETE /sandboxes/"+foreign.ID, "")
		strangers(t, http.StatusBadGateway)
		for _, route := range []string{"GET /health", listRoute, "GET /nothing"} {
			for _, e := range []entrance{{ID: own.ID}, foreign} {
				want := fmt.Sprintf(`{"sandboxId":%q,"message":"The sandbox was not found","code":502}`+"\n", e.ID)
				if r := wantStatus(t, route, e.headers(), http.StatusBadGateway); r.body != want {
					t.Errorf("%s: %s", route, r.body)
				}
			}
		}
		wantStatus(t, "GET /health", own.headers(), http.StatusBadGateway)
		for _, token := range []string{own.Traffic, foreign.Envd} {
			wantStatus(t, "GET "+signed(token, "read", "/etc/passwd", "", ""), nil, http.StatusUnauthorized)
		}
		if state := g.control(t, key, "GET /sandboxes/"+own.ID, "").State; state != "paused" {
			t.Errorf("it is %s", state)
		}
		wantStatus(t, listRoute, own.headers(), http.StatusOK)
		wantStatus(t, "GET /health", own.headers(), http.StatusNoContent)
	})

	t.Run("processes", func(t *testing.T) { testProcesses(t, g, own) })

	t.Run("the server's stop ends a stream, and not its process", func(t *testing.T) {
		c := g.processes(own.headers())
		stream, which := started(t, c, script("cat"))
		noError(t, g.Stop())
		if _, _, err := drained(stream); connect.CodeOf(err) != connect.CodeUnavailable || !strings.Contains(err.Error(), "stopping") {
			t.Errorf("the stream ended with %v", err)
		}
		g.http.CloseIdleConnections()
		g.Restart()
		noError(t, errorOf(c.CloseStdin(t.Context(), &processpb.CloseStdinRequest{Process: which})))
	})
}
