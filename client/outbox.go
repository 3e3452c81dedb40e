package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/coder/websocket"
)

const (
	inputChunk = 32 << 10
	// ackEvery is well under the 1 MiB by which a command may run ahead of its reader.
	ackEvery = 128 << 10
)

var errEnded = errors.New("the command is no longer attached")

// control is any text message to the server.
type control struct {
	Type   string `json:"type"`
	Offset int64  `json:"offset,omitempty"`
	Signal string `json:"signal,omitempty"`
	Rows   int    `json:"rows,omitempty"`
	Cols   int    `json:"cols,omitempty"`
}

// outbox holds what has yet to reach the server, across connections. Input stays
// in it until the machine has acknowledged it.
type outbox struct {
	tty    bool
	window int
	// keepOpen spares a terminal that was attached to the end-of-file character,
	// which would log its shell out.
	keepOpen bool
	ready    chan struct{} // there may be something to send

	mu       sync.Mutex
	room     sync.Cond // input has shrunk, or closed is set
	input    []byte    // unacknowledged
	base     int64     // the offset of input[0]
	sent     int       // how much of input went out on this connection
	eof      bool      // the reader has ended
	eofSent  bool
	inputErr error
	controls []control
	size     *control // the latest resize, which a new connection repeats
	acked    int64    // the output offset last queued as an ack
	closed   bool
}

func newOutbox(info message, existing bool) *outbox {
	o := &outbox{
		keepOpen: existing && info.TTY,
		tty:      info.TTY,
		window:   info.InputWindow,
		ready:    make(chan struct{}, 1),
		base:     info.InputOffset,
		acked:    info.Offset,
	}
	o.room.L = &o.mu
	return o
}

func (o *outbox) notify() {
	select {
	case o.ready <- struct{}{}:
	default:
	}
}

// fill reads r, never further ahead of the machine than the window.
func (o *outbox) fill(r io.Reader) {
	buf := make([]byte, inputChunk)
	for {
		room := o.waitForRoom()
		if room == 0 {
			return
		}
		n, err := r.Read(buf[:min(room, len(buf))])
		o.mu.Lock()
		o.input = append(o.input, buf[:n]...)
		if err != nil && !o.closed {
			o.eof, o.inputErr = !o.keepOpen, err
		}
		o.mu.Unlock()
		o.notify()
		if err != nil {
			return
		}
	}
}

// waitForRoom returns 0 once the outbox is closed.
func (o *outbox) waitForRoom() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	for !o.closed && len(o.input) >= o.window {
		o.room.Wait()
	}
	if o.closed {
		return 0
	}
	return o.window - len(o.input)
}

// inputTaken forgets the input before offset.
func (o *outbox) inputTaken(offset int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.dropLocked(int(max(0, min(offset-o.base, int64(o.sent)))))
}

func (o *outbox) dropLocked(n int) {
	o.input = o.input[n:]
	o.base += int64(n)
	o.sent -= n
	o.room.Signal()
}

// outputTaken acknowledges the output before offset, now and then.
func (o *outbox) outputTaken(offset int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if offset-o.acked >= ackEvery {
		o.acked = offset
		_ = o.queueLocked(control{Type: "ack", Offset: offset}) // a closed outbox owes no ack
	}
}

// rewind prepares for a new connection, on which input starts where the machine
// says it ended.
func (o *outbox) rewind(info message) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := info.InputOffset - o.base
	if taken < 0 || taken > int64(len(o.input)) {
		return errors.New("the machine no longer knows how much of the input it got")
	}
	o.dropLocked(int(taken))
	o.sent = 0
	if !o.tty {
		o.eofSent = info.InputClosed
	} else if len(o.input) > 0 {
		o.eofSent = false // a terminal keeps no record of it, but it follows this input
	}
	if o.size != nil {
		return o.queueLocked(*o.size)
	}
	return nil
}

func (o *outbox) signal(name string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.queueLocked(control{Type: "signal", Signal: name})
}

func (o *outbox) resize(rows, cols int) error {
	if min(rows, cols) < 1 || max(rows, cols) > math.MaxUint16 {
		return fmt.Errorf("a terminal cannot have %d rows and %d columns", rows, cols)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.size = &control{Type: "resize", Rows: rows, Cols: cols}
	return o.queueLocked(*o.size)
}

func (o *outbox) queueLocked(c control) error {
	if o.closed {
		return errEnded
	}
	o.controls = append(o.controls, c)
	o.notify()
	return nil
}

// close stops fill. What is queued can still be sent.
func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.room.Signal()
}

// readError returns the failure of fill's reader, if it had one.
func (o *outbox) readError() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.inputErr == nil || errors.Is(o.inputErr, io.EOF) {
		return nil
	}
	return fmt.Errorf("read the command's input: %w", o.inputErr)
}

// send writes to conn until that fails or ctx ends. Once leave is closed, it
// writes what is left and returns nil.
func (o *outbox) send(ctx context.Context, conn *websocket.Conn, leave <-chan struct{}) error {
	for leaving := false; ; {
		if kind, data := o.next(); data != nil {
			if err := conn.Write(ctx, kind, data); err != nil {
				return err
			}
			continue
		}
		if leaving {
			return nil
		}
		select {
		case <-o.ready:
		case <-leave:
			leaving = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// next takes the next message to send, or returns nil.
func (o *outbox) next() (websocket.MessageType, []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case len(o.controls) > 0:
		data, _ := json.Marshal(o.controls[0]) // strings and integers always encode
		o.controls = o.controls[1:]
		return websocket.MessageText, data
	case o.sent < len(o.input):
		chunk := o.input[o.sent:min(o.sent+inputChunk, len(o.input))]
		o.sent += len(chunk)
		if o.tty {
			return websocket.MessageBinary, chunk
		}
		return websocket.MessageBinary, append([]byte{frameStdin}, chunk...)
	case o.eof && !o.eofSent:
		o.eofSent = true
		if o.tty {
			return websocket.MessageText, []byte(`{"type":"eof"}`)
		}
		return websocket.MessageBinary, []byte{frameStdinEOF}
	}
	return 0, nil
}
