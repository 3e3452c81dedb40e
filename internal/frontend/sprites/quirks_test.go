package sprites

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

// TestClientQuirks does what the Go, Python and Elixir SDKs and flyctl do, where
// the test of a route does not already.
func TestClientQuirks(t *testing.T) {
	h := newHarness(t)
	h.run("InputThatEndsAtOnce", testEarlyEOF)
	h.run("ProgramAndEnvironment", testProgramAndEnvironment)
	h.run("BareSignalNames", testBareSignals)
	h.run("AttachTellsTheTrueFraming", testAttachFraming)
	h.run("DropWithoutACloseHandshake", testRudeClose)
	h.run("MessagesFitPythonsLimit", testMessageSizes)
	h.run("RefusalsHaveABodyAndAVersion", testRefusalShape)
	h.run("FilesWithoutStatOrMkdir", testFileWorkarounds)
	h.run("CheckpointLines", testCheckpointLines)
	h.run("NoEmptyTimesOrNullLists", testEmptyValues)
	h.run("ProxyAnswersBeforeTheServerSpeaks", testProxyGreeting)
}

var exitedWell = []string{"\x03\x00", `{"type":"exit","exit_code":0,"code":0}`}

func testEarlyEOF(h harness) {
	// Go ends the input that it has declined, and Python the input that it has none of.
	for _, query := range []string{"&stdin=false", "&stdin=true"} {
		p := h.dial(box + "/exec?cmd=cat" + query)
		_ = p.conn.Write(h.Context(), websocket.MessageBinary, []byte{frameStdinEOF}) // the exit may have come first
		p.wantRest(1000, exitedWell...)
	}
	// Elixir says nothing of stdin, and sends nothing.
	h.dial(box+"/exec?cmd=cat").wantRest(1000, exitedWell...)
}

func testProgramAndEnvironment(h harness) {
	// flyctl sends a terminal's variables and no others.
	h.dial(shell("box", "echo $TERM $HOME $(command -v sudo)") + "&env=TERM%3Dvt100").until("\x01vt100 /home/sprite /usr/bin/sudo\n")
	h.dial(box + "/exec?path=sh&cmd=renamed&cmd=-c&cmd=echo+$0").until("\x01renamed\n")
	h.dial(box + "/exec?cmd=/etc/passwd").until("\x03\x7e")
	p := h.dial(box + "/exec?stdin=true")
	p.binary("\x00echo ${BASH:+is bash}\n")
	p.until("\x01is bash\n")
	// The hosted service refuses a URL over about 40 kB.
	h.dial(shell("box", "echo "+strings.Repeat("x", 99_999)+" | wc -c")).until("\x01100000\n")
}

func testBareSignals(h harness) {
	for name, number := range map[string]byte{"HUP": 1, "INT": 2, "QUIT": 3, "KILL": 9, "USR1": 10, "USR2": 12, "TERM": 15} {
		p := h.dial(box + "/exec?cmd=sleep&cmd=600")
		p.text(`{"type":"signal","signal":"` + name + `"}`)
		if got := p.next(); got != string([]byte{frameExit, 128 + number}) {
			h.Errorf("%s gave %q", name, got)
		}
	}
}

// Python frames by what session_info says, and Go reads its id as a string.
func testAttachFraming(h harness) {
	id := h.detached("printf plain; sleep 600")
	if p := h.dial(box + "/exec?tty=true&rows=10&cols=10&id=" + id); p.info.TTY || p.next() != "\x01plain" {
		h.Errorf("a command without a terminal gave %+v", p.info)
	}
	owner := h.dial(shell("box", "printf raw; sleep 600") + "&tty=true")
	owner.until("raw")
	if p := h.dial(box + "/exec/" + owner.info.SessionID); !p.info.TTY || p.next() != "raw" || p.info.Rows != 24 || p.info.Cols != 80 {
		h.Errorf("a command with a terminal gave %+v", p.info)
	}
}

// Python and Elixir hang up at the exit, and any client does so to detach.
func testRudeClose(h harness) {
	ended, terminal := h.dial(shell("box", "exit 9")), h.dial(shell("box", "read line; echo got $line")+"&tty=true")
	ended.until("\x03\x09")
	_, _ = ended.conn.CloseNow(), terminal.conn.CloseNow()
	h.call("POST "+box+"/exec/"+ended.info.SessionID+"/kill?signal=TERM&timeout=0s", "", http.StatusGone) // success, to Go
	back := h.dial(box + "/exec/" + terminal.info.SessionID)
	back.binary("back\n")
	back.until("got back")
}

func testMessageSizes(h harness) {
	const size, limit = 12 << 20, 10 << 20
	p := h.dial(shell("box", "dd if=/dev/zero bs=12M count=1 status=none"))
	total, longest := 0, 0
	for m := p.next(); m[0] != frameExit; m = p.next() {
		if m[0] == frameStdout {
			total, longest = total+len(m)-1, max(longest, len(m))
		}
	}
	if total != size || longest > limit {
		h.Errorf("got %d bytes of %d, with %d in one message", total, size, longest)
	}
}

