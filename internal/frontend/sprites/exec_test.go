package sprites

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
)

func TestExec(t *testing.T) {
	h := newHarness(t)
	h.run("KeepaliveWithoutPongs", testKeepalive)
	h.run("SlowReaderThatPings", testSlowReader)
	h.run("ExitSequence", testExitSequence)
	h.run("TerminalExitSequence", testTerminalExit)
	h.run("Input", testInput)
	h.run("PingsAndSignalsPassBlockedInput", testBlockedInput)
	h.run("ThreeFormsOfAttach", testAttachForms)
	h.run("StrayEOFFrameSparesATerminal", testStrayEOF)
	h.run("RefusedBeforeTheUpgrade", testRefusals)
	h.run("DisconnectLimit", testDisconnectLimit)
	h.run("Kill", testKill)
	h.run("LostCommandIsNoSuccess", testLost)
	h.run("OversizedMessage", testOversizedMessage)
	h.run("OnlyInputWakes", testOnlyInputWakes)
	h.run("OverHTTP", testHTTPExec)
	h.run("OverHTTPFrameSizes", testHTTPFrames)
}

func (p *peer) wantRest(code websocket.StatusCode, want ...string) {
	p.Helper()
	if got, gotCode := p.rest(); !slices.Equal(got, want) || gotCode != code {
		p.Errorf("got %q and close code %d, want %q and %d", got, gotCode, want, code)
	}
}

func testKeepalive(h harness) {
	p := h.dial(shell("box", "read line") + "&stdin=true")
	p.until(`{"type":"keepalive"}`)
	p.binary("\x00\n")
	p.wantRest(1000, "\x03\x00", `{"type":"exit","exit_code":0,"code":0}`)
}

// The Go SDK pings from a goroutine of its own while its reader is held up.
func testSlowReader(h harness) {
	const size = 32 << 20
	p := h.dial(shell("box", "head -c 33554432 /dev/zero"))
	for range 2 { // together, longer than the WebSocket library waits to send a pong
		ctx, cancel := context.WithTimeout(h.Context(), 4*time.Second)
		_ = p.conn.Ping(ctx) // nobody reads, so no pong can be seen
		cancel()
	}
	received := 0
	for message := ""; message != "\x03\x00"; {
		if message = p.next(); message[0] == frameStdout {
			received += len(message) - 1
		}
	}
	if received != size {
		h.Errorf("got %d bytes, want %d", received, size)
	}
}

// The JavaScript SDK asks for stdin and never ends it.
func testExitSequence(h harness) {
	p := h.dial(shell("box", "printf out; read line; printf err >&2; exit 42") + "&stdin=true&cc=true")
	p.until("\x01out")
	p.binary("\x00\n")
	p.wantRest(1000, "\x02err", "\x03\x2a", `{"type":"exit","exit_code":42,"code":42}`)

	p = h.dial("/v1/sprites/box/exec?cmd=sleep&cmd=600&timeout=10ms")
	if messages, _ := p.rest(); !strings.Contains(strings.Join(messages, ""), `"timed_out":true`) {
		h.Errorf("a timeout gave %q", messages)
	}
}

func testTerminalExit(h harness) {
	h.dial(shell("box", "printf ok")+"&tty=true").wantRest(1000, "ok", `{"type":"exit","exit_code":0,"code":0}`)
	h.dial(shell("box", "exit 3")+"&tty=true").wantRest(4003, `{"type":"exit","exit_code":3,"code":3}`)
}

func testInput(h harness) {
	p := h.dial(shell("box", "wc -c") + "&stdin=true")
	p.binary("")
	p.text("not JSON")
	p.text(`{"type":"unheard-of"}`)
	p.binary("\x00" + strings.Repeat("x", 3*maxBacklog/2)) // the Python SDK sends all input as one message
	p.binary("\x04")
	p.until("\x0112582912\n")

	p = h.dial(shell("box", "stty size; read line; stty size") + "&tty=true&rows=30&cols=100")
	p.until("30 100")
	p.text(`{"type":"resize","rows":50,"cols":132}`)
	p.binary("\n")
	p.until("50 132")
}

