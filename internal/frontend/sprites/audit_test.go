package sprites

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/journal"
)

func TestOperationsAreOfRoutesAndInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/audit.md")
	if err != nil {
		t.Fatal(err)
	}
	var a api
	unused := maps.Clone(operations)
	for via, routes := range map[string][]route{journal.ViaAPI: a.privateRoutes(), journal.ViaSocket: a.socketRoutes()} {
		for _, rt := range routes {
			key, _ := operationKey(rt, via)
			delete(unused, key)
			op, listed := operations[key]
			if !listed || rt.method == http.MethodGet && rt.action != auth.Exec && !op.changes {
				continue
			}
			noun, verb, _ := strings.Cut(op.name, ".")
			_, row, _ := strings.Cut(string(manual), "\n| `"+noun+".` |")
			if row, _, _ = strings.Cut(row, "\n"); !strings.Contains(row, "`"+verb+"`") {
				t.Errorf("%s is missing from docs/audit.md", op.name)
			}
		}
	}
	for key := range unused {
		t.Errorf("there is no route %s", key)
	}
}

func TestRouteWithoutARowGetsANameAndKeepsNoParameter(t *testing.T) {
	rt := route{method: http.MethodPut, path: one + "/widgets/{widget}/paint"}
	r := httptest.NewRequest(rt.method, "/?key=secret", nil)
	r.SetPathValue("name", "web")
	r.SetPathValue("widget", "w1")
	op, e := operationOf(rt, journal.ViaAPI), journal.Entry{Detail: journal.Detail{}}
	if op.describe(&e, request{Request: r}, true); op.name != "widgets.paint.put" || e.Machine != "web" || e.Target != "w1" || len(e.Detail) != 0 {
		t.Errorf("got %s and %+v", op.name, e)
	}
}

func TestCommandIsAuditedByItsProgram(t *testing.T) {
	op := operations["POST ~/exec"]
	for query, want := range map[string][2]string{
		"cmd=curl&cmd=-u&cmd=secret&env=A=b": {"curl", `["-u","secret"]`},
		"path=/bin/sh&cmd=ls":                {"/bin/sh", "[]"},
		"cmd=KEY%3Dsecret+make":              {"KEY=…", "[]"},
		"cmd=mysql+-psecret":                 {"mysql …", "[]"},
	} {
		for arguments, wantArguments := range map[bool]string{false: "", true: want[1]} {
			e := journal.Entry{Detail: journal.Detail{}}
			op.describe(&e, request{Request: httptest.NewRequest(http.MethodPost, "/?"+query, nil)}, arguments)
			if e.Target != want[0] || e.Detail["arguments"] != wantArguments || len(e.Detail) > 1 {
				t.Errorf("%s gave %+v", query, e)
			}
		}
	}
}

func TestBodyIsAuditedAsItWasUnderstood(t *testing.T) {
	var body struct {
		Name      string `json:"name"`
		Reference string `json:"reference"`
		Password  string `json:"password"`
	}
	n := &notes{operation: operations["POST /v1/images/pull"]}
	r := httptest.NewRequestWithContext(withNotesOf(t.Context(), n), http.MethodPost, "/",
		strings.NewReader(`{"name":"decoy","NAME":"real","password":"x","reference":"me:se/cret@example.com/app@sha256:0"}`))
	if err := readJSON(request{Request: r}, &body); err != nil || n.target != "real" ||
		!maps.Equal(n.detail, journal.Detail{"reference": "example.com/app@sha256:0"}) {
		t.Errorf("got %q and %v, %v", n.target, n.detail, err)
	}
}

func TestObservedWriterCanDoAllThatItsWriterCan(t *testing.T) {
	for want, handle := range map[string]func(http.ResponseWriter) error{
		"200 copied": func(w http.ResponseWriter) error {
			_, err := w.(io.ReaderFrom).ReadFrom(strings.NewReader("copied"))
			return err
		},
		"200 stream ": func(w http.ResponseWriter) error {
			w.(http.Flusher).Flush()
			return http.NewResponseController(w).SetWriteDeadline(time.Time{})
		},
		"204 ": func(w http.ResponseWriter) error {
			w.WriteHeader(http.StatusContinue)
			w.WriteHeader(http.StatusNoContent)
			return http.NewResponseController(w).EnableFullDuplex()
		},
		"101 stream raw": func(w http.ResponseWriter) error {
			conn, _, err := w.(http.Hijacker).Hijack()
			if err == nil {
				defer conn.Close()
				_, err = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\nraw")
			}
			return err
		},
	} {
		told := make(chan string, 1)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			var heard string
			defer func() { told <- heard }()
			if err := handle(&observedWriter{
				ResponseWriter: w, answered: func(status int) { heard += jsonText(status) + " " }, streaming: func() { heard += "stream " },
			}); err != nil {
				t.Errorf("%s: %v", want, err)
			}
		}))
		resp, err := server.Client().Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		if got := <-told + string(body); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		server.Close()
	}
}
