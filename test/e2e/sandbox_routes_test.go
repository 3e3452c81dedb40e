package e2e

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
)

// The keys that E2B's Python SDK cannot do without.
const (
	keysOfAccess = "sandboxID templateID clientID envdVersion envdAccessToken trafficAccessToken domain"
	keysOfListed = "sandboxID templateID clientID startedAt endAt cpuCount memoryMB diskSizeMB state envdVersion"
	keysOfMetric = "timestamp timestampUnix cpuCount cpuUsedPct memUsed memTotal memCache diskUsed diskTotal"
	keysOfSecret = "secretID name currentVersion metadata createdAt updatedAt"
)

func TestSandboxRoutes(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		api := s.controlPlane("e2b_" + hex.EncodeToString([]byte(s.Token)))
		answer := api.call("POST /sandboxes", `{"templateID":"base","timeout":3000,"secure":false,"metadata":{"a b":"c&d"},"envVars":{"K":"v"}}`, http.StatusCreated)
		api.wantKeys(answer, keysOfAccess)
		var made sandboxAccess
		must(t, json.Unmarshal([]byte(answer), &made))
		b := api.sandbox(made)

		b.checkOlderRoutes(answer)
		b.checkNewerRoutes(answer)
		b.checkReports()
		b.checkBadRequests()
		b.checkStrangers()
		b.checkOtherFrontEnds()

		api.call("DELETE "+b.path, "", http.StatusNoContent)
		api.refused("DELETE "+b.path, "", http.StatusNotFound, "was not found")
		b.awaitEvent("machine.destroyed", "killed")
		b.checkRecords()
		s.wantNoLeaks()
	})
}

func (b sandboxBox) checkOlderRoutes(created string) {
	t, api := b.t, b.api
	api.wantKeys(api.call("GET "+b.path, "", http.StatusOK), keysOfListed+" lifecycle domain envdAccessToken metadata")
	for _, list := range []string{"/sandboxes", "/v2/sandboxes"} {
		api.wantKeys(api.first(api.call("GET "+list+"?metadata=a%252520b%3Dc%252526d", "", http.StatusOK)), keysOfListed)
		if got := api.call("GET "+list+"?metadata=a%252520b%3Dc", "", http.StatusOK); got != "[]\n" {
			t.Errorf("%s with other metadata: %s", list, got)
		}
	}
	before := b.state().EndAt
	b.post("/refreshes", `{"duration":60}`, http.StatusNoContent)
	if got := b.post("/connect", `{"timeout":60}`, http.StatusOK); got != created || !b.state().EndAt.Equal(before) {
		t.Errorf("a connect gave %s and the deadline %s, want %s and %s", got, b.state().EndAt, created, before)
	}
	if b.post("/refreshes", `{"duration":3600}`, http.StatusNoContent); b.state().EndAt.Sub(before) < 600*time.Second {
		t.Errorf("a refresh left the deadline at %s", b.state().EndAt)
	}
	api.refused("POST "+b.path+"/resume", "{}", http.StatusConflict, "already running")

	b.post("/pause", "", http.StatusNoContent)
	api.refused("POST "+b.path+"/pause", "{}", http.StatusConflict, "already paused")
	api.refused("POST "+b.path+"/timeout", `{"timeout":1}`, http.StatusNotFound, "is paused")
	if got := api.call("GET /sandboxes", "", http.StatusOK); got != "[]\n" {
		t.Errorf("the older list has a paused sandbox: %s", got)
	}
	if got := b.post("/resume", `{"timeout":3000}`, http.StatusCreated); got != created {
		t.Errorf("a resume gave %s, want %s", got, created)
	}
}

func (b sandboxBox) checkNewerRoutes(created string) {
	t, api := b.t, b.api
	if got := api.call("POST /v2"+b.path+"/connect", "", http.StatusOK); got != created {
		t.Errorf("a connect gave %s, want %s", got, created)
	}
	var fork struct{ Sandbox json.RawMessage }
	must(t, json.Unmarshal([]byte(api.first(b.post("/fork", `{"timeout":1}`, http.StatusCreated))), &fork))
	api.wantKeys(string(fork.Sandbox), keysOfAccess)
	var made sandboxAccess
	must(t, json.Unmarshal(fork.Sandbox, &made))
	api.sandbox(made).awaitEvent("machine.destroyed", "timeout")

	api.call("PUT "+b.path+"/network", `{"allowOut":null,"rules":null,"egressProxy":null}`, http.StatusNoContent)
	api.wantKeys(api.call("POST /secrets", `{"name":"key","value":"first"}`, http.StatusCreated), keysOfSecret)
	api.wantKeys(api.call("POST /secrets/key", `{"value":"second"}`, http.StatusOK), keysOfSecret)
	api.wantKeys(api.call("GET /secrets/key", "", http.StatusOK), keysOfSecret)
	api.wantKeys(api.first(api.call("GET /secrets", "", http.StatusOK)), keysOfSecret)
	api.call("DELETE /secrets/key", "", http.StatusNoContent)
	api.refused("GET /secrets/key", "", http.StatusNotFound, "there is no secret")
}

