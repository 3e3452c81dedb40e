package ssh

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	gossh "golang.org/x/crypto/ssh"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
)

const (
	// maxChannels bounds the sessions and connections that a client has open at once.
	maxChannels = 256
	// farewellLimit is how long a client that is cut off gets to hear why.
	farewellLimit = 2 * time.Second
	// answerLimit bounds the time that a guest may take over a simple request.
	answerLimit = 2 * time.Minute
)

// connection is a client that has authenticated. It holds no machine awake: each of its
// channels does.
type connection struct {
	*Config
	grant
	server   *Server
	line     *line
	secure   *gossh.ServerConn
	channels <-chan gossh.NewChannel
	requests <-chan *gossh.Request

	// ctx ends, with a fault, when the client may do no more.
	ctx context.Context
	cut context.CancelCauseFunc
	// open has the channels that the client opened, and work every other goroutine.
	open, work sync.WaitGroup
	forwards   forwards
}

// serve returns when the connection, and all that it started, has ended.
func (c *connection) serve() {
	defer c.Journal.Hold()()
	c.server.census.add(c.fingerprint, 1)
	defer c.server.census.add(c.fingerprint, -1)
	c.ctx, c.cut = context.WithCancelCause(c.server.running)
	c.forwards = newForwards()
	answer, serveChannel := c.answer, c.serveChannel
	if c.home == nil {
		defer c.follow()()
	} else {
		answer, serveChannel = c.passRequests, c.passChannel
		c.work.Go(c.passBack)
	}

	closed := make(chan struct{})
	c.work.Go(func() {
		<-c.ctx.Done()
		select {
		case <-closed:
		case <-time.After(farewellLimit):
		}
		c.line.Close()
	})
	c.work.Go(answer)
	if _, probed := c.line.Conn.(handedOver); !probed && c.Timeout > 0 { // by the node that it came to
		c.work.Go(c.probe)
	}
	c.acceptChannels(serveChannel)
	c.work.Go(func() {
		for late := range c.channels {
			_ = late.Reject(gossh.Prohibited, "roost: the connection is ending") // the client may be gone
		}
	})
	c.open.Wait()
	close(closed)
	c.work.Wait()
}

// follow cuts the connection once its grant no longer holds.
func (c *connection) follow() (stop func()) {
	var stops []func()
	if c.machine.ID != "" {
		destroyed := fault.New(fault.Gone, "the machine %q has been destroyed", c.machine.Name)
		stops = append(stops, c.Guard.Follow(c.caller.Principal, c.machine, c.cut), c.Machines.Watch(func(change machine.Change) {
			switch {
			case change.Before.ID != c.machine.ID:
			case change.Destroyed:
				c.cut(destroyed)
			case change.After.Node != c.machine.Node:
				c.cut(errMoved)
			}
		}))
		if _, err := c.Machines.Get(c.ctx, c.machine.Ref()); err != nil {
			c.cut(destroyed)
		}
	} else {
		// Each command is cut with the place that it uses, and the connection with the last.
		var left atomic.Int32
		left.Store(int32(len(c.places)))
		for _, place := range c.places {
			stops = append(stops, c.Guard.Follow(place.Principal, machine.Info{}, func(cause error) {
				if left.Add(-1) == 0 {
					c.cut(cause)
				}
			}))
		}
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

// acceptChannels returns once c.ctx has ended.
func (c *connection) acceptChannels(serve func(gossh.NewChannel)) {
	room := make(slots, maxChannels)
	for {
		select {
		case <-c.ctx.Done():
			return
		case request, ok := <-c.channels:
			if !ok {
				c.cut(errClientGone)
				return
			}
			release, err := c.countChannel(room)
			if err != nil {
				_ = request.Reject(gossh.ResourceShortage, ownLine(err.Error())) // the client may be gone
				continue
			}
			c.open.Go(func() {
				defer release()
				serve(request)
			})
		}
	}
}

// countChannel takes a channel from the connection's room, and from its holder's share.
func (c *connection) countChannel(room slots) (release func(), _ error) {
	if !room.take() {
		return nil, fmt.Errorf("this connection has %d channels, which is the limit; close some, or connect again", maxChannels)
	}
	release = func() {
		c.server.shares.add(c.holder, -1)
		room.give()
	}
	if c.server.shares.add(c.holder, 1) > maxPerHolder {
		release()
		return nil, fmt.Errorf("you have %d sessions and forwarded connections open over SSH, which is the limit; close some", maxPerHolder)
	}
	return release, nil
}

func (c *connection) serveChannel(request gossh.NewChannel) {
	switch kind := request.ChannelType(); {
	case kind == "session":
		c.serveSession(request)
	case kind != directTCP && kind != directUnix:
		_ = request.Reject(gossh.UnknownChannelType, "roost: this kind of channel is not supported") // the client may be gone
	case c.machine.ID == "":
		_ = request.Reject(gossh.Prohibited, "roost: forwarding needs a machine; connect as NAME@HOST")
	default:
		c.serveTunnel(request)
	}
}

// answer serves the requests that belong to no channel, in their order.
func (c *connection) answer() {
	for request := range c.requests {
		ok := false
		if c.machine.ID != "" && c.ctx.Err() == nil {
			switch request.Type {
			case "tcpip-forward", "streamlocal-forward@openssh.com":
				c.forward(request)
				continue
			case "cancel-tcpip-forward", "cancel-streamlocal-forward@openssh.com":
				ok = c.cancelForward(request)
			}
		}
		_ = request.Reply(ok, nil) // the client may be gone
	}
}
