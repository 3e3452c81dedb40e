package traffic_test

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/frontend/e2b/envd/processpb"
	"github.com/roostvm/roost/internal/roosttest"
)

// rig is a real server, spoken to without an SDK.
type rig struct {
	*roosttest.Server
	http *http.Client
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	g := &rig{Server: roosttest.Start(t, roosttest.Options{}), http: &http.Client{Transport: &http.Transport{}}}
	t.Cleanup(g.http.CloseIdleConnections)
	return g
}

// reply is a whole answer.
type reply struct {
	status int
	header http.Header
	body   string
}

// ask sends a request, given as "METHOD /path". The header Host sets its host.
func (g *rig) ask(t *testing.T, route string, header map[string]string, body string) reply {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, g.URL+path, strings.NewReader(body))
	noError(t, err)
	req.Header.Set("Content-Type", "application/json")
	for name, value := range header {
		req.Header.Set(name, value)
	}
	req.Host = header["Host"]
	res, err := g.http.Do(req)
	noError(t, err)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	noError(t, err)
	return reply{res.StatusCode, res.Header, string(text)}
}

func (g *rig) newKey(t *testing.T, org string, options client.TokenOptions) client.Token {
	t.Helper()
	c, err := client.New(g.URL, g.Token, client.WithOrg(org))
	noError(t, err)
	defer c.CloseIdleConnections()
	token, err := c.CreateToken(t.Context(), "key", options)
	noError(t, err)
	return token
}

// entrance is a way in to a sandbox.
type entrance struct {
	ID      string `json:"sandboxID"`
	Envd    string `json:"envdAccessToken"`
	Traffic string `json:"trafficAccessToken"`
	Domain  string `json:"domain"`
	State   string `json:"state"`
}

// control calls the control plane, which must agree.
func (g *rig) control(t *testing.T, key, route, body string) (e entrance) {
	t.Helper()
	r := g.ask(t, route, map[string]string{"X-API-Key": key}, body)
	if r.status >= http.StatusMultipleChoices {
		t.Fatalf("%s: %d %s", route, r.status, r.body)
	} else if r.body != "" {
		noError(t, json.Unmarshal([]byte(r.body), &e))
	}
	return e
}

// newSandbox takes more fields, each after a comma.
func (g *rig) newSandbox(t *testing.T, key, more string) entrance {
	t.Helper()
	return g.control(t, key, "POST /v2/sandboxes", `{"templateID":"base","timeout":3000`+more+`}`)
}

// headers are the SDK's for envd, with further names and values laid over them.
func (e entrance) headers(more ...string) map[string]string {
	h := map[string]string{"E2b-Sandbox-Id": e.ID, "E2b-Sandbox-Port": "49983", "X-Access-Token": e.Envd}
	for i := 0; i < len(more); i += 2 {
		h[more[i]] = more[i+1]
	}
	maps.DeleteFunc(h, func(_, value string) bool { return value == "" })
	return h
}

// withHeaders is an HTTP client for Connect.
type withHeaders struct {
	client  *http.Client
	headers map[string]string
}

func (c withHeaders) Do(req *http.Request) (*http.Response, error) {
	for name, value := range c.headers {
		req.Header.Set(name, value)
	}
	return c.client.Do(req)
}

func (g *rig) processes(headers map[string]string) processpb.ProcessClient {
	return processpb.NewProcessClient(withHeaders{g.http, headers}, g.URL, connect.WithProtoJSON())
}

func script(text string) *processpb.StartRequest {
	return &processpb.StartRequest{Process: &processpb.Config{Cmd: "/bin/sh", Args: []string{"-c", text}}}
}

type startStream = connect.ServerStreamForClient[processpb.StartResponse]

// started reads a stream's first event, and returns the process that it names.
func started(t *testing.T, c processpb.ProcessClient, req *processpb.StartRequest) (*startStream, *processpb.Selector) {
	t.Helper()
	stream, err := c.Start(t.Context(), req)
	noError(t, err)
	t.Cleanup(func() { stream.Close() })
	if !stream.Receive() || stream.Msg().GetEvent().GetStart() == nil {
		t.Fatalf("the stream begins with %v, %v", stream.Msg(), stream.Err())
	}
	return stream, &processpb.Selector{By: &processpb.Selector_Pid{Pid: stream.Msg().GetEvent().GetStart().GetPid()}}
}

// drained reads a stream to its end.
func drained(stream *startStream) (stdout string, end *processpb.Event_End, _ error) {
	var out strings.Builder
	for stream.Receive() {
		out.Write(stream.Msg().GetEvent().GetData().GetStdout())
		end = stream.Msg().GetEvent().GetEnd()
	}
	return out.String(), end, stream.Err()
}

func until(t *testing.T, what string, happened func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	for !happened() {
		if time.Sleep(20 * time.Millisecond); ctx.Err() != nil {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func hasCode(t *testing.T, err error, code connect.Code) {
	t.Helper()
	if err == nil || connect.CodeOf(err) != code {
		t.Errorf("got %v, want %v", err, code)
	}
}

func errorOf[T any](_ T, err error) error { return err }