func (b sandboxBox) checkReports() {
	t, api := b.t, b.api
	await(t, "a metric", func() bool { return api.call("GET "+b.path+"/metrics", "", http.StatusOK) != "[]\n" })
	api.wantKeys(api.first(api.call("GET "+b.path+"/metrics", "", http.StatusOK)), keysOfMetric)
	var latest struct{ Sandboxes map[string]json.RawMessage }
	api.decode("GET /sandboxes/metrics?sandbox_ids=none,"+b.id, "", http.StatusOK, &latest)
	if api.wantKeys(string(latest.Sandboxes[b.id]), keysOfMetric); len(latest.Sandboxes) != 1 {
		t.Errorf("got the metrics of %d sandboxes", len(latest.Sandboxes))
	}

	var older struct{ Logs, LogEntries []json.RawMessage }
	if api.decode("GET "+b.path+"/logs?limit=1", "", http.StatusOK, &older); len(older.Logs) != 1 || len(older.LogEntries) != 1 {
		t.Fatalf("the older logs are %s", older)
	}
	api.wantKeys(string(older.Logs[0]), "timestamp line")
	api.wantKeys(string(older.LogEntries[0]), "timestamp level message fields")
	var logs struct{ Logs []struct{ Message string } }
	api.decode("GET /v2"+b.path+"/logs?direction=backward&search=sandbox+was", "", http.StatusOK, &logs)
	if got := fmt.Sprint(logs.Logs); got != "[{the sandbox was resumed} {the sandbox was paused on request}]" {
		t.Errorf("the logs are %s", got)
	}
	api.wantKeys(api.first(api.call("GET /teams", "", http.StatusOK)), "teamID name apiKey isDefault")
}

func (b sandboxBox) checkBadRequests() {
	for _, c := range []struct{ request, body, words string }{
		{"POST /v2/sandboxes", `{}`, "templateID is missing"},
		{"POST /v2/sandboxes", `{"templateID":`, "not valid JSON"},
		{"POST /v2/sandboxes", `[]`, "a JSON object"},
		{"POST /v2/sandboxes", `{"templateID":"base","timeout":0}`, "from 1 to"},
		{"POST /v2/sandboxes", `{"templateID":"base","timeout":9223372036854775807}`, "from 1 to"},
		{"POST /v2/sandboxes", `{"templateID":"base","timeout":"1"}`, `"timeout"`},
		{"POST /v2/sandboxes", `{"templateID":"base","metadata":{"a":1}}`, "metadata"},
		{"POST /v2/sandboxes", `{"templateID":"base","metadata":{"a":"` + strings.Repeat("x", 70000) + `"}}`, "the metadata has"},
		{"POST /v2/sandboxes", `{"templateID":"base","envVars":{"a=b":""}}`, "environment variable"},
		{"POST /v2/sandboxes", `{"templateID":"base","autoResume":{"enabled":true}}`, "autoResume needs"},
		{"POST /v2/sandboxes", `{"templateID":"base","mcp":{}}`, "no MCP gateway"},
		{"POST /v2/sandboxes", `{"templateID":"base","iam":{"tokens":{"aws":{"audience":"a"}}}}`, "no workload identity"},
		{"POST " + b.path + "/timeout", `{}`, "timeout is missing"},
		{"POST " + b.path + "/timeout", `{"timeout":-1}`, "from 0 to"},
		{"POST " + b.path + "/fork", `{"count":0}`, "from 1 to 20"},
		{"PUT " + b.path + "/network", "", "send {}"},
		{"PUT " + b.path + "/network", "null", "send {}"},
		{"PUT " + b.path + "/network", `{"denyOut":["300.1.1.1"]}`, "is not an address"},
		{"GET /v2/sandboxes?state=gone", "", "a state is"},
		{"GET /v2/sandboxes?order=up", "", "order must be"},
		{"GET /v2/sandboxes?nextToken=abc", "", "nextToken must be"},
		{"GET /v2/sandboxes?metadata=a", "", "metadata must be"},
		{"GET /v2/sandboxes?startedAfter=today", "", "startedAfter must be"},
		{"GET " + b.path + "/metrics?start=2&end=1", "", "start must not be after end"},
		{"GET /v2" + b.path + "/logs?level=loud", "", "level must be"},
	} {
		b.api.refused(c.request, c.body, http.StatusBadRequest, c.words)
	}
	b.api.refused("POST /v2/sandboxes", strings.Repeat(" ", 1<<20+1), http.StatusRequestEntityTooLarge, "over the limit")
	b.api.refused("PUT "+b.path, "", http.StatusNotFound, "no route")
	b.wantSeen(b.id)
}

