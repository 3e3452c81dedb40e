package sprites

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/roostvm/roost/internal/wire"
)

func TestPorts(t *testing.T) {
	h := newHarness(t)
	h.run("Watch", testPortWatch)
	h.run("EventsOnAnExecSocket", testExecPortEvents)
	h.run("NoEventsForANamedClient", testNamedClientPortEvents)
	h.run("Proxy", testProxy)
	h.run("ProxyRefusals", testProxyRefusals)
	h.run("Publish", testPublishRoutes)
}

// portScript is Python that prints its pid once it listens on s, and then does the rest.
func portScript(port int, rest string) string {
	return fmt.Sprintf(`exec python3 -uc 'import os, socket, struct; s = socket.create_server(("", %d)); os.write(1, b"pid %%d\n" %% os.getpid())
%s'`, port, rest)
}

// portOf returns the fields of an event about the port of a portScript.
func portOf(port int, output string) string {
	_, pid, _ := strings.Cut(output, "pid ")
	pid, _, _ = strings.Cut(pid, "\n")
	return fmt.Sprintf(`"port":%d,"address":"0.0.0.0","pid":%s}`, port, pid)
}

// startListener runs a portScript whose socket carries no events.
func (h harness) startListener(machine string, port int, rest string) (server *peer, fields string) {
	server = h.dial(shell(machine, portScript(port, rest)) + "&stdin=true&ports=false")
	return server, portOf(port, server.until("\n"))
}

func (p *peer) wantNext(want string) {
	p.Helper()
	if got := p.next(); got != want {
		p.Fatalf("got %q, want %q", got, want)
	}
}

func testPortWatch(h harness) {
	h.create("watched")
	const path = "/v1/sprites/watched/ports"
	first := h.socketAt(path + "/watch")
	first.wantNext(`{"type":"port_list","ports":[]}`)

	server, fields := h.startListener("watched", 7100, "input()")
	second := h.socketAt(path + "/watch")
	second.wantNext(`{"type":"port_list","ports":[{"type":"port_opened",` + fields + `]}`)
	first.wantNext(`{"type":"port_opened",` + fields)
	h.call("GET "+path, "", http.StatusOK).has(`{"ports":[{` + fields + `]}`)
	_ = first.conn.CloseNow() // the other watch goes on
	server.binary("\x00\n")
	second.wantNext(`{"type":"port_closed",` + fields)

	h.call("POST /v1/sprites/watched/stop", "", http.StatusOK)
	second.wantRest(websocket.StatusGoingAway)
	h.call("GET "+path, "", http.StatusOK).has(`{"ports":[]}`)
	h.call("GET /v1/sprites/watched", "", http.StatusOK).has(`"state":"stopped"`)
	h.call("GET "+path+"/watch", "", http.StatusBadRequest)
}

func testExecPortEvents(h harness) {
	h.startListener("box", 7200, "input()") // another command's
	// The port belongs to a process that has left the command's session.
	p := h.dial(shell("box", "("+strings.Replace(portScript(7201, "input(); s.close(); input()"), "exec", "setsid -w", 1)+"); true") + "&stdin=true")
	seen := p.until(`{"type":"port",`)
	if !strings.Contains(seen, "\n") {
		seen += p.until("\n")
	}
	fields := portOf(7201, seen)
	if want := `{"type":"port_opened",` + fields; !strings.Contains(seen, want) || !strings.Contains(seen, `{"type":"port",`+fields) ||
		strings.Contains(seen, `"port":7200`) {
		h.Errorf("got %q, want only %s, in both of its forms", seen, want)
	}
	// A client that attaches learns of what is open already.
	h.dial("/v1/sprites/box/exec/" + p.info.SessionID).until(`{"type":"port_opened",` + fields)
	p.binary("\x00\n")
	p.until(`{"type":"port_closed",` + fields)
	p.binary("\x00\n")
	p.wantRest(1000, "\x03\x00", `{"type":"exit","exit_code":0,"code":0}`)
}

func testNamedClientPortEvents(h harness) {
	p := h.dial(shell("box", portScript(7300, "input()")) + "&attachment=quiet&stdin=true")
	h.dial("/v1/sprites/box/exec/" + p.info.SessionID + "?attachment=curious&ports=true").until(`"port":7300`)
	p.binary("\x00\n")
	if messages, _ := p.rest(); strings.Contains(strings.Join(messages, ""), `"port"`) {
		h.Errorf("got %q", messages)
	}
}

