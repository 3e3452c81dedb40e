package forward

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/roostvm/roost/internal/jsonapi"
)

// maxKept is as much as jsonapi.Read takes before it refuses a body.
const maxKept = jsonapi.MaxBody + 1

// kept is a body that can be read again, until more than maxKept has been read.
type kept struct {
	io.ReadCloser
	read []byte
	// next is where in read the next Read begins.
	next int
	// spent says that no more is kept.
	spent bool
}

func (k *kept) Read(p []byte) (int, error) {
	if k.next < len(k.read) {
		n := copy(p, k.read[k.next:])
		k.next += n
		return n, nil
	}
	n, err := k.ReadCloser.Read(p)
	if k.spent = k.spent || len(k.read)+n > maxKept; k.spent {
		k.read = nil
	} else {
		k.read = append(k.read, p[:n]...)
	}
	k.next = len(k.read)
	return n, err
}

// Keep lets a request be forwarded even after a small body has been read.
func (rt *Router) Keep(r *http.Request) {
	if _, already := r.Body.(*kept); !rt.Alone() && !already && r.ContentLength != 0 {
		r.Body = &kept{ReadCloser: r.Body}
	}
}

// Peek decodes a request's JSON body into v, and leaves it to be read again. It fills in what
// it can of a bad one, which is for the handler to refuse.
func (rt *Router) Peek(r *http.Request, v any) {
	rt.Keep(r)
	_ = jsonapi.Read(r, v)
	rewind(r)
}

// rewind has a kept body begin again, and reports whether any of it had been read.
func rewind(r *http.Request) bool {
	k, ok := r.Body.(*kept)
	if ok {
		k.next = 0
	}
	return ok && len(k.read) > 0
}

// isWhole reports whether a request can still be forwarded. A body that was not kept must not
// have been read.
func isWhole(r *http.Request) bool {
	k, ok := r.Body.(*kept)
	return !ok || !k.spent
}

// lent is a body that the transport reads but does not close, so that another node can be
// tried. To close it would also wait for a client that is sending nothing.
type lent struct {
	io.Reader
	complete atomic.Bool
	// mu is for a linger, during which the transport may still be reading.
	mu sync.Mutex
}

func (l *lent) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n, err := l.Reader.Read(p)
	if err == io.EOF {
		l.complete.Store(true)
	}
	return n, err
}

func (*lent) Close() error { return nil }