// checkStrangers takes each route of a sandbox, with each key that must get nothing from it.
func (b sandboxBox) checkStrangers() {
	_, err := b.Client.CreateOrganization(b.ctx(), "other")
	must(b.t, err)
	other := b.controlPlane(b.as(b.Token, client.WithOrg("other")).issue(client.TokenOptions{Role: "admin"}).Token)
	scoped := b.controlPlane(b.limited(client.TokenLimits{Prefix: "ci-"}).Token)
	powerless := b.controlPlane(b.limited(client.TokenLimits{Actions: []string{"usage"}}).Token)
	var tokens struct{ EnvdAccessToken string }
	b.api.decode("GET "+b.path, "", http.StatusOK, &tokens)
	keyless, byEnvdToken := b.controlPlane(""), b.controlPlane(tokens.EnvdAccessToken)
	for _, route := range []string{
		"GET %s", "DELETE %s", "GET %s/metrics", "GET %s/logs", "GET /v2%s/logs", "POST %s/connect", "POST /v2%s/connect",
		"POST %s/resume", "POST %s/timeout", "POST %s/refreshes", "POST %s/pause", "POST %s/fork", "POST %s/snapshots", "PUT %s/network",
	} {
		request, body := fmt.Sprintf(route, b.path), `{"timeout":1}`
		if strings.HasPrefix(request, "PUT") {
			body = "{}"
		}
		keyless.refused(request, body, http.StatusUnauthorized, "X-API-KEY")
		byEnvdToken.refused(request, body, http.StatusUnauthorized, "roost e2b env")
		other.refused(request, body, http.StatusNotFound, "was not found")
		scoped.refused(request, body, http.StatusNotFound, "was not found")
		powerless.refused(request, body, http.StatusForbidden, "needs the action")
	}
	for _, stranger := range []controlPlane{other, scoped} {
		for _, list := range []string{"/sandboxes", "/v2/sandboxes", "/sandboxes/metrics?sandbox_ids=" + b.id} {
			if got := stranger.call("GET "+list, "", http.StatusOK); strings.Contains(got, b.id) {
				b.t.Errorf("a stranger sees %s", got)
			}
		}
	}
	viewer := b.controlPlane(b.issue(client.TokenOptions{Role: "viewer"}).Token)
	if got := viewer.call("GET "+b.path, "", http.StatusOK); strings.Contains(got, "AccessToken") {
		b.t.Errorf("a viewer gets %s", got)
	}
	keeper := b.controlPlane(b.limited(client.TokenLimits{Actions: []string{"lifecycle"}}).Token)
	keeper.refused("POST "+b.path+"/timeout", `{"timeout":0}`, http.StatusForbidden, `"destroy"`)
	keeper.call("POST "+b.path+"/timeout", `{"timeout":4000}`, http.StatusNoContent)
}

func (b sandboxBox) checkOtherFrontEnds() {
	t := b.t
	if got := b.info().Sandbox; got == nil || got.ID != b.id || got.OnTimeout != client.KillOnTimeout || got.Metadata["a b"] != "c&d" || !got.Deadline.Equal(b.state().EndAt) {
		t.Errorf("the machine's sandbox is %+v", got)
	}
	b.want(`echo "$(whoami) $PWD $K $E2B_SANDBOX $E2B_SANDBOX_ID $(sudo whoami)"`, "user /home/user v true "+b.id+" root")
	for _, inside := range []string{"/v1/checkpoint", `/v1/fork -d '{"names":["copy"]}'`} {
		if got := b.sh("curl -s -X POST --unix-socket /.sprite/api.sock http://sprite" + inside); !strings.Contains(got, "a sandbox cannot fork") {
			t.Errorf("%s from inside: %s", inside, got)
		}
	}
	b.consoleAs(b.Token).see("machines/"+b.id, "Sandbox", "Destroyed")

	copied := b.fork("copy")
	if info := copied.info(); info.Sandbox != nil || info.URLSettings.Auth != client.URLPrivate {
		t.Errorf("a machine's fork is the sandbox %+v, with a URL that is %s", info.Sandbox, info.URLSettings.Auth)
	}
	copied.want(`echo "$(whoami) $K ${E2B_SANDBOX_ID-none}"`, "user v none")
	b.api.refused("DELETE /sandboxes/copy", "", http.StatusNotFound, "was not found")
	must(t, copied.Destroy(b.ctx()))
}

func (b sandboxBox) checkRecords() {
	page, err := b.Client.Audit(b.ctx(), client.AuditOptions{Via: "e2b", Limit: 1000})
	must(b.t, err)
	var got []string
	for _, e := range page.Entries {
		got = append(got, strings.Join([]string{e.Operation, e.Outcome, e.Machine + e.Target}, " "))
	}
	for _, want := range []string{"create ok", "connect ok", "pause ok", "pause failed", "set_timeout ok", "kill ok", "kill refused", "get refused"} {
		if !slices.Contains(got, "sandbox."+want+" "+b.id) {
			b.t.Errorf("the audit log lacks sandbox.%s in %q", want, got)
		}
	}
	if slices.Contains(got, "sandbox.get ok "+b.id) {
		b.t.Error("the audit log has plain reads")
	}
	figures, err := b.Client.Metrics(b.ctx())
	if must(b.t, err); !strings.Contains(figures, `route="/sandboxes/{sandbox}/pause"`) {
		b.t.Error("the metrics lack E2B's routes")
	}
}
