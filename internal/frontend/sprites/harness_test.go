package sprites

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/roostvm/roost/internal/roosttest"
)

// patience is how long a test waits for something that should happen.
const patience = 90 * time.Second

// harness speaks to a real server without the client package, as an SDK would,
// and checks every answer against docs/openapi.yaml.
type harness struct {
	*testing.T
	server *roosttest.Server
	router routers.Router
}

// newHarness starts a server with one machine, named box.
func newHarness(t *testing.T) harness {
	t.Helper()
	spec := loadSpec(t)
	spec.Servers = nil
	router, err := legacy.NewRouter(spec)
	if err != nil {
		t.Fatal(err)
	}
	h := harness{T: t, server: roosttest.Start(t, roosttest.Options{}), router: router}
	h.create("box")
	return h
}

func (h harness) run(name string, test func(h harness)) {
	h.Run(name, func(t *testing.T) {
		t.Parallel()
		test(harness{T: t, server: h.server, router: h.router})
	})
}

func (h harness) create(name string) {
	h.Helper()
	h.call("POST /v1/sprites", `{"name":"`+name+`"}`, http.StatusCreated)
}

// request makes one of a line such as "GET /healthz".
func (h harness) request(line string, body io.Reader) *http.Request {
	h.Helper()
	method, path, _ := strings.Cut(line, " ")
	req, err := http.NewRequestWithContext(h.Context(), method, h.server.URL+path, body)
	if err != nil {
		h.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer "+h.server.Token)
	return req
}

type answer struct {
	t      *testing.T
	header http.Header
	body   string
}

func (h harness) call(line, body string, status int) answer {
	h.Helper()
	return h.send(h.request(line, strings.NewReader(body)), status)
}

func (h harness) send(req *http.Request, status int) answer {
	h.Helper()
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		h.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != status {
		h.Fatalf("%s %s: got %s, %.300q, %v; want %d", req.Method, req.URL.RequestURI(), resp.Status, body, err, status)
	}
	h.conform(req, resp, body)
	return answer{h.T, resp.Header, string(body)}
}

func (h harness) conform(req *http.Request, resp *http.Response, body []byte) {
	h.Helper()
	route, _, err := h.router.FindRoute(req)
	if err != nil || resp.StatusCode == http.StatusNoContent {
		return // the tests of unknown routes check their own answers
	}
	kind := resp.Header.Get("Content-Type")
	if kind == "application/json" {
		input := &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: req, Route: route},
			Status:                 resp.StatusCode,
			Header:                 resp.Header,
		}
		if err := openapi3filter.ValidateResponse(h.Context(), input.SetBodyBytes(body)); err != nil {
			h.Errorf("%s %s: %v", req.Method, req.URL.Path, err)
		}
		return
	}
	described := route.Operation.Responses.Status(resp.StatusCode)
	if described == nil || described.Value.Content.Get(kind) == nil {
		h.Fatalf("%s %s: a %d of type %q is not described", req.Method, req.URL.Path, resp.StatusCode, kind)
	}
	if kind != ndjson {
		return
	}
	for line := range bytes.Lines(body) {
		if err := described.Value.Content.Get(kind).Schema.Value.VisitJSON(decode[any](h.T, string(line))); err != nil {
			h.Errorf("%s %s: %v", req.Method, req.URL.Path, err)
		}
	}
}

// has checks for pieces of the answer as they are on the wire.
func (a answer) has(pieces ...string) answer {
	a.t.Helper()
	for _, piece := range pieces {
		if !strings.Contains(a.body, piece) {
			a.t.Errorf("%q is missing from %.600s", piece, a.body)
		}
	}
	return a
}

func (a answer) lacks(piece string) answer {
	a.t.Helper()
	if strings.Contains(a.body, piece) {
		a.t.Errorf("%q is in %.600s", piece, a.body)
	}
	return a
}

func decode[T any](t *testing.T, text string) T {
	t.Helper()
	var v T
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %.300q", err, text)
	}
	return v
}

func (h harness) eventually(what string, happened func() bool) {
	h.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.Fatalf("gave up waiting until %s", what)
		}
	}
}

// shell is the path and query that run a script in a machine.
func shell(machine, script string) string {
	return "/v1/sprites/" + machine + "/exec?" + url.Values{"cmd": {"sh", "-c", script}}.Encode()
}

// peer is the client's end of an exec socket.
type peer struct {
	harness
	conn *websocket.Conn
	info sessionInfoMessage
}

// dial connects as the Go SDK does, which never answers a ping.
func (h harness) dial(path string) *peer {
	h.Helper()
	conn, resp, err := websocket.Dial(h.Context(), h.server.URL+path, &websocket.DialOptions{ //nolint:bodyclose // Dial owns the body
		HTTPHeader:     http.Header{"Authorization": {"Bearer " + h.server.Token}},
		OnPingReceived: func(context.Context, []byte) bool { return false },
	})
	if err != nil {
		h.Fatal(err)
	}
	h.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	if resp.Header.Get("X-Sprite-Capabilities") != "signal" || resp.Header.Get("Sprite-Version") == "" {
		h.Errorf("the handshake has the headers %v", resp.Header)
	}
	p := &peer{harness: h, conn: conn}
	if p.info = decode[sessionInfoMessage](h.T, p.next()); p.info.Type != "session_info" {
		h.Fatalf("the first message is a %s", p.info.Type)
	}
	return p
}

func (p *peer) read() (string, error) {
	ctx, cancel := context.WithTimeout(p.Context(), patience)
	defer cancel()
	_, data, err := p.conn.Read(ctx)
	return string(data), err
}

func (p *peer) next() string {
	p.Helper()
	message, err := p.read()
	if err != nil {
		p.Fatal(err)
	}
	return message
}

// until reads until the messages so far hold text, and returns them joined.
func (p *peer) until(text string) string {
	p.Helper()
	var all string
	for !strings.Contains(all, text) {
		all += p.next()
	}
	return all
}

// rest returns the remaining messages but keepalives, and the close code or -1.
func (p *peer) rest() (messages []string, code websocket.StatusCode) {
	p.Helper()
	for {
		message, err := p.read()
		if errors.Is(err, context.DeadlineExceeded) {
			p.Fatalf("the socket stayed open after %q", messages)
		} else if err != nil {
			return messages, websocket.CloseStatus(err)
		}
		if message != `{"type":"keepalive"}` {
			messages = append(messages, message)
		}
	}
}

func (p *peer) write(kind websocket.MessageType, message string) {
	p.Helper()
	if err := p.conn.Write(p.Context(), kind, []byte(message)); err != nil {
		p.Fatal(err)
	}
}

func (p *peer) binary(message string) { p.write(websocket.MessageBinary, message) }
func (p *peer) text(message string)   { p.write(websocket.MessageText, message) }
