package e2b

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
)

// stallLimit is how long a client may leave a transfer of volume content standing. Each
// one keeps a helper machine, of which there are few.
const stallLimit = 2 * time.Minute

// paced is one direction of a connection. It fails when the client stalls or a context ends.
type paced struct {
	ctx         context.Context
	setDeadline func(time.Time) error
	move        func([]byte) (int, error)
	// stop must be called when the transfer is over.
	stop func() bool
	// err is the connection's failure.
	err error
}

// Errors of setDeadline are ignored here, since a connection that is closed fails anyway.
func pace(ctx context.Context, setDeadline func(time.Time) error, move func([]byte) (int, error)) *paced {
	return &paced{ctx: ctx, setDeadline: setDeadline, move: move, stop: context.AfterFunc(ctx, func() { _ = setDeadline(time.Now()) })}
}

func (p *paced) Read(b []byte) (int, error) {
	_ = p.setDeadline(time.Now().Add(stallLimit))
	if p.ctx.Err() != nil { // its deadline has just been undone
		return 0, context.Cause(p.ctx)
	}
	n, err := p.move(b)
	if err == nil || errors.Is(err, io.EOF) {
		_ = p.setDeadline(time.Time{})
	} else {
		p.err = err
	}
	return n, err
}

func (p *paced) Write(b []byte) (int, error) { return p.Read(b) }

// closeGently lets a client that is still sending read its answer. After a read that timed out,
// net/http closes at once, and the reset overtakes the answer. It waits a moment only after a
// body that was too large, so this shows it one.
func closeGently(w http.ResponseWriter) {
	if wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter }); ok {
		closeGently(wrapper.Unwrap())
		return
	}
	_, _ = io.Copy(io.Discard, http.MaxBytesReader(w, io.NopCloser(strings.NewReader("x")), 0))
}
