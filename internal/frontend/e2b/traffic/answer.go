package traffic

import (
	"io"
	"net/http"
	"sync"
	"time"
)

// farewellLimit is how long a client that is cut off gets to hear why.
const farewellLimit = 2 * time.Second

// answer is a response that another goroutine can break off.
type answer struct {
	http.ResponseWriter
	// begins is called once, with the status.
	begins func(status int)
	status int // 0 until then

	mu sync.Mutex
	// sealed says that the connection's deadlines are to stay as they are.
	sealed bool
}

// cut frees a handler that waits for its client. One that ends in time leaves the
// connection fit for the next request.
func (a *answer) cut() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.sealed {
		a.sealed = true
		control, last := http.NewResponseController(a.ResponseWriter), time.Now().Add(farewellLimit)
		_ = control.SetReadDeadline(last) // these fail only if it is closed already
		// A handler that has waited until then for more of the request has yet to answer.
		_ = control.SetWriteDeadline(last.Add(farewellLimit))
	}
}

// linger sends a whole answer at once, and then reads the rest of the request for a while. To
// close on a client that still sends would reset the connection before it has heard, and
// many clients listen only once they have sent all.
func (a *answer) linger(r *http.Request, send func()) {
	a.finish()
	control := http.NewResponseController(a.ResponseWriter)
	a.Header().Set("Connection", "close")
	_ = control.EnableFullDuplex() // without it, the reading only ends sooner
	send()
	if control.Flush() == nil && control.SetReadDeadline(time.Now().Add(farewellLimit)) == nil {
		_, _ = io.Copy(io.Discard, r.Body) // any end is the end
	}
}

// finish must come before the handler returns, after which HTTP/2 panics at a deadline.
func (a *answer) finish() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sealed = true
}

func (a *answer) begin(status int) {
	if a.status == 0 {
		a.status = status
		a.begins(status)
	}
}

func (a *answer) WriteHeader(status int) {
	a.begin(status)
	a.ResponseWriter.WriteHeader(status)
}

func (a *answer) Write(p []byte) (int, error) {
	a.begin(http.StatusOK)
	return a.ResponseWriter.Write(p)
}

// Flush implements http.Flusher, which Connect asks for.
func (a *answer) Flush() { _ = a.FlushError() } // the next write fails too

// FlushError is what http.ResponseController calls to flush.
func (a *answer) FlushError() error {
	a.begin(http.StatusOK)
	return http.NewResponseController(a.ResponseWriter).Flush()
}

// SetReadDeadline is what http.ResponseController calls.
func (a *answer) SetReadDeadline(deadline time.Time) error {
	return a.setDeadline((*http.ResponseController).SetReadDeadline, deadline)
}

// SetWriteDeadline is what http.ResponseController calls.
func (a *answer) SetWriteDeadline(deadline time.Time) error {
	return a.setDeadline((*http.ResponseController).SetWriteDeadline, deadline)
}

// setDeadline lets no handler undo a cut.
func (a *answer) setDeadline(set func(*http.ResponseController, time.Time) error, deadline time.Time) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sealed {
		return nil
	}
	return set(http.NewResponseController(a.ResponseWriter), deadline)
}

// Unwrap lets http.ResponseController reach the rest.
func (a *answer) Unwrap() http.ResponseWriter { return a.ResponseWriter }
