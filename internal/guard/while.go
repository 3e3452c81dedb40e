package guard

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/machine"
)

// farewellLimit is how long a client that is cut off gets to hear why.
const farewellLimit = 5 * time.Second

// While runs h, and ends it when p loses the right, as Follow tells. One that has not
// begun its answer then gives the reason, and any other has its connection broken.
func (g Guard) While(w http.ResponseWriter, r *http.Request, p auth.Principal, m machine.Info, h func(http.ResponseWriter, *http.Request) error) error {
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	c := &cutter{ResponseWriter: w, valid: p.Valid(), cancel: cancel}
	defer g.Follow(p, m, c.cut)()
	defer c.finish() // after a panic too
	err := h(c, r.WithContext(ctx))
	c.finish()
	switch {
	case c.cause == nil || c.hijacked != nil:
		return err
	case c.begunAllowed:
		panic(http.ErrAbortHandler) // or the client would take a part for the whole
	}
	w.Header().Set("Connection", "close")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(farewellLimit)) // fails only if it is closed already
	if err != nil {
		return c.cause
	}
	return nil // it was done in time, or it is what ended the token
}

// cutter is an answer that another goroutine can break off.
type cutter struct {
	http.ResponseWriter
	valid  context.Context
	cancel context.CancelCauseFunc
	begun  bool

	mu sync.Mutex
	// begunAllowed says that the answer began while the request was still allowed.
	begunAllowed bool
	hijacked     net.Conn
	cause        error
	finished     bool
}

// cut frees a handler that waits for its client, as well as one that waits for its context.
func (c *cutter) cut(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished || c.cause != nil {
		return
	}
	c.cause = cause
	if c.hijacked != nil {
		// Unlike Close, this cannot wait for a TLS peer. A later deadline would undo it.
		_ = c.hijacked.SetDeadline(time.Now())
		go c.hijacked.Close()
	} else {
		control, lastWrite := http.NewResponseController(c.ResponseWriter), time.Now()
		if !c.begunAllowed {
			lastWrite = lastWrite.Add(farewellLimit)
		}
		_ = control.SetReadDeadline(time.Now()) // these fail only if it is closed already
		_ = control.SetWriteDeadline(lastWrite)
	}
	c.cancel(cause)
}

// finish leaves the connection alone from here on.
func (c *cutter) finish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finished = true
}

func (c *cutter) begin() {
	if c.begun {
		return
	}
	c.begun = true
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.begunAllowed = c.cause == nil && c.valid.Err() == nil; !c.begunAllowed {
		c.Header().Set("Connection", "close") // a read that has timed out spoils it for the next request
	}
}

func (c *cutter) WriteHeader(status int) {
	c.begin()
	c.ResponseWriter.WriteHeader(status)
}

func (c *cutter) Write(p []byte) (int, error) {
	c.begin()
	return c.ResponseWriter.Write(p)
}

// FlushError is what http.ResponseController calls to flush.
func (c *cutter) FlushError() error {
	c.begin()
	return http.NewResponseController(c.ResponseWriter).Flush()
}

// SetReadDeadline is what http.ResponseController calls.
func (c *cutter) SetReadDeadline(deadline time.Time) error {
	return c.setDeadline((*http.ResponseController).SetReadDeadline, deadline)
}

// SetWriteDeadline is what http.ResponseController calls.
func (c *cutter) SetWriteDeadline(deadline time.Time) error {
	return c.setDeadline((*http.ResponseController).SetWriteDeadline, deadline)
}

// setDeadline lets no handler undo a cut. It also ignores a goroutine that has outlived
// its handler, whose call would panic in HTTP/2.
func (c *cutter) setDeadline(set func(*http.ResponseController, time.Time) error, deadline time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished || c.cause != nil {
		return nil
	}
	return set(http.NewResponseController(c.ResponseWriter), deadline)
}

// Hijack keeps hold of the connection, which the request's context no longer ends.
func (c *cutter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(c.ResponseWriter).Hijack()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hijacked = conn; conn != nil && c.cause != nil {
		go conn.Close()
	}
	return conn, buffers, err
}

// Unwrap lets http.ResponseController reach the rest.
func (c *cutter) Unwrap() http.ResponseWriter { return c.ResponseWriter }
