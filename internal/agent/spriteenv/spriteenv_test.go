package spriteenv

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

type outcome struct {
	request, stdout, stderr string
	status                  int
}

// run gives a command line to sprite-env, with answer behind its socket.
func run(t *testing.T, line string, answer http.HandlerFunc) outcome {
	t.Helper()
	socket, requests := filepath.Join(t.TempDir(), "s"), make(chan string, 1)
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Method, r.RequestURI, body))
		answer(w, r)
	})}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	var stdout, stderr strings.Builder
	o := outcome{status: Main(Env{socket, &stdout, &stderr}, strings.Fields(line))}
	if o.stdout, o.stderr = stdout.String(), stderr.String(); len(requests) > 0 {
		o.request = <-requests
	}
	return o
}

func answering(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/"+contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestRequests(t *testing.T) {
	t.Chdir("/usr")
	t.Setenv("HOME", "/home/me")
	for line, want := range map[string]string{
		"info": "GET /info",
		"services create web --cmd python3 --args -m,http.server --arg a,b --env A=1,B=x,y=,C=p,q --dir /d --needs db,cache --http-port 80 --duration 2s": `PUT /v1/services/web?duration=2s ` +
			`{"cmd":"python3","args":["-m","http.server","a,b"],"env":{"A":"1","B":"x","C":"p,q","y":""},"dir":"/d","needs":["db","cache"],"http_port":80}`,
		"services create --no-stream --cmd=x web":      `PUT /v1/services/web?duration=0s {"cmd":"x"}`,
		"services create w --cmd ./run --dir .":        `PUT /v1/services/w {"cmd":"./run","dir":"/usr"}`,
		"services create w --cmd x --dir=~/app":        `PUT /v1/services/w {"cmd":"x","dir":"/home/me/app"}`,
		"services create w --cmd bin/run":              `PUT /v1/services/w {"cmd":"/usr/bin/run"}`,
		"services list":                                "GET /v1/services",
		"services get ../a?b":                          "GET /v1/services/%2E%2E%2Fa%3Fb",
		"services start web":                           "POST /v1/services/web/start",
		"services restart web --duration 1s":           "POST /v1/services/web/restart?duration=1s",
		"services stop web --timeout 3s":               "POST /v1/services/web/stop?timeout=3s",
		"services logs web --lines 5 --duration 1m":    "GET /v1/services/web/logs?lines=5&duration=1m",
		"services signal web HUP":                      `POST /v1/services/signal {"name":"web","signal":"HUP"}`,
		"service delete web":                           "DELETE /v1/services/web",
		"connectors list":                              "GET /v1/gateway/list",
		"connector get github":                         "GET /v1/connectors/github",
		"connectors find open ai":                      "GET /v1/gateway/find?query=open%20ai",
		"tasks set build":                              `PUT /v1/tasks/build {"expire":"5m"}`,
		"checkpoint create --comment x":                `POST /v1/checkpoint {"comment":"x","memory":false}`,
		"checkpoints list --history v1 --include-auto": "GET /v1/checkpoints?history=v1&includeAuto=true",
		"checkpoints restore v1":                       "POST /v1/checkpoints/v1/restore",
		"fork a --disk-only b":                         `POST /v1/fork {"names":["a","b"],"disk_only":true}`,
	} {
		if got := run(t, line, answering(200, "json", "{}\n")); got != (outcome{request: want, stdout: "{}\n"}) {
			t.Errorf("%s: got %+v, want the request %s", line, got, want)
		}
	}
}

func TestUsage(t *testing.T) {
	for line, want := range map[string]outcome{
		"--help":                            {stdout: "checkpoints restore ID"},
		"services --help":                   {stdout: "services signal NAME SIGNAL"},
		"help services create":              {stdout: "--http-port port"},
		"curl --help":                       {stdout: "curl PATH"},
		"":                                  {stderr: "a command is missing", status: 2},
		"tasks":                             {stderr: "tasks set NAME", status: 2},
		"volumes list":                      {stderr: `no command "volumes"`, status: 2},
		"services run x":                    {stderr: "sprite-env services --help", status: 2},
		"services create web":               {stderr: "--cmd is missing", status: 2},
		"services create w --cmd x --env y": {stderr: "KEY=VALUE", status: 2},
		"services signal web":               {stderr: "SIGNAL is missing", status: 2},
		"services get a b":                  {stderr: `unexpected argument "b"`, status: 2},
		"fork":                              {stderr: "NAME is missing", status: 2},
		"fork a --force":                    {stderr: "force", status: 2},
	} {
		got := run(t, line, http.NotFound)
		if got.request != "" || got.status != want.status || !strings.Contains(got.stdout, want.stdout) || !strings.Contains(got.stderr, want.stderr) {
			t.Errorf("%q: got %+v, want %+v", line, got, want)
		}
	}
}

func TestAnswersDecideTheStatus(t *testing.T) {
	const started, exited, complete = `{"type":"started"}` + "\n", `{"type":"exit","exit_code":3}` + "\n", `{"type":"complete"}` + "\n"
	for _, c := range []struct {
		line    string
		answer  http.HandlerFunc
		failure string
	}{
		{"services start a", answering(200, "x-ndjson", started+complete), ""},
		{"services start a", answering(200, "x-ndjson", started), "cut short"},
		{"services start a", answering(200, "x-ndjson", started+exited+complete), "status 3"},
		{"services start a", answering(200, "x-ndjson", `{"type":"error","data":"no such program"}`+"\n"+complete), "no such program"},
		{"services logs a", answering(200, "x-ndjson", exited+complete), ""},
		{"services delete a", answering(204, "json", ""), ""},
		{"info", answering(200, "json", `{"sprite_na`), "cut short"},
		{"info", answering(429, "json", `{"error":"code","message":"too many"}`), "sprite-env: too many\n"},
		{"info", answering(431, "text", "plain"), "status 431"},
		{"info", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "cut short"},
	} {
		if got := run(t, c.line, c.answer); got.status != min(len(c.failure), 1) || !strings.Contains(got.stderr, c.failure) {
			t.Errorf("%s: got %+v, want the failure %q", c.line, got, c.failure)
		}
	}
}

func TestCurlFindsThePathAmongItsOptions(t *testing.T) {
	for args, want := range map[string]string{
		"-o /dev/null /v1/tasks":         "-o /dev/null http://sprite/v1/tasks",
		"/v1/tasks -o /dev/null":         "http://sprite/v1/tasks -o /dev/null",
		"http://sprite/info -o /tmp/out": "http://sprite/info -o /tmp/out",
		"-o /tmp/out /policy/network":    "-o /tmp/out http://sprite/policy/network",
	} {
		if _, got, _ := strings.Cut(strings.Join(curlCommand("SOCKET", strings.Fields(args)), " "), "SOCKET "); got != want {
			t.Errorf("%s: got %s, want %s", args, got, want)
		}
	}
}
