package traffic_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"connectrpc.com/connect"

	"github.com/roostvm/roost/internal/frontend/e2b/envd/processpb"
)

func stdin(text string) *processpb.Input {
	return &processpb.Input{To: &processpb.Input_Stdin{Stdin: []byte(text)}}
}

// testProcesses covers what the JavaScript SDK does not call, or does not show.
func testProcesses(t *testing.T, g *rig, e entrance) {
	c := g.processes(e.headers())

	t.Run("a stream is framed JSON", func(t *testing.T) {
		request := `{"process":{"cmd":"sh","args":["-c","printf hi; exit 3"]},"later":1}`
		r := g.ask(t, "POST /process.Process/Start", e.headers("Content-Type", "application/connect+json"),
			string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(request))))+request)
		var frames []string
		for rest := []byte(r.body); len(rest) > 0; {
			end := 5 + binary.BigEndian.Uint32(rest[1:])
			compact, err := json.Marshal(json.RawMessage(rest[5:end]))
			noError(t, err)
			frames, rest = append(frames, fmt.Sprintf("%d %s", rest[0], compact)), rest[end:]
		}
		const want = `0 {"event":{"start":{"pid":N}}}
0 {"event":{"data":{"stdout":"aGk="}}}
0 {"event":{"end":{"exitCode":3,"exited":true,"status":"exit status 3","error":"exit status 3"}}}
2 {}`
		if got := regexp.MustCompile(`"pid":\d+`).ReplaceAllString(strings.Join(frames, "\n"), `"pid":N`); r.status != http.StatusOK || got != want {
			t.Errorf("got %d:\n%s", r.status, got)
		}
	})

	t.Run("a tag names a process, whose stdin is open by default", func(t *testing.T) {
		req := script("cat")
		req.Tag = new("web")
		stream, _ := started(t, c, req)
		tagged := &processpb.Selector{By: &processpb.Selector_Tag{Tag: "web"}}
		list, err := c.List(t.Context(), &processpb.ListRequest{})
		noError(t, err)
		if last := list.GetProcesses()[len(list.GetProcesses())-1]; last.GetTag() != "web" || last.GetConfig().GetCmd() != "/bin/sh" {
			t.Errorf("listed %v", last)
		}

		data := func(text string) *processpb.StreamInputRequest {
			return &processpb.StreamInputRequest{Kind: &processpb.StreamInputRequest_Data_{Data: &processpb.StreamInputRequest_Data{Input: stdin(text)}}}
		}
		send := func(messages ...*processpb.StreamInputRequest) error {
			inputs, err := c.StreamInput(t.Context())
			noError(t, err)
			for _, m := range messages {
				_ = inputs.Send(m) // the answer has the cause
			}
			return errorOf(inputs.CloseAndReceive())
		}
		hasCode(t, send(data("lost")), connect.CodeInvalidArgument)
		noError(t, send(
			&processpb.StreamInputRequest{Kind: &processpb.StreamInputRequest_Start_{Start: &processpb.StreamInputRequest_Start{Process: tagged}}},
			data("one "), &processpb.StreamInputRequest{Kind: &processpb.StreamInputRequest_Keepalive{Keepalive: &processpb.KeepAlive{}}}, data("two"),
		))
		noError(t, errorOf(c.CloseStdin(t.Context(), &processpb.CloseStdinRequest{Process: tagged})))
		if out, end, err := drained(stream); out != "one two" || !end.GetExited() || end.GetStatus() != "exit status 0" || end.Error != nil || err != nil {
			t.Errorf("got %q, %v, %v", out, end, err)
		}
	})

	t.Run("a silent process has keepalives until SIGTERM", func(t *testing.T) {
		stream, which := started(t, g.processes(e.headers("Keepalive-Ping-Interval", "1")), script("sleep 1000"))
		if !stream.Receive() || stream.Msg().GetEvent().GetKeepalive() == nil {
			t.Errorf("got %v, %v", stream.Msg(), stream.Err())
		}
		noError(t, errorOf(c.SendSignal(t.Context(), &processpb.SendSignalRequest{Process: which, Signal: processpb.Signal_SIGNAL_SIGTERM})))
		if _, end, err := drained(stream); end.GetExitCode() != -1 || end.GetExited() || end.GetError() != "signal: terminated" || err != nil {
			t.Errorf("got %v, %v", end, err)
		}
	})

	t.Run("bad requests are refused", func(t *testing.T) {
		for _, req := range []*processpb.StartRequest{{}, {Process: &processpb.Config{Cmd: "no-such-program"}}} {
			stream, err := c.Start(t.Context(), req)
			noError(t, err)
			_, _, err = drained(stream)
			hasCode(t, err, connect.CodeInvalidArgument)
			stream.Close()
		}
		_, which := started(t, c, script("sleep 1000"))
		hasCode(t, errorOf(c.SendSignal(t.Context(), &processpb.SendSignalRequest{Process: which})), connect.CodeInvalidArgument)
		hasCode(t, errorOf(c.CloseStdin(t.Context(), &processpb.CloseStdinRequest{})), connect.CodeInvalidArgument)
		hasCode(t, errorOf(c.SendInput(t.Context(), &processpb.SendInputRequest{Process: which})), connect.CodeInvalidArgument)
		hasCode(t, errorOf(c.SendInput(t.Context(), &processpb.SendInputRequest{Process: which, Input: stdin(strings.Repeat("x", 17<<20))})), connect.CodeInvalidArgument)
	})

	t.Run("streams are bounded, and leave room for the call that ends them", func(t *testing.T) {
		stream, which := started(t, c, script("sleep 1000"))
		var refusal error
		open := 0
		for ; refusal == nil && open < 1000; open++ {
			other, err := c.Connect(t.Context(), &processpb.ConnectRequest{Process: which})
			noError(t, err)
			defer other.Close()
			other.Receive()
			refusal = other.Err()
		}
		hasCode(t, refusal, connect.CodeResourceExhausted)
		if open < 200 {
			t.Errorf("only %d were let in", open)
		}
		noError(t, errorOf(c.SendSignal(t.Context(), &processpb.SendSignalRequest{Process: which, Signal: processpb.Signal_SIGNAL_SIGKILL})))
		_, _, err := drained(stream)
		noError(t, err)
	})
}
