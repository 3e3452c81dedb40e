package ssh

import (
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/fault"
)

// probeRounds is into how many parts the timeout is divided.
const probeRounds = 4

var errSilent = fault.New(interrupted, "the client has stopped answering")

// probe asks a silent client for an answer, and cuts one that gives none. TCP's own
// keepalives would not do: the kernel of a stopped client answers them, and so does a
// tunnel. It counts rounds and reads no clock, so a stall of the server drops nobody.
func (c *connection) probe() {
	var asking atomic.Bool
	for silent := 0; silent < probeRounds; {
		select {
		case <-time.After(c.Timeout / probeRounds):
		case <-c.ctx.Done():
			return
		}
		if silent++; c.line.heard.Swap(false) {
			silent = 0
		} else if !asking.Swap(true) {
			c.work.Go(func() {
				defer asking.Store(false)
				_, _, _ = c.secure.SendRequest("keepalive@openssh.com", true, nil) // a refusal is an answer too
			})
		}
	}
	c.cut(errSilent)
	c.line.Close()
}
