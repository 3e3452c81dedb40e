package sprites

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/wire"
)

// serviceLines reads a stream as the Go SDK does, which takes lines up to 64 KiB.
func (a answer) serviceLines() (types, output string) {
	a.t.Helper()
	lines := bufio.NewScanner(strings.NewReader(a.body))
	for lines.Scan() {
		line := decode[serviceLine](a.t, lines.Text())
		if line.Timestamp < 1e12 {
			a.t.Errorf("%.200s has no time in milliseconds", lines.Text())
		}
		if line.Type == "stdout" || line.Type == "stderr" {
			output += line.Data
		} else {
			types += " " + line.Type
		}
	}
	if err := lines.Err(); err != nil {
		a.t.Fatal(err)
	}
	return strings.TrimSpace(types), output
}

func (a answer) hasChanges(want string) answer {
	a.t.Helper()
	if got, _ := a.serviceLines(); got != want {
		a.t.Errorf("the events are %q, want %q", got, want)
	}
	return a
}

func TestServices(t *testing.T) {
	h := newHarness(t)
	const all, sleeper = " /v1/sprites/box/services", `{"cmd":"sleep","args":["600"]`
	if got := h.call("GET"+all, "", http.StatusOK).body; got != "[]\n" {
		t.Errorf("no services are listed as %q", got)
	}

	h.run("a service's life", func(h harness) {
		const one = all + "/signal" // a name that is also a route
		h.call("PUT"+one+"?duration=0", sleeper+`,"needs":null,"http_port":null}`, http.StatusOK).
			hasChanges("started complete").has(`"combined":"/.sprite/logs/services/signal.log"`)
		h.call("GET"+one, "", http.StatusOK).
			has(`"needs":[]`, `"status":"running"`, `"pid":`, `"started_at":"2`, `"restart_count":0`).lacks("http_port").lacks("next_restart_at")
		h.call("POST"+all+"/signal", `{"name":"signal","signal":"SIGKILL"}`, http.StatusNoContent)
		h.eventually("it is restarted", func() bool {
			return strings.Contains(h.call("GET"+one, "", http.StatusOK).body, `"restart_count":1`)
		})
		h.call("POST"+one+"/start?duration=0.0s", "", http.StatusOK).hasChanges("started complete")
		h.call("POST"+one+"/restart?duration=10ms", "", http.StatusOK).hasChanges("stopping stopped started complete")
		h.call("POST"+one+"/stop", "", http.StatusOK).hasChanges("stopping stopped complete").has(`"exit_code":143`)
		h.call("GET"+one, "", http.StatusOK).has(`"status":"stopped"`).lacks("pid").lacks("started_at")
		h.call("POST"+one+"/stop", "", http.StatusConflict)
		h.call("POST"+all+"/signal", `{"name":"signal","signal":"HUP"}`, http.StatusConflict)
		h.call("DELETE"+one, "", http.StatusNoContent)
		h.call("DELETE"+one, "", http.StatusNotFound)
		h.call("GET"+one+"/logs?lines=1", "", http.StatusOK).hasChanges("complete").has("status 137")
	})

	h.run("a failure ends the stream", func(h harness) {
		h.call("PUT"+all+"/missing?duration=1h", `{"cmd":"missing"}`, http.StatusOK).hasChanges("error complete").has("command not found")
		h.call("GET"+all+"/missing", "", http.StatusOK).has(`"args":[]`)
		a := h.call("PUT"+all+"/noisy?duration=1h", `{"cmd":"head","args":["-c","30000","/dev/zero"]}`, http.StatusOK)
		if _, output := a.hasChanges("started exit complete").has(`"exit_code":0`).serviceLines(); output != strings.Repeat("\x00", 30000)+"\n" {
			h.Errorf("the output has %d bytes", len(output))
		}
		h.call("DELETE"+all+"/noisy", "", http.StatusNoContent)
	})

	h.run("refusals", func(h harness) {
		h.call("PUT"+all+"/db?duration=0", sleeper+"}", http.StatusOK)
		h.call("PUT"+all+"/web?duration=0", sleeper+`,"needs":["db"],"httpPort":3000,"env":{"A":"b"},"dir":"/tmp"}`, http.StatusOK)
		h.call("GET"+all, "", http.StatusOK).has(`"env":{"A":"b"},"dir":"/tmp","needs":["db"],"http_port":3000`)
		h.call("PUT"+all+"/db", sleeper+`,"http_port":80}`, http.StatusConflict).has(`\"web\" has 3000`)
		h.call("PUT"+all+"/db", sleeper+`,"needs":["web"]}`, http.StatusBadRequest).has("db -> web -> db")
		h.call("DELETE"+all+"/db", "", http.StatusConflict)
		h.call("PUT"+all+"/bad", `{"cmd":["a"]}`, http.StatusBadRequest).has(`the field \"cmd\"`)
		for _, body := range []string{"", "[]", sleeper + `,"needs":["none"]}`, sleeper + `,"http_port":-1}`} {
			h.call("PUT"+all+"/bad", body, http.StatusBadRequest)
		}
		for _, line := range []string{"PUT" + all + "/a%2Fb", "PUT" + all + "/bad?duration=5", "POST" + all + "/db/stop?timeout=2h", "GET" + all + "/db/logs?lines=-1"} {
			h.call(line, sleeper+"}", http.StatusBadRequest)
		}
		for _, body := range []string{`{"name":"db"}`, `{"signal":"HUP"}`, `{"name":"db","signal":"NOPE"}`} {
			h.call("POST"+all+"/signal", body, http.StatusBadRequest)
		}
		for _, line := range []string{"GET ", "GET /logs", "POST /start", "POST /stop", "POST /restart"} {
			method, action, _ := strings.Cut(line, " ")
			h.call(method+all+"/bad"+action, "", http.StatusNotFound).has(`no service \"bad\"`)
		}
		h.call("POST"+all+"/signal", `{"name":"bad","signal":"HUP"}`, http.StatusNotFound)
		h.call("GET /v1/sprites/none/services", "", http.StatusNotFound)
	})
}

func TestALongEventIsSplitBetweenCharacters(t *testing.T) {
	text := strings.Repeat("€", wire.MaxReply/3)
	var joined strings.Builder
	for _, line := range toServiceLines(wire.ServiceEvent{Type: wire.ServiceEventStdout, Data: text}) {
		if len(line.Data) > maxEventData {
			t.Fatalf("a piece has %d bytes", len(line.Data))
		}
		joined.WriteString(strings.ToValidUTF8(line.Data, "?"))
	}
	if joined.String() != text {
		t.Error("the pieces do not add up to the text")
	}
}
