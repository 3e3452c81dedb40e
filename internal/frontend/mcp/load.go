package mcp

import (
	"io"
	"sync"

	"github.com/roostvm/roost/internal/fault"
)

const (
	// maxLoad bounds the calls that one token has in progress. Unlike the REST API, which
	// streams, a call holds its arguments and its result in memory.
	maxLoad = 256
	// Each bytesPerCall of a request's body count as one more call.
	bytesPerCall = 512 << 10
)

// loads counts what each token has in progress.
type loads struct {
	mu      sync.Mutex
	byToken map[string]int
}

// load is one request's part of its token's. Call release.
type load struct {
	loads *loads
	token string
	calls int
}

// add refuses at once. To wait behind calls that wait would look like a hang.
func (l *load) add(calls int) error {
	l.loads.mu.Lock()
	defer l.loads.mu.Unlock()
	if l.loads.byToken[l.token]+calls > maxLoad {
		return fault.New(fault.OverLimit, "a token can have %d calls in progress, and fewer if they are large; "+
			"nothing of this request was done, so send it again when some have ended", maxLoad)
	}
	l.loads.byToken[l.token] += calls
	l.calls += calls
	return nil
}

func (l *load) release() {
	l.loads.mu.Lock()
	defer l.loads.mu.Unlock()
	if l.loads.byToken[l.token] -= l.calls; l.loads.byToken[l.token] == 0 {
		delete(l.loads.byToken, l.token)
	}
}

// meter adds a body to a load as it arrives, since its length need not be stated.
type meter struct {
	io.Reader
	load *load
	read int
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	before := m.read / bytesPerCall
	if m.read += n; m.read/bytesPerCall > before {
		if err := m.load.add(m.read/bytesPerCall - before); err != nil {
			return 0, err
		}
	}
	return n, err
}