func testBlockedInput(h harness) {
	p := h.dial("/v1/sprites/box/exec?cmd=sleep&cmd=600&stdin=true")
	p.binary("\x00" + strings.Repeat("x", maxBacklog/2))
	go func() {
		if p.conn.Ping(h.Context()) == nil {
			_ = p.conn.Write(h.Context(), websocket.MessageText, []byte(`{"type":"signal","signal":"TERM"}`)) // the exit below shows that it went
		}
	}()
	p.wantRest(1000, "\x03\x8f", `{"type":"exit","exit_code":143,"code":143}`)
}

func (h harness) detached(script string) string {
	h.Helper()
	return decode[session](h.T, h.call("POST "+shell("box", script)+"&detach=true", "", http.StatusCreated).body).ID
}

func testAttachForms(h harness) {
	id := h.detached("printf earlier; sleep 600")
	for _, form := range []string{"/exec/" + id, "/exec?id=" + id, "/exec?cmd=&path=&session_id=" + id} {
		p := h.dial(box + form)
		if p.info.SessionID != id || p.info.TTY || p.info.IsOwner {
			h.Errorf("%s gave %+v", form, p.info)
		}
		p.until("\x01earlier")
	}
	if got := h.dial(box + "/exec/" + id + "?offset=3").next(); got != "\x01lier" {
		h.Errorf("offset 3 gave %q", got)
	}
	h.call("GET "+box+"/exec", "", http.StatusOK).has(`"id":"`+id+`"`, `"command":"sh -c printf earlier; sleep 600"`)
}

func testStrayEOF(h harness) {
	owner := h.dial(shell("box", "cat; echo ended") + "&tty=true")
	visitor := h.dial(box + "/exec/" + owner.info.SessionID + "?stdin=false")
	visitor.binary("\x04")
	if err := visitor.conn.Close(websocket.StatusNormalClosure, ""); err != nil {
		h.Fatal(err)
	}
	owner.binary("alive\n")
	if got := owner.until("alive\r\nalive\r\n"); strings.Contains(got, "ended") {
		h.Errorf("got %q", got)
	}
}

func testRefusals(h harness) {
	h.send(h.upgrade(box+"/exec/99999"), http.StatusNotFound).has("99999")
	h.send(h.upgrade(box+"/exec?cmd=true&dir=/nowhere"), http.StatusBadRequest).has("/nowhere")
	for _, query := range []string{"rows=-1", "cols=65536", "timeout=soon", "env=NOVALUE", "tty=maybe", "cmd=%zz", "detach=true"} {
		h.send(h.upgrade(box+"/exec?cmd=true&"+query), http.StatusBadRequest)
	}
	req := h.upgrade(shell("box", "touch refused"))
	req.Header.Del("Sec-WebSocket-Key")
	h.send(req, http.StatusBadRequest)
	h.call("GET "+box+"/exec?include_exited=true", "", http.StatusOK).lacks("touch refused")
}

func (h harness) running(id string) bool {
	return strings.Contains(h.call("GET "+box+"/exec", "", http.StatusOK).body, `"id":"`+id+`"`)
}

func testDisconnectLimit(h harness) {
	p := h.dial("/v1/sprites/box/exec?cmd=sleep&cmd=600&max_run_after_disconnect=0.1s")
	_ = p.conn.CloseNow()
	h.eventually("the command is killed", func() bool { return !h.running(p.info.SessionID) })
}

func testKill(h harness) {
	id := h.detached("exec sleep 600") // a child that a shell forks can miss the signal
	kill := "POST " + box + "/exec/" + id + "/kill"
	h.call(kill+"?signal=CONT&timeout=0s", "", http.StatusOK).has(`"type":"complete"`).lacks("exit_code")
	h.call(kill+"?signal=NONSENSE", "", http.StatusBadRequest)
	if !h.running(id) {
		h.Error("a timeout of 0 did more than signal")
	}
	h.call(kill, `{"signal":"SIGUSR1","timeout":60}`, http.StatusOK).has(`"type":"exited"`, `"exit_code":138`)
	h.call(kill, "", http.StatusGone)
	h.call("POST "+box+"/exec/99999/kill", "", http.StatusNotFound)

	p := h.dial(shell("box", "trap '' TERM; echo ready; sleep 600"))
	p.until("ready")
	h.call("POST "+box+"/exec/"+p.info.SessionID+"/kill?timeout=50ms", "", http.StatusOK).has(`"type":"killed"`, `"exit_code":137`)
}

