package mcpbridge

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// pipes is a client's end of a bridge.
type pipes struct {
	t   *testing.T
	in  io.Writer
	out *bufio.Scanner
}

func start(t *testing.T, find func() string) pipes {
	b := &Bridge{
		Find:    func() (Server, error) { return Server{URL: find(), Token: "secret", Org: "acme"}, nil },
		Explain: error.Error, Patience: time.Hour, Log: io.Discard,
	}
	input, in := io.Pipe()
	out, output := io.Pipe()
	go func() { output.CloseWithError(b.Run(t.Context(), input, output)) }()
	p := pipes{t, in, bufio.NewScanner(out)}
	t.Cleanup(func() {
		for in.Close(); p.out.Scan(); {
			t.Errorf("an answer to nothing: %s", p.out.Text())
		}
	})
	return p
}

func (p pipes) send(line string) { fmt.Fprint(p.in, line+"\r\n") }

func (p pipes) want(line, part string) {
	p.t.Helper()
	if p.send(line); !p.out.Scan() || !strings.Contains(p.out.Text(), part) {
		p.t.Errorf("the answer to %s is %s, want one with %s", line, p.out.Text(), part)
	}
}

func serve(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func TestEveryRequestGetsOneAnswer(t *testing.T) {
	waiting, hungUp := make(chan struct{}), make(chan struct{})
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		stream := func(text string) {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, text)
		}
		switch r.Header.Get("Mcp-Method") {
		case "initialize":
			stream(": alive\n\nevent: message\ndata: {\"jsonrpc\":\"2.0\",\"id\":1,\ndata: \"result\":{\"protocolVersion\":\"settled\"}}\n\n")
		case "tools/call":
			h := r.Header.Get
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":2,"result":"%s, %s, %s, %s"}`, h("Authorization"), h("Roost-Org"), h("Mcp-Protocol-Version"), h("Mcp-Name"))
		case "cut":
			stream(`data: {"jsonrpc":`)
		case "refused":
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"message":"the token has expired"}`)
		case "page":
			fmt.Fprint(w, "<html>")
		case "slow":
			close(waiting)
			<-r.Context().Done()
			close(hungUp)
		default:
			w.WriteHeader(http.StatusAccepted)
		}
	})
	p := start(t, func() string { return url })
	p.want("\uFEFF"+`{"id":1,"method":"initialize"}`, `{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"settled"}}`)
	p.send(`{"method":"notifications/initialized"}`)
	p.send("")
	p.send(`{"id":"s","method":"slow"}`)
	p.want(`{"id":2,"method":"tools/call","params":{"name":"exec"}}`, "Bearer secret, acme, settled, exec")
	p.want(`{"id":2,"method":"tools/call","params":{"name":"a\nb"}}`, `settled, "`)
	p.want(`{"id":3,"method":"cut"}`, `"id":3,"error":{"code":-32603,"message":"roost: the connection to the server broke`)
	p.want(`{"id":4,"method":"refused"}`, `"id":4,"error":{"code":-32603,"message":"roost: the token has expired"}`)
	p.want(`{"id":5,"method":"page"}`, "200 OK, which is not MCP")
	p.want(`{"id":`, `"id":null,"error":{"code":-32700`)
	<-waiting
	p.send(`{"method":"notifications/cancelled","params":{"requestId":"s"}}`)
	<-hungUp
}

func TestOnlyAServerThatHasAnsweredIsWaitedFor(t *testing.T) {
	const away = "http://127.0.0.1:0"
	var calls, absences atomic.Int32
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"result":%d}`, calls.Add(1))
	})
	p := start(t, func() string {
		if absences.Add(-1) >= 0 {
			return away
		}
		return url
	})
	const ping = `{"id":1,"method":"ping"}`
	absences.Store(1)
	p.want(ping, "cannot reach the server at "+away)
	p.want(ping, `"result":1`)
	absences.Store(1)
	p.want(ping, `"result":2`)
}