// All three parse a refused upgrade. Go would try an empty 404 again in an older
// form, and keeps the Sprite-Version of whatever answer came last.
func testRefusalShape(h harness) {
	for _, c := range []struct {
		path, token string
		status      int
	}{
		{box + "/control?op=exec", h.server.Token, http.StatusNotFound},
		{box + "/exec/99999", h.server.Token, http.StatusNotFound},
		{"/v1/sprites/absent/proxy", h.server.Token, http.StatusNotFound},
		{box + "/exec?cmd=true", "wrong", http.StatusUnauthorized},
	} {
		req := h.upgrade(c.path)
		req.Header.Set("Authorization", "Bearer "+c.token)
		req.Header.Set("Sprite-Client-Features", "control")
		a := h.send(req, c.status)
		if f := decode[failure](h.T, a.body); f.Error == "" || f.Message == "" ||
			a.header.Get("Content-Type") != "application/json" || a.header.Get("Sprite-Version") != protocolVersion {
			h.Errorf("%s gave %s with %v", c.path, a.body, a.header)
		}
	}
}

func testFileWorkarounds(h harness) {
	const files, in = box + "/fs/", "?workingDir=/&path=tmp/quirks"
	// Elixir makes a directory with a placeholder, and finds it in its parent's list.
	h.call("PUT "+files+"write"+in+"/dir/.mkdir_placeholder&mkdirParents=true", "", http.StatusOK)
	h.call("DELETE "+files+"delete"+in+"/dir/.mkdir_placeholder", "", http.StatusOK)
	h.call("GET "+files+"list"+in, "", http.StatusOK).has(`"name":"dir","path":"/tmp/quirks/dir","type":"directory"`, `"isDir":true`)
	// Go and Python take the first entry of a file's own list, and a 404 for absence.
	h.call("PUT "+files+"write"+in+"/file&mkdir=true&mode=644", "old", http.StatusOK)
	h.call("POST "+shell("box", "ln -s file /tmp/quirks/link"), "", http.StatusOK).has("\x03\x00")
	h.call("PUT "+files+"write"+in+"/link&mode=0600", "newer", http.StatusOK)
	h.call("GET "+files+"list"+in+"/file", "", http.StatusOK).has(`"entries":[{"name":"file"`, `"size":5,"mode":"0600"`, `"count":1`)
	for _, line := range []string{"GET " + files + "list", "DELETE " + files + "delete"} {
		h.call(line+in+"/none", "", http.StatusNotFound).has(`"code":"ENOENT"`)
	}
	// Elixir leaves the machine out of some of these URLs, and must not hit another.
	h.call("POST /fs/rename", `{"source":"/tmp/quirks/file","dest":"/tmp/quirks/moved"}`, http.StatusNotFound).has("no route")
}

func testCheckpointLines(h harness) {
	const path = "/v1/sprites/liner"
	h.create("liner")
	// Go stops at a line over 64 KiB, as this scanner does. JSON makes this comment longest.
	made := h.call("POST "+path+"/checkpoint", `{"comment":"`+strings.Repeat(`\u0001`, 4096)+`"}`, http.StatusOK)
	var last progress
	for lines := bufio.NewScanner(strings.NewReader(made.body)); lines.Scan(); {
		last = decode[progress](h.T, lines.Text())
	}
	if last.Type != "complete" {
		h.Errorf("the last line that Go can read is of type %q", last.Type)
	}
	// Elixir calls an empty body JSON.
	req := h.request("POST "+path+"/checkpoints/v1/restore", strings.NewReader(""))
	req.Header.Set("Content-Type", "application/json")
	h.send(req, http.StatusOK).has(`"type":"complete"`)
}

// Go fails on a time that is "", and Python on null in place of a list.
func testEmptyValues(h harness) {
	const path = "/v1/sprites/blank"
	h.create("blank")
	check := func() {
		for _, route := range []string{"/v1/sprites?prefix=blank&max_results=100", path, path + "/exec", path + "/services", path + "/checkpoints"} {
			h.call("GET "+route, "", http.StatusOK).lacks(`_at":""`).lacks(`_activity":""`).lacks("0001-01-01").lacks("null")
		}
	}
	check()
	h.call("POST "+path+"/exec?cmd=sleep&cmd=600&detach=true", "", http.StatusCreated)
	// Python writes a duration with a fraction.
	h.call("PUT "+path+"/services/idle?duration=0.01s", `{"cmd":"sleep","args":["600"]}`, http.StatusOK)
	h.call("POST "+path+"/services/idle/stop?timeout=5.0s", "", http.StatusOK).has(`"type":"stopped"`)
	check()
}

// Each client takes the first message for the answer, and Go takes 1000 for the end.
func testProxyGreeting(h harness) {
	h.startListener("box", 7700, `s.accept()[0].sendall(b"220 hello")`)
	p := h.socketAt(box + "/proxy")
	p.text(`{"host":"localhost","port":7700}`)
	p.wantRest(1000, `{"status":"connected","target":"localhost:7700"}`, "220 hello")
}
