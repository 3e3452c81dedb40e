package agent

import (
	"github.com/roostvm/roost/internal/agent/session"
	"github.com/roostvm/roost/internal/wire"
)

func (s *Server) listSessions(c *call) error {
	c.watchForHangUp()
	for _, info := range s.sessions.List() {
		if err := c.queueJSON(wire.KindItem, info); err != nil {
			return err
		}
	}
	return c.end(nil)
}

// attached serves an attachment until the host lets go of it.
func (c *call) attached(a *session.Attachment, err error) error {
	if err != nil {
		return err
	}
	obeyed := make(chan struct{})
	go func() {
		defer close(obeyed)
		c.obey(a)
		c.close()
	}()
	if err := c.relay(a); err != nil {
		return err
	}
	// Whether the client got the exit shows only in how the host leaves.
	<-obeyed
	return nil
}

// relay sends the command's output, up to its exit.
func (c *call) relay(a *session.Attachment) error {
	err := c.reply(a.Info(), nil)
	for m := (wire.Message{}); err == nil && m.Kind != wire.KindExit; {
		if m, err = a.Next(); err == nil {
			err = c.send(m)
		}
	}
	return err
}

// obey passes on what the host sends, and then ends the attachment.
func (c *call) obey(a *session.Attachment) {
	defer a.Abandon()
	for {
		m, err := c.messages.Next()
		if err != nil {
			return
		}
		var (
			offset int64
			size   wire.Size
		)
		switch m.Kind {
		case wire.KindStdin:
			a.Write(m.Payload)
		case wire.KindCloseStdin:
			a.CloseStdin()
		case wire.KindCloseStdout:
			a.CloseStdout()
		case wire.KindSignal:
			a.Signal(string(m.Payload))
		case wire.KindAck:
			if m.Decode(&offset) == nil {
				a.Ack(offset)
			}
		case wire.KindResize:
			if m.Decode(&size) == nil {
				a.Resize(size)
			}
		case wire.KindDetach:
			c.close() // or the host would be told that it has been replaced
			a.Detach()
			return
		}
	}
}
