package sprites

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/wire"
)

// The Sprites framing over HTTP has no lengths: the JavaScript SDK takes each
// read from the socket for one frame. So a frame must fit net/http's 4 KiB write
// buffer, or it would leave in two pieces, and a pause must part it from the next.
const (
	httpFrameSize = 4000
	httpFrameGap  = 10 * time.Millisecond
)

// outputWriter is one of the two encodings of a command's output over HTTP.
type outputWriter interface {
	output(frame byte, data []byte) error
	exit(event guest.Event) error
	// lost says why the response is about to be broken off.
	lost(f failure)
}

func (a *api) postExec(w http.ResponseWriter, r request) error {
	q, err := parseExecQuery(jsonapi.ParseParams(r.URL.RawQuery))
	switch {
	case err != nil:
		return err
	case q.session != "" || q.attach != wire.Attach{}:
		return fault.New(fault.Invalid, "attaching to a command needs a WebSocket")
	case q.detach:
		return a.startDetached(w, r, q.command)
	case q.command.TTY:
		return fault.New(fault.Invalid, "a terminal needs a WebSocket, or detach=true")
	}
	cmd, err := a.join(r, q)
	if err != nil {
		return err
	}
	a.serveHTTPExec(w, r, cmd, q.command.Stdin)
	return nil
}

func (a *api) serveHTTPExec(w http.ResponseWriter, r request, cmd *attached, stdin bool) {
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cmd.release(false)
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)

	control := http.NewResponseController(w)
	if stdin {
		_ = control.EnableFullDuplex() // HTTP/2 needs no asking
		if strings.EqualFold(r.Header.Get("Expect"), "100-continue") {
			w.WriteHeader(http.StatusContinue)
		}
		// The command may end before its input does, and the deadline that then
		// interrupts the read leaves the connection unfit for reuse.
		w.Header().Set("Connection", "close")
		defer func() { _ = control.SetReadDeadline(time.Now()) }()
		workers.Go(func() {
			err := forwardBody(ctx, cmd, r.Body)
			if failed, ok := errors.AsType[wakeError](err); ok {
				cancel(failed.error)
			} else if errors.Is(err, jsonapi.ErrBodyCut) {
				cancel(err)
			}
		})
	}

	var out outputWriter = &frameWriter{w: w, control: control}
	w.Header().Set("Content-Type", "application/octet-stream")
	if strings.Contains(r.Header.Get("Accept"), ndjson) {
		out = lineWriter{w: w, control: control}
		w.Header().Set("Content-Type", ndjson)
	}
	w.Header().Set("Roost-Session-Id", cmd.Info().ID)
	_ = control.Flush() // a client that has left ends ctx

	events := make(chan guest.Event, 1024)
	workers.Go(func() { queueEvents(ctx, cancel, cmd, events) })
	if err := relayBatches(ctx, cmd, events, notedOutput{out, r}); err != nil {
		if !errors.Is(err, errClientGone) {
			out.lost(a.explain(r.Request, err))
		}
		panic(http.ErrAbortHandler)
	}
}

// forwardBody ends the command's input only if the body ends cleanly.
func forwardBody(ctx context.Context, cmd *attached, body io.Reader) error {
	buf := make([]byte, wire.MaxChunk)
	for {
		n, err := upload{body}.Read(buf)
		if n > 0 {
			if err := cmd.write(ctx, buf[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return cmd.endInput(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// queueEvents reads ahead, so that many small writes can leave as one frame. The
// agent's window bounds the bytes in events, and its capacity bounds a rogue's.
func queueEvents(ctx context.Context, fail context.CancelCauseFunc, cmd *attached, events chan<- guest.Event) {
	defer close(events)
	for {
		event, err := cmd.Next(ctx)
		if err != nil {
			fail(err)
			return
		}
		if event.Kind == guest.InputAck {
			continue
		}
		select {
		case events <- event:
		case <-ctx.Done():
			return
		}
		if event.Kind == guest.Exit {
			return
		}
	}
}

// relayBatches writes whatever is queued, joined by stream, until the exit.
func relayBatches(ctx context.Context, cmd *attached, events <-chan guest.Event, out outputWriter) error {
	var stdout, stderr []byte
	var offset int64
	for event := range events {
		switch event.Kind {
		case guest.Stdout:
			stdout, offset = append(stdout, event.Data...), event.Offset
		case guest.Stderr:
			stderr, offset = append(stderr, event.Data...), event.Offset
		}
		if len(events) > 0 && len(stdout)+len(stderr) < wire.MaxChunk {
			continue
		}
		if out.output(frameStdout, stdout) != nil || out.output(frameStderr, stderr) != nil {
			return errClientGone
		}
		stdout, stderr = stdout[:0], stderr[:0]
		if event.Kind == guest.Exit {
			_ = out.exit(event) // nothing is left to do for a client that has gone
			return nil
		}
		_ = cmd.Ack(offset) // Next reports a lost link
	}
	return context.Cause(ctx)
}

// frameWriter writes the Sprites framing.
type frameWriter struct {
	w       io.Writer
	control *http.ResponseController
	last    time.Time
}

func (f *frameWriter) output(frame byte, data []byte) error {
	for piece := range slices.Chunk(data, httpFrameSize-1) {
		time.Sleep(httpFrameGap - time.Since(f.last))
		if _, err := f.w.Write(append([]byte{frame}, piece...)); err != nil {
			return err
		}
		if err := f.control.Flush(); err != nil {
			return err
		}
		f.last = time.Now()
	}
	return nil
}

func (f *frameWriter) exit(event guest.Event) error {
	return f.output(frameExit, []byte{byte(event.ExitCode)})
}

// lost also makes sure that the last two bytes do not look like an exit frame.
func (f *frameWriter) lost(why failure) {
	_ = f.output(frameStderr, []byte("roost: "+why.Message+"\n"))
}

// lineWriter writes lines of JSON, which any client can tell apart at any speed.
type lineWriter struct {
	w       io.Writer
	control *http.ResponseController
}

func (l lineWriter) line(v any) error {
	if err := jsonapi.NewEncoder(l.w).Encode(v); err != nil {
		return err
	}
	return l.control.Flush()
}

func (l lineWriter) output(frame byte, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	stream := "stdout"
	if frame == frameStderr {
		stream = "stderr"
	}
	return l.line(struct {
		Type string `json:"type"`
		Data []byte `json:"data"`
	}{stream, data})
}

func (l lineWriter) exit(event guest.Event) error { return l.line(newExitMessage(event)) }

func (l lineWriter) lost(why failure) { _ = l.line(newErrorMessage(why)) }