func testProxy(h harness) {
	server, _ := h.startListener("box", 7400, `
while True:
    c = s.accept()[0]; said = c.makefile("rb").readline(); os.write(1, said); c.sendall(said.upper())
    if said == b"reset\n": c.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    c.close()`)
	connect := func(request, answer string) *peer {
		p := h.socketAt("/v1/sprites/box/proxy")
		p.text(request)
		p.wantNext(answer)
		return p
	}
	const request, connected = `{"host":"localhost","port":7400}`, `{"status":"connected","target":"localhost:7400"}`

	p := connect(request, connected)
	p.binary("one ")
	p.binary("")
	p.text(`{"type":"eof"}`) // means nothing without half_close
	p.binary("line\n")
	p.wantRest(1000, "ONE LINE\n")

	p = connect(`{"port":7400,"half_close":true}`, `{"status":"connected","target":"localhost:7400","half_close":true}`)
	p.binary("unfinished")
	p.text(`{"type":"eof"}`)
	p.wantRest(1000, "UNFINISHED", `{"type":"eof"}`)

	// The JavaScript SDK closes the socket right behind its last data.
	p = connect(`{"host":"127.0.0.1","port":7400}`, `{"status":"connected","target":"127.0.0.1:7400"}`)
	p.binary("last words")
	_ = p.conn.Close(websocket.StatusNoStatusRcvd, "")
	server.until("last words")

	p = connect(request, connected)
	p.binary("reset\n")
	if _, code := p.rest(); code != websocket.StatusInternalError {
		h.Errorf("a reset closed the socket with %d", code)
	}
}

func testProxyRefusals(h harness) {
	for request, want := range map[string]string{
		`{"host":"localhost","port":7500}`: `"http_status":502,"error":"unreachable","message":"nothing listens on port 7500`,
		`{"host":"localhost"}`:             `"http_status":400`,
		`{"port":65536}`:                   "from 1 to 65535",
		`{"port":"80"}`:                    "must be JSON such as",
		`{"host":"a\nb","port":80}`:        "host must be",
		`GET / HTTP/1.1`:                   "must be JSON such as",
	} {
		p := h.socketAt("/v1/sprites/box/proxy")
		p.text(request)
		if got, code := p.rest(); len(got) != 1 || !strings.HasPrefix(got[0], `{"status":"error"`) || !strings.Contains(got[0], want) || code != 1011 {
			h.Errorf("%s: got %q and close code %d, want %s", request, got, code, want)
		}
	}
	h.call("GET /v1/sprites/box/proxy", "", http.StatusBadRequest)
}

func testPublishRoutes(h harness) {
	const path = "/v1/sprites/box/ports/published"
	h.call("GET "+path, "", http.StatusOK).has(`{"published":[]}`)
	made := h.call("POST "+path, `{"port":7600}`, http.StatusCreated).has(`"port":7600`, `"host_address":"127.0.0.1"`, `"listening":true`)
	hostPort := strconv.Itoa(int(decode[publishedPort](h.T, made.body).HostPort))
	h.call("GET "+path, "", http.StatusOK).has(strings.TrimSpace(made.body))

	h.create("rival")
	h.call("POST /v1/sprites/rival/ports/published", `{"port":1,"host_port":`+hostPort+`}`, http.StatusConflict).has("another machine")
	h.call("DELETE /v1/sprites/rival/ports/published/"+hostPort, "", http.StatusNotFound)
	_, own, _ := net.SplitHostPort(strings.TrimPrefix(h.server.URL, "http://"))
	h.call("POST "+path, `{"port":1,"host_port":`+own+`}`, http.StatusConflict).has("another program")
	for _, body := range []string{
		``, `{"port":0}`, `{"port":65536}`, `{"port":1,"host_port":-1}`, `{"port":1,"host_port":65536}`,
		`{"port":1,"host_address":"box"}`, `{"port":1,"host_address":"224.0.0.1"}`,
	} {
		h.call("POST "+path, body, http.StatusBadRequest)
	}
	h.call("POST /v1/sprites/nobody/ports/published", `{"port":1}`, http.StatusNotFound)
	h.call("DELETE "+path+"/http", "", http.StatusBadRequest)

	h.call("DELETE "+path+"/"+hostPort, "", http.StatusNoContent)
	h.call("GET "+path, "", http.StatusOK).has(`{"published":[]}`)
}

func TestPortChanges(t *testing.T) {
	before := []wire.Port{{Port: 1, Address: "::", PID: 5}, {Port: 2, Address: "::", PID: 6}}
	after := []wire.Port{{Port: 1, Address: "::", PID: 7}, {Port: 2, Address: "::1", PID: 6}}
	want := []portMessage{{portClosed, openPort{2, "::", 6}}, {portOpened, openPort{2, "::1", 6}}}
	if got := portChanges(before, after); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
