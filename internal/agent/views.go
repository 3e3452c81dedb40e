package agent

import (
	"errors"

	"github.com/roostvm/roost/internal/agent/views"
	"github.com/roostvm/roost/internal/treediff"
	"github.com/roostvm/roost/internal/wire"
)

func (s *Server) viewsPart() part {
	lender := views.NewLender()
	shelf := views.NewShelf(lender)
	return part{
		handlers: map[wire.Op]handler{
			wire.OpLendDisks:   func(c *call, _ wire.Request) error { return c.borrowDisks(lender) },
			wire.OpDiff:        withArgs(func(c *call, diff wire.Diff) error { return c.diff(lender, diff) }),
			wire.OpPackChanges: withArgs(func(c *call, disk wire.Disk) error { return c.packChanges(lender, disk) }),
			wire.OpShowViews:   withArgs(func(c *call, list []wire.View) error { return c.done(shelf.Show(list)) }),
			wire.OpBusyViews:   withArgs(func(c *call, ids []string) error { return c.reply(views.Busy(ids), nil) }),
			wire.OpForgetViews: withArgs(func(c *call, ids []string) error {
				views.Forget(ids)
				return c.done(nil)
			}),
		},
		prepared: func(_ wire.Prepare, how arrival) {
			if how == copied {
				shelf.Clear() // the checkpoints were its source's
			}
		},
	}
}

// borrowDisks passes the lender's reads to the host until the call breaks.
func (c *call) borrowDisks(lender *views.Lender) error {
	// The reader runs ahead, so that the end of the call shows while nothing is read.
	answers, taken, ended := make(chan wire.Message), make(chan struct{}), make(chan struct{})
	defer close(taken)
	go func() {
		defer close(ended)
		for {
			m, err := c.messages.Next()
			if err != nil {
				return
			}
			select {
			case answers <- m:
				<-taken
			case <-taken:
				return
			}
		}
	}()
	lender.Serve(ended, func(read wire.DiskRead, into []byte) error {
		if err := c.sendJSON(wire.KindItem, read); err != nil {
			return err
		}
		select {
		case <-ended:
			return errors.New("the call has ended")
		case m := <-answers:
			defer func() { taken <- struct{}{} }()
			if m.Kind != wire.KindData || copy(into, m.Payload) != len(into) {
				return views.ErrRefused
			}
			return nil
		}
	})
	return nil
}

func (c *call) diff(lender *views.Lender, diff wire.Diff) error {
	c.watchForHangUp()
	err := lender.Diff(diff, func(change treediff.Change) error {
		return c.queueJSON(wire.KindItem, wire.Change{Path: []byte(change.Path), Kind: string(change.Kind), Type: string(change.Type)})
	})
	if errors.Is(err, treediff.ErrTooDeep) {
		return &wire.Error{Code: wire.CodeTooDeep, Message: err.Error()}
	}
	return c.end(err)
}
