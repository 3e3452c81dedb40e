// Package guest is the host's client of one machine's agent.
//
// The agent is not trusted. Every reply is bounded in size and checked, and
// every call returns when its context ends, whatever the guest does.
package guest

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/link"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// maxCalls bounds the open calls, and with them the memory that one guest can
	// make the host hold. Further calls wait.
	maxCalls = 1024
	// Connections and watches of ports last as long as their clients like. They are
	// counted apart, so that they cannot keep a command or a sync waiting.
	maxConnections, maxPortWatches = 1024, 256
	// staleClock is the round trip beyond which the time in a Prepare counts as
	// old by the time that the agent had it.
	staleClock   = 300 * time.Millisecond
	entropyBytes = 64
)

// ErrLost means that a call was cut off, and may or may not have taken effect.
var ErrLost = errors.New("the connection to the machine was lost")

// Client talks to one agent. It is safe for concurrent use. Every call waits for
// the link until its context ends, and failures that the agent reports are
// *wire.Error.
type Client struct {
	host   *link.Host
	slots  chan struct{}
	closed context.Context
	close  context.CancelFunc

	connections, portWatches, longEvents chan struct{} // slots

	// oneUser is set for an agent that would ignore a command's user.
	oneUser atomic.Bool
}

// New dials in the background, and again after every break. Calls in progress
// stall during a break and then go on. dial may block until its context ends.
func New(dial func(context.Context) (net.Conn, error)) *Client {
	c := &Client{host: link.NewHost(dial), slots: make(chan struct{}, maxCalls)}
	c.connections, c.portWatches = make(chan struct{}, maxConnections), make(chan struct{}, maxPortWatches)
	c.longEvents = make(chan struct{}, maxLongEvents)
	c.closed, c.close = context.WithCancel(context.Background())
	return c
}

// Close fails every call and stream with ErrLost.
func (c *Client) Close() error {
	c.close()
	return c.host.Close()
}

// Prepare sets the guest's clock and, if p.BootID is new to it, its identity.
func (c *Client) Prepare(ctx context.Context, p wire.Prepare) (wire.Hello, error) {
	p.Capabilities = wire.Capabilities()
	p.Entropy = make([]byte, entropyBytes)
	rand.Read(p.Entropy)
	if err := c.waitForLink(ctx); err != nil {
		return wire.Hello{}, err
	}
	p.Time = time.Now()
	hello, err := ask[wire.Hello](ctx, c, wire.Request{Op: wire.OpPrepare, Prepare: p})
	if err == nil {
		c.oneUser.Store(!slices.Contains(hello.Capabilities, wire.CapabilityUser))
	}
	if err == nil && time.Since(p.Time) > staleClock {
		err = c.SetClock(ctx)
	}
	return hello, err
}

// SetClock sets the guest's clock to the host's.
func (c *Client) SetClock(ctx context.Context) error {
	if err := c.waitForLink(ctx); err != nil {
		return err
	}
	return c.tell(ctx, wire.Request{Op: wire.OpSetClock, Time: time.Now()})
}

// Sync returns once every write in the guest has reached its disk.
func (c *Client) Sync(ctx context.Context) error {
	return c.tell(ctx, wire.Request{Op: wire.OpSync})
}

// Shutdown ends the guest's processes, after a short grace, and syncs. The agent
// stays up for the host to kill.
func (c *Client) Shutdown(ctx context.Context) error {
	return c.tell(ctx, wire.Request{Op: wire.OpShutdown})
}

func (c *Client) waitForLink(ctx context.Context) error {
	_, err := c.host.Session(ctx)
	if errors.Is(err, link.ErrClosed) {
		return ErrLost
	}
	return err
}

// tell makes a call that has no result.
func (c *Client) tell(ctx context.Context, req wire.Request) error {
	_, err := ask[struct{}](ctx, c, req)
	return err
}

// ask makes a call that has one reply.
func ask[T any](ctx context.Context, c *Client, req wire.Request) (T, error) {
	var result, zero T
	call, err := c.open(ctx, req)
	if err != nil {
		return zero, err
	}
	defer call.close()
	if err := call.reply(ctx, &result); err != nil {
		return zero, err
	}
	return result, nil
}

// maxListBytes bounds the encoded size of all the items of a list.
const maxListBytes = 64 << 20

// collect makes a call whose answer is a list.
func collect[T any](ctx context.Context, c *Client, req wire.Request) ([]T, error) {
	call, err := c.open(ctx, req)
	if err != nil {
		return nil, err
	}
	defer call.close()
	return await(ctx, func() ([]T, error) {
		items := []T{}
		for size := 0; ; {
			m, err := call.next()
			if err != nil || m.Kind == wire.KindEnd {
				return items, err
			}
			if size += len(m.Payload); size > maxListBytes || len(items) == wire.MaxItems {
				return nil, &wire.Error{Code: "E2BIG", Message: "the list is too long; ask for less at a time"}
			}
			var item T
			if err := decode(m, wire.KindItem, &item); err != nil {
				return nil, err
			}
			items = append(items, item)
		}
	})
}

// askWith is ask for an op that has a type of its own.
func askWith[T any](ctx context.Context, c *Client, op wire.Op, args any) (zero T, _ error) {
	req, err := wire.NewRequest(op, args)
	if err != nil {
		return zero, err
	}
	return ask[T](ctx, c, req)
}

// tellWith is tell for such an op.
func (c *Client) tellWith(ctx context.Context, op wire.Op, args any) error {
	_, err := askWith[struct{}](ctx, c, op, args)
	return err
}

// collectWith is collect for such an op.
func collectWith[T any](ctx context.Context, c *Client, op wire.Op, args any) ([]T, error) {
	req, err := wire.NewRequest(op, args)
	if err != nil {
		return nil, err
	}
	return collect[T](ctx, c, req)
}

// openWith is open for such an op.
func (c *Client) openWith(ctx context.Context, op wire.Op, args any) (*call, error) {
	req, err := wire.NewRequest(op, args)
	if err != nil {
		return nil, err
	}
	return c.open(ctx, req)
}

// openAnswered is openWith for a call that goes on after its reply, which it reads.
func (c *Client) openAnswered(ctx context.Context, op wire.Op, args, result any) (*call, error) {
	call, err := c.openWith(ctx, op, args)
	if err != nil {
		return nil, err
	}
	if err := call.reply(ctx, result); err != nil {
		call.close()
		return nil, err
	}
	return call, nil
}

func isUnknownOp(err error) bool {
	e, ok := errors.AsType[*wire.Error](err)
	return ok && e.Code == "ENOSYS"
}
