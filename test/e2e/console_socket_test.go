package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"

	"github.com/coder/websocket"
)

// pageSocket is the socket of a terminal or a log, as the console's script uses it.
type pageSocket struct {
	consoleUser
	conn *websocket.Conn
	// life bounds all reads together, since keepalives would renew a limit on each.
	life context.Context
	// output is all that has come, and greeting is a terminal's first message.
	output   strings.Builder
	greeting pageMessage
}

type pageMessage struct {
	Type, Reason, Message string
	Session               string `json:"session_id"`
	Started               string `json:"started_at"`
	Offset, Written       int
	InputOffset           int `json:"input_offset"`
	ExitCode              int `json:"exit_code"`
	Lines                 []struct{ Kind, Text string }
}

// socket connects to a path, with parameters as names and values in turn.
func (u consoleUser) socket(path string, pairs ...string) *pageSocket {
	u.t.Helper()
	options := &websocket.DialOptions{HTTPClient: u.net.HTTPClient(), Subprotocols: []string{"roost-console", "key." + u.key}}
	conn, _, err := websocket.Dial(u.ctx(), u.URL+consolePath(queried(path, pairs...)), options) //nolint:bodyclose // Dial owns the body
	must(u.t, err)
	conn.SetReadLimit(-1)
	u.t.Cleanup(func() { _ = conn.CloseNow() })
	return &pageSocket{consoleUser: u, conn: conn, life: u.ctx()}
}

func queried(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	return path + "?" + query.Encode()
}

// terminal starts a shell, unless the parameters name one.
func (u consoleUser) terminal(machine string, pairs ...string) *pageSocket {
	u.t.Helper()
	p := u.socket("machines/"+machine+"/terminal/socket", append([]string{"attachment", rand.Text(), "rouse", "wake"}, pairs...)...)
	p.greeting = p.next()
	return p
}

// same names the socket's shell, at the end of what it has read.
func (p *pageSocket) same(more ...string) []string {
	offset := strconv.Itoa(p.greeting.Offset + p.output.Len())
	return append([]string{"session", p.greeting.Session, "started", p.greeting.Started, "offset", offset}, more...)
}

func (p *pageSocket) next() (m pageMessage) {
	p.t.Helper()
	kind, data, err := p.conn.Read(p.life)
	if err != nil {
		p.t.Fatalf("%v, after %q", err, p.output.String()[max(0, p.output.Len()-500):])
	}
	if kind == websocket.MessageBinary {
		p.output.Write(data)
		return m
	}
	must(p.t, json.Unmarshal(data, &m))
	for _, line := range m.Lines {
		p.output.WriteString(line.Kind + ": " + line.Text + "\n")
	}
	return m
}

func (p *pageSocket) write(kind websocket.MessageType, text string) {
	p.t.Helper()
	must(p.t, p.conn.Write(p.ctx(), kind, []byte(text)))
}

func (p *pageSocket) enter(line string) {
	p.t.Helper()
	p.write(websocket.MessageBinary, line+"\r")
}

func (p *pageSocket) shows(text string) {
	p.t.Helper()
	for !strings.Contains(p.output.String(), text) {
		if m := p.next(); m.Type == "parting" {
			p.t.Fatalf("got %+v while waiting for %q, after %q", m, text, &p.output)
		}
	}
}

// parts waits until the server gives this reason for the end.
func (p *pageSocket) parts(reason string) {
	p.t.Helper()
	for m := p.greeting; m.Reason != reason; m = p.next() {
		if m.Type == "parting" {
			p.t.Logf("got %+v", m)
		}
	}
}

func (p *pageSocket) leave() {
	p.t.Helper()
	must(p.t, p.conn.Close(websocket.StatusNormalClosure, ""))
}