func testLost(h harness) {
	h.create("doomed")
	const path = "/v1/sprites/doomed/exec?cmd=sleep&cmd=600"
	peers := []*peer{h.dial(path), h.dial(path + "&tty=true")}
	resp, err := http.DefaultTransport.RoundTrip(h.request("POST "+path, nil))
	if err != nil {
		h.Fatal(err)
	}
	defer resp.Body.Close()
	h.call("DELETE /v1/sprites/doomed", "", http.StatusNoContent)

	for _, p := range peers {
		// The Elixir SDK would take any close frame for status 0.
		if messages, code := p.rest(); code != -1 || len(messages) != 1 || !strings.Contains(messages[0], `"type":"error","status":410`) {
			h.Errorf("got %q and close code %d", messages, code)
		}
	}
	if body, err := io.ReadAll(resp.Body); err == nil || !strings.HasPrefix(string(body), "\x02roost: ") {
		h.Errorf("over HTTP, got %q and %v", body, err)
	}
}

func testOversizedMessage(h harness) {
	p := h.dial("/v1/sprites/box/exec?cmd=sleep&cmd=600")
	p.text(strings.Repeat(" ", maxTextMessage+1))
	if messages, code := p.rest(); code != -1 || len(messages) != 1 || !strings.Contains(messages[0], "too_large") {
		h.Errorf("got %q and close code %d", messages, code)
	}
}

func testOnlyInputWakes(h harness) {
	h.create("napper")
	p := h.dial("/v1/sprites/napper/exec?cmd=cat&stdin=true&attachment=mine")
	h.call("POST /v1/sprites/napper/pause", "", http.StatusOK)
	p.text(`{"type":"ack","offset":1000000}`)
	p.text(`{"type":"resize","rows":1,"cols":1}`)
	echoed := make(chan struct{})
	go func() {
		defer close(echoed)
		for message, err := "", error(nil); message != "\x01hello"; {
			if message, err = p.read(); err != nil {
				h.Error(err)
				return
			}
		}
	}()
	if err := p.conn.Ping(h.Context()); err != nil { // its pong shows that the rest was handled
		h.Error(err)
	}
	h.call("GET /v1/sprites/napper", "", http.StatusOK).has(`"state":"paused"`)
	p.binary("\x00hello")
	<-echoed
}

func testHTTPExec(h harness) {
	if got := h.call("POST "+shell("box", "tr a-z A-Z; exit 7")+"&stdin=true", "shout", http.StatusOK).body; got != "\x01SHOUT\x03\x07" {
		h.Errorf("got %q", got)
	}
	h.call("POST "+box+"/exec?cmd=no-such-program", "", http.StatusOK).has("no-such-program", "\x03\x7f")
	h.call("POST "+box+"/exec?cmd=true&tty=true", "", http.StatusBadRequest)

	req := h.request("POST "+shell("box", "printf out; printf err >&2; exit 1"), nil)
	req.Header.Set("Accept", ndjson)
	h.send(req, http.StatusOK).has(`{"type":"stdout","data":"b3V0"}`, `{"type":"stderr","data":"ZXJy"}`, `"exit_code":1`)

	// The command ends while the body is still open.
	body, writer := io.Pipe()
	defer writer.Close()
	h.send(h.request("POST "+box+"/exec?cmd=true&stdin=true", body), http.StatusOK).has("\x03\x00")
}

// The JavaScript SDK takes each chunk of the body for one frame.
func testHTTPFrames(h harness) {
	conn := h.raw("POST "+shell("box", "seq 20000"), 0, "")
	r := textproto.NewReader(bufio.NewReader(conn))
	if _, err := r.ReadLine(); err != nil {
		h.Fatal(err)
	}
	if _, err := r.ReadMIMEHeader(); err != nil {
		h.Fatal(err)
	}
	var output []byte
	for {
		var size int
		if _, err := fmt.Fscanf(r.R, "%x\r\n", &size); err != nil || size == 0 || size > httpFrameSize {
			h.Fatalf("a chunk of %d bytes: %v", size, err)
		}
		chunk := make([]byte, size+len("\r\n"))
		if _, err := io.ReadFull(r.R, chunk); err != nil {
			h.Fatal(err)
		}
		if chunk[0] != frameStdout {
			if string(chunk) != "\x03\x00\r\n" || len(output) != 108894 || !strings.HasSuffix(string(output), "\n20000\n") {
				h.Errorf("after %d bytes came %q", len(output), chunk)
			}
			return
		}
		output = append(output, chunk[1:size]...)
	}
}
