package ssh

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	gossh "golang.org/x/crypto/ssh"
)

// abortRequest has a node reset a tunnel's connection in the machine. It would take the
// channel's closing for the end of the data.
const abortRequest = "abort@roost"

// passRequests is answer for a machine of another node.
func (c *connection) passRequests() {
	for r := range c.requests {
		c.home.turn <- struct{}{}
		ok, reply, _ := c.home.SendRequest(r.Type, r.WantReply, r.Payload) // passBack finds a failure
		_ = r.Reply(ok, reply)                                             // the client may be gone
		c.home.turn.give()
	}
}

// passBack opens the channels that the machine's node asks for, and ties the two connections'
// ends together.
func (c *connection) passBack() {
	defer context.AfterFunc(c.ctx, func() { c.home.Close() })()
	for request := range c.home.channels {
		c.work.Go(func() {
			// The client must know of a forward's port before its first connection.
			c.home.turn <- struct{}{}
			c.home.turn.give()
			if !c.forwards.returning.await(c.ctx, returningPatience) {
				_ = request.Reject(gossh.ResourceShortage, "") // the node may be gone
				return
			}
			defer c.forwards.returning.give()
			if opened, accepted, ok := join(request, c.secure); ok {
				c.passTunnel(opened, accepted)
			}
		})
	}
	c.cut(cmp.Or(context.Cause(c.server.running), errHomeLost))
}

// passChannel is serveChannel for a machine of another node.
func (c *connection) passChannel(request gossh.NewChannel) {
	switch inner, outer, ok := join(request, c.home); {
	case !ok:
	case request.ChannelType() == "session":
		c.passSession(outer, inner)
	default:
		c.passTunnel(outer, inner)
	}
}

// leg is a channel to the client, or to the machine's node.
type leg struct {
	gossh.Channel
	requests <-chan *gossh.Request
}

// join asks the other side for the same channel, and gives its answer.
func join(request gossh.NewChannel, other gossh.Conn) (opened, accepted leg, ok bool) {
	var err error
	if opened.Channel, opened.requests, err = other.OpenChannel(request.ChannelType(), request.ExtraData()); err != nil {
		refusal, said := errors.AsType[*gossh.OpenChannelError](err)
		if !said {
			refusal = &gossh.OpenChannelError{Reason: gossh.ConnectionFailed, Message: ownLine(errHomeLost.Error())}
		}
		_ = request.Reject(refusal.Reason, refusal.Message) // the asker may be gone
		return leg{}, leg{}, false
	}
	if accepted.Channel, accepted.requests, err = request.Accept(); err != nil {
		// The asker's connection is lost, and the other ends with it.
		gossh.DiscardRequests(opened.requests)
	}
	return opened, accepted, err == nil
}

// passSession returns when the client has closed the channel.
func (c *connection) passSession(outer, inner leg) {
	s := &session{connection: c, channel: outer, stderr: outer.Stderr()}
	var passing sync.WaitGroup
	defer passing.Wait()
	defer inner.Close()
	started := false
	for r := range outer.requests {
		ok, _ := inner.SendRequest(r.Type, r.WantReply, r.Payload) // passOutput tells of a failure
		_, isJob := parseJob(r)
		starts := isJob && !started
		_ = r.Reply(ok || starts, nil) // the client may be gone
		if !started && r.Type == "pty-req" {
			s.prepare(r) // for how a message of this node's ends its line
		}
		if starts {
			started = true
			passing.Go(func() { s.passOutput(inner) })
			passing.Go(func() {
				if _, err := io.Copy(inner, outer); err == nil && !c.line.broken.Load() {
					_ = inner.CloseWrite() // the program may have ended
				}
			})
		}
	}
}

// passOutput holds the exit back until all the output has gone, so that no status vouches
// for output that was cut short.
func (s *session) passOutput(inner leg) {
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(s.stderr, inner.Stderr()) }) // the client may be gone
	_, _ = io.Copy(s.channel, inner)
	copying.Wait()
	if exit, ok := <-inner.requests; ok {
		s.finish(exit.Type, struct {
			Payload []byte `ssh:"rest"`
		}{exit.Payload})
	} else {
		s.fail(s.explain(s.ctx, errHomeLost).message)
	}
}

func (c *connection) passTunnel(outer, inner leg) {
	far := homeTunnel{&tunnel{Channel: inner, line: c.home.line, closed: make(chan struct{})}}
	c.work.Go(func() {
		gossh.DiscardRequests(inner.requests)
		close(far.closed)
	})
	c.splice(outer, outer.requests, far)
}

// homeTunnel is a tunnel's leg to the machine's node.
type homeTunnel struct{ *tunnel }

// Abort closes the channel once the connection in the machine has been reset.
func (t homeTunnel) Abort() error {
	_, _ = t.SendRequest(abortRequest, true, nil) // the channel may have been closed
	return t.Close()
}
