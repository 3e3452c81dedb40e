package traffic

import (
	"context"
	"net/http"
	"sync"

	"github.com/roostvm/roost/internal/fault"
)

// Streams leave room for the calls that end them, and all of them for the server's own:
// an agent takes 1,024 calls at a time.
const (
	maxStreams = 256
	maxServed  = 512
	// maxVisits counts those that wait too. The SDKs send a batch of files all at once.
	maxVisits = 4096
	// These bound the large requests and answers that the host holds for one sandbox.
	maxBulky, maxLists = 2, 4
)

// crowds counts the requests in progress, by sandbox.
type crowds struct {
	mu  sync.Mutex
	all map[string]*crowd
}

// crowd is one sandbox's requests. The mutex of crowds guards its counts.
type crowd struct {
	visits, streams int
	// These are lines. A request keeps a value in one for as long as its turn lasts.
	served, bulky, lists chan struct{}
}

// enter counts a request until leave.
func (cs *crowds) enter(id string) (_ *crowd, leave func(), _ error) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.all[id]
	if c == nil {
		c = &crowd{served: make(chan struct{}, maxServed), bulky: make(chan struct{}, maxBulky), lists: make(chan struct{}, maxLists)}
		if cs.all == nil {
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

// inTurn makes a route's requests wait for a place in one of their crowd's lines, unless
// that is nil.
func inTurn(inner route, line func(*crowd, *http.Request) chan struct{}) route {
	outer := inner
	outer.serve = func(w http.ResponseWriter, r *http.Request, v *visit) error {
		if places := line(v.crowd, r); places != nil {
			done, err := awaitTurn(r.Context(), places)
			if err != nil {
				return err
			}
			defer done()
		}
		return inner.serve(w, r, v)
	}
	return outer
}

// ifBulky is the line of the requests that may be larger than maxMessage.
func ifBulky(c *crowd, r *http.Request) chan struct{} {
	if r.ContentLength < 0 || r.ContentLength > maxMessage {
		return c.bulky
	}
	return nil
}

// asList is the line of the requests whose answer is a list, which the guest may make as
// long as the host takes.
func asList(c *crowd, _ *http.Request) chan struct{} { return c.lists }

func awaitTurn(ctx context.Context, places chan struct{}) (done func(), _ error) {
	select {
	case places <- struct{}{}:
		return func() { <-places }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
