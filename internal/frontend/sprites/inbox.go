package sprites

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/semaphore"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/wire"
)

const (
	maxTextMessage   = 16 << 10
	maxBinaryMessage = 64 << 20
	// maxBacklog is how much input is held for a command that does not read it. Up
	// to there, pings and signals that come behind the input are still seen.
	maxBacklog = 8 << 20
	// pieceCost is charged for each piece of input, whatever its length.
	pieceCost = 64
)

// piece is a part of a command's input. One without data is its end.
type piece struct{ data []byte }

func (p piece) cost() int64 { return int64(len(p.data)) + pieceCost }

// inbox reads a socket, and forwards input and signals without ever making the
// reading wait for the command.
type inbox struct {
	socket *socket
	// stdin is unset if input is to be dropped. The Go SDK then still sends the
	// frame that ends it, which a terminal would take for Ctrl-D.
	stdin   bool
	buf     []byte
	room    *semaphore.Weighted // what is left of maxBacklog
	signals chan string
	arrived chan struct{}

	mu      sync.Mutex
	backlog []piece
}

func newInbox(s *socket, stdin bool) *inbox {
	return &inbox{
		socket:  s,
		stdin:   stdin,
		room:    semaphore.NewWeighted(maxBacklog),
		signals: make(chan string, 16),
		arrived: make(chan struct{}, 1),
	}
}

// run reads until the connection ends, and tells stop why it did.
func (in *inbox) run(ctx context.Context, stop context.CancelCauseFunc) {
	var forwarders sync.WaitGroup
	forwarders.Go(func() { in.forwardInput(ctx, stop) })
	forwarders.Go(func() { in.forwardSignals(ctx, stop) })
	err := in.read(ctx)
	close(in.arrived)
	close(in.signals)
	if errors.Is(err, errClientLeft) {
		// What the client sent before it left still goes to a command that takes it.
		patience := time.AfterFunc(farewellLimit, func() { stop(err) })
		defer patience.Stop()
		forwarders.Wait()
	}
	stop(err)
	forwarders.Wait()
}

func (in *inbox) read(ctx context.Context) error {
	for {
		kind, message, err := in.socket.conn.Reader(ctx)
		switch {
		case err != nil:
		case kind == websocket.MessageText:
			err = in.readText(ctx, message)
		default:
			err = in.readBinary(ctx, message)
		}
		switch {
		case err == nil:
		case websocket.CloseStatus(err) != -1:
			return errClientLeft
		case fault.KindOf(err) == fault.TooLarge:
			return err
		default:
			return errClientGone
		}
	}
}

func (in *inbox) readText(ctx context.Context, message io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(message, maxTextMessage+1))
	if err != nil {
		return err
	}
	if len(data) > maxTextMessage {
		return fault.New(fault.TooLarge, "a text message is over the limit of %d bytes", maxTextMessage)
	}
	// Neither an ack nor a resize wakes the machine, and the relay reports a lost link.
	switch s, m := in.socket, parseControl(data); m.Type {
	case "ack":
		_ = s.cmd.Ack(min(m.Offset, s.sent.Load()))
	case "resize":
		_ = s.cmd.Resize(m.Rows, m.Cols)
	case "eof":
		return in.push(ctx, piece{})
	case "signal":
		select {
		case in.signals <- m.Signal:
		case <-ctx.Done():
		}
	}
	return nil
}

func (in *inbox) readBinary(ctx context.Context, message io.Reader) error {
	if in.buf == nil {
		in.buf = make([]byte, wire.MaxChunk)
	}
	return splitInput(message, in.socket.tty, in.buf, func(p piece) error { return in.push(ctx, p) })
}

// splitInput reads one binary message to its end, through buf, and emits the
// input that it carries.
func splitInput(message io.Reader, tty bool, buf []byte, emit func(piece) error) error {
	frame, framed := byte(frameStdin), !tty
	for total := 0; ; {
		n, err := message.Read(buf)
		if total += n; total > maxBinaryMessage {
			return fault.New(fault.TooLarge, "a binary message is over the limit of %d bytes; send input in pieces", maxBinaryMessage)
		}
		data := buf[:n]
		if framed && n > 0 {
			frame, data, framed = data[0], data[1:], false
		}
		if frame == frameStdin && len(data) > 0 {
			if err := emit(piece{bytes.Clone(data)}); err != nil {
				return err
			}
		}
		switch {
		case err == nil:
		case err != io.EOF: // a wrapped EOF is a broken connection
			return err
		case frame == frameStdinEOF:
			return emit(piece{})
		default:
			return nil
		}
	}
}

func (in *inbox) push(ctx context.Context, p piece) error {
	if !in.stdin {
		return nil
	}
	if err := in.room.Acquire(ctx, p.cost()); err != nil {
		return err
	}
	in.mu.Lock()
	in.backlog = append(in.backlog, p)
	in.mu.Unlock()
	select {
	case in.arrived <- struct{}{}:
	default:
	}
	return nil
}

func (in *inbox) takeBacklog() []piece {
	in.mu.Lock()
	defer in.mu.Unlock()
	pieces := in.backlog
	in.backlog = nil
	return pieces
}

// forwardInput goes on draining after a failure, so that the reader never waits
// for room that would not come.
func (in *inbox) forwardInput(ctx context.Context, stop context.CancelCauseFunc) {
	cmd := in.socket.cmd
	for range in.arrived {
		for _, p := range in.takeBacklog() {
			if p.data == nil {
				in.report(stop, cmd.endInput(ctx))
			} else {
				in.report(stop, cmd.write(ctx, p.data))
			}
			in.room.Release(p.cost())
		}
	}
}

func (in *inbox) forwardSignals(ctx context.Context, stop context.CancelCauseFunc) {
	for name := range in.signals {
		in.report(stop, in.socket.cmd.signal(ctx, name))
	}
}

// report ends the relay if the machine would not wake, since the client would
// otherwise wait for ever. The relay meets any other failure by itself, after the
// output that came before it.
func (in *inbox) report(stop context.CancelCauseFunc, err error) {
	if failed, ok := errors.AsType[wakeError](err); ok {
		stop(failed.error)
	}
}
