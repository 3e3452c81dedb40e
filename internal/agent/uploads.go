package agent

import (
	"sync"
	"time"

	"github.com/roostvm/roost/internal/agent/proc"
)

// uploads are the calls that may have a temporary file on the disk.
type uploads struct {
	mu    sync.Mutex
	calls map[*call]bool
}

// add counts a call among them until done.
func (u *uploads) add(c *call) (done func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.calls == nil {
		u.calls = map[*call]bool{}
	}
	u.calls[c] = true
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		delete(u.calls, c)
	}
}

// breakOff fails them, and gives them time to remove those files. After a shutdown nothing would.
func (u *uploads) breakOff() {
	const patience = 2 * time.Second // the disk may be frozen
	proc.Poll(patience, func() bool {
		u.mu.Lock()
		defer u.mu.Unlock()
		for c := range u.calls {
			c.close()
			_ = c.conn.SetReadDeadline(time.Unix(1, 0)) // yamux goes on reading after a close
		}
		return len(u.calls) == 0
	})
}
