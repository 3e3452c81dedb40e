package connector

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// splitPatience is how long the end of a write waits for the rest of a credential.
const splitPatience = 100 * time.Millisecond

// answer is where an upstream's response is written. It sends each write at once,
// but for an end that could be the beginning of the credential.
type answer struct {
	http.ResponseWriter
	control *http.ResponseController
	upload  *upload
	// mask is nil if no credential was added.
	mask *mask
	// complete says that the upstream's answer has ended in good order.
	complete bool
	begun    atomic.Bool

	mu sync.Mutex
	// left is how much of a body of known length is still to come.
	left  int64
	held  []byte
	timer *time.Timer
}

func newAnswer(w http.ResponseWriter, r *http.Request) *answer {
	a := &answer{ResponseWriter: w, control: http.NewResponseController(w), upload: &upload{ReadCloser: r.Body}}
	if r.ContentLength != 0 && r.ProtoMajor == 1 {
		_ = a.control.EnableFullDuplex() // HTTP/2 needs no asking
		a.upload.unfinished.Store(true)
	}
	return a
}

// upload is the body of a request.
type upload struct {
	io.ReadCloser
	unfinished atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p)
	if err == io.EOF {
		u.unfinished.Store(false)
	}
	return n, err
}

func (a *answer) WriteHeader(status int) {
	h := a.Header()
	a.mask.header(h)
	if status < http.StatusOK {
		if status == http.StatusContinue || a.mask == nil { // early hints could set cookies
			a.ResponseWriter.WriteHeader(status)
		}
		return
	}
	if h["Content-Type"] == nil {
		h["Content-Type"] = nil // keeps net/http from guessing one
	}
	if a.upload.unfinished.Load() {
		h.Set("Connection", "close") // in full duplex, net/http does not see to that
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.left, _ = strconv.ParseInt(h.Get("Content-Length"), 10, 64)
	a.begun.Store(true)
	a.ResponseWriter.WriteHeader(status)
}

func (a *answer) Write(p []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.held = append(a.held, p...)
	a.mask.hide(a.held)
	keep := a.mask.unsure(a.held)
	if a.left -= int64(len(p)); a.left == 0 {
		keep = 0
	}
	if err := a.sendLocked(keep); err != nil {
		return 0, err
	}
	if a.timer != nil {
		a.timer.Stop()
	}
	if a.timer = nil; keep > 0 {
		var timer *time.Timer
		timer = time.AfterFunc(splitPatience, func() {
			a.mu.Lock()
			defer a.mu.Unlock()
			if a.timer == timer {
				_ = a.sendLocked(0) // the next write meets the same failure
			}
		})
		a.timer = timer
	}
	return len(p), nil
}

// sendLocked writes all that is held but for its last keep bytes.
func (a *answer) sendLocked(keep int) error {
	ready := len(a.held) - keep
	if ready == 0 {
		return nil
	}
	if _, err := a.ResponseWriter.Write(a.held[:ready]); err != nil {
		return err
	}
	a.held = a.held[:copy(a.held, a.held[ready:])]
	return a.control.Flush()
}

// Flush sends the header of a stream that has no data yet.
func (a *answer) Flush() {
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = a.control.Flush() // the next write meets the same failure
}

// Hijack is the start of a WebSocket.
func (a *answer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	a.begun.Store(true)
	return a.control.Hijack()
}

// cut frees a request that waits for the guest to read or write. It does not block.
func (a *answer) cut() {
	if a.begun.Load() {
		_ = a.control.SetWriteDeadline(time.Now()) // fails only if it is closed already
	}
	if a.begun.Load() || a.upload.unfinished.Load() {
		_ = a.control.SetReadDeadline(time.Now())
	}
}

// finish must be called before the handler returns.
func (a *answer) finish() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
	if a.complete {
		_ = a.sendLocked(0) // fails only if the guest has left
	}
	a.mask.header(a.Header()) // for the trailers
}
