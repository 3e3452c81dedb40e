package interpreter

import (
	"bytes"
	"encoding/json"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/roostvm/roost/internal/wire"
)

const (
	// linger is how long a feed holds things back, so that all of a quick cell comes in one write.
	linger = 25 * time.Millisecond
	// lineWait is how long text waits for the end of its line, which print writes apart.
	lineWait = 200 * time.Millisecond
	// largeEvent is the size from which an event's memory is given back at once. The agent's
	// counts against the machine's limit.
	largeEvent = 4 << 20
)

// Sink takes the messages of one call. Either method may block for a slow reader.
type Sink interface {
	// Queue may hold a message back until Flush.
	Queue(wire.Message) error
	Flush() error
}

// feed turns what a cell gives into messages. A nil feed drops everything.
type feed struct {
	mu    sync.Mutex
	sink  Sink // nil once it has failed, or the feed is closed
	timer *time.Timer
	// held is text that has not been sent, for stdout and for stderr.
	held      [2][]byte
	heldSince time.Time
}

var streams = [2]wire.CellEventType{wire.CellStdout, wire.CellStderr}

func newFeed(sink Sink, where wire.Context) *feed {
	f := &feed{sink: sink}
	f.mu.Lock()
	defer f.mu.Unlock()
	reply, _ := wire.JSON(wire.KindReply, where) // strings always encode
	f.queueLocked(reply)
	return f
}

// text takes bytes that may begin or end within a character.
func (f *feed) text(stream wire.CellEventType, p []byte) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	i := 0
	if stream == wire.CellStderr {
		i = 1
	}
	f.sendTextLocked(1-i, false) // keeps the order of the two
	if len(f.held[i]) == 0 {
		f.heldSince = time.Now()
	}
	if f.held[i] = append(f.held[i], p...); len(f.held[i]) >= wire.MaxChunk {
		f.sendTextLocked(i, false)
	}
	f.flushSoonLocked()
}

// sendTextLocked keeps back the start of a character, unless nothing more will come.
func (f *feed) sendTextLocked(i int, final bool) {
	text := f.held[i]
	whole := len(text)
	for start := len(text) - 1; !final && start >= max(0, len(text)-utf8.UTFMax+1); start-- {
		if utf8.RuneStart(text[start]) {
			if !utf8.FullRune(text[start:]) {
				whole = start
			}
			break
		}
	}
	if whole > 0 {
		f.sendLocked(wire.CellEvent{Type: streams[i], Text: string(text[:whole]), Time: time.Now().UTC()})
		f.held[i] = append(text[:0], text[whole:]...)
	}
}

func (f *feed) event(event wire.CellEvent) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sendTextLocked(0, false)
	f.sendTextLocked(1, false)
	f.sendLocked(event)
}

func (f *feed) fail(cause wire.CellError) {
	if cause.Traceback == "" {
		cause.Traceback = cause.Name + ": " + cause.Value
	}
	f.event(wire.CellEvent{Type: wire.CellFailed, Error: &cause})
}

// tooLarge stands in for an event that cannot be sent.
func tooLarge() wire.CellEvent {
	text := fmt.Sprintf("a result of more than %d MiB was left out; write it to a file", wire.MaxCellEvent>>20)
	return wire.CellEvent{Type: wire.CellFailed, Error: &wire.CellError{
		Name: wire.ErrorResultTooLarge, Value: text, Traceback: wire.ErrorResultTooLarge + ": " + text,
	}}
}

func (f *feed) sendLocked(event wire.CellEvent) {
	if f.sink == nil {
		return
	}
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(event) != nil || buf.Len() > wire.MaxCellEvent { // all its JSON has been parsed
		f.sendLocked(tooLarge())
		return
	}
	if buf.Len() >= largeEvent {
		time.AfterFunc(linger, debug.FreeOSMemory)
	}
	for buf.Len() > wire.MaxData {
		f.queueLocked(wire.Message{Kind: wire.KindData, Payload: buf.Next(wire.MaxData)})
	}
	f.queueLocked(wire.Message{Kind: wire.KindItem, Payload: buf.Bytes()})
}

func (f *feed) queueLocked(m wire.Message) {
	if f.sink != nil && f.sink.Queue(m) != nil {
		f.sink = nil
	}
	f.flushSoonLocked()
}

func (f *feed) flushSoonLocked() {
	if f.timer == nil && f.sink != nil {
		f.timer = time.AfterFunc(linger, f.flush)
	}
}

func (f *feed) flush() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.timer = nil
	for i, text := range f.held {
		if len(text) > 0 && text[len(text)-1] != '\n' && time.Since(f.heldSince) < lineWait {
			f.flushSoonLocked()
		} else {
			f.sendTextLocked(i, false)
		}
	}
	if f.sink != nil && f.sink.Flush() != nil {
		f.sink = nil
	}
}

// close queues what is left, for the caller to flush, and lets go of the sink.
func (f *feed) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sendTextLocked(0, true)
	f.sendTextLocked(1, true)
	if f.sink = nil; f.timer != nil {
		f.timer.Stop()
	}
}
