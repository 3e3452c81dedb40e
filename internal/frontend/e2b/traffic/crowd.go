package traffic

import (
	"context"
	"sync"

	"github.com/roostvm/roost/internal/fault"
)

// Streams leave room for the calls that end them, and all of them for the server's own:
// an agent takes 1,024 calls at a time.
const (
	maxStreams = 256
	maxVisits  = 512
	// maxBulky bounds the large messages that the host holds for one sandbox.
	maxBulky = 2
)

// crowds counts the requests in progress, by sandbox.
type crowds struct {
	mu  sync.Mutex
	all map[string]*crowd
}

// crowd is one sandbox's requests. The mutex of crowds guards its counts.
type crowd struct {
	visits, streams int
	bulky           chan struct{}
}

// enter counts a request until leave.
func (cs *crowds) enter(id string) (_ *crowd, leave func(), _ error) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.all[id]
	if c == nil {
		if c = (&crowd{bulky: make(chan struct{}, maxBulky)}); cs.all == nil {
			cs.all = map[string]*crowd{}
		}
		cs.all[id] = c
	}
	if c.visits == maxVisits {
		return nil, nil, fault.New(fault.OverLimit, "the sandbox has %d requests in progress, which is the limit; wait for some to end", maxVisits)
	}
	c.visits++
	return c, func() {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		if c.visits--; c.visits == 0 {
			delete(cs.all, id)
		}
	}, nil
}

// stream counts one of a crowd's requests as a stream too, until leave.
func (cs *crowds) stream(c *crowd) (leave func(), _ error) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c.streams == maxStreams {
		return nil, fault.New(fault.OverLimit, "the sandbox has %d streams open, which is the limit; disconnect from some commands, or stop some watches", maxStreams)
	}
	c.streams++
	return func() {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		c.streams--
	}, nil
}

// awaitBulky waits for a turn to read a large message.
func (c *crowd) awaitBulky(ctx context.Context) (done func(), _ error) {
	select {
	case c.bulky <- struct{}{}:
		return func() { <-c.bulky }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
