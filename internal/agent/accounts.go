package agent

import (
	"log"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

func (s *Server) accountsPart() part {
	return part{handlers: map[wire.Op]handler{
		wire.OpEnsureAccount: withArgs(func(c *call, a wire.Account) error { return c.reply(s.accounts.Ensure(a)) }),
	}}
}

// prepareAccount makes the account of a prepare, if it has one. A disk that is full or
// frozen must not keep a machine from starting.
func (s *Server) prepareAccount(a wire.Account) {
	const diskPatience = 15 * time.Second
	if a.Name == "" {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if _, err := s.accounts.Ensure(a); err != nil {
			log.Print(err)
		}
	}()
	select {
	case <-done:
	case <-time.After(diskPatience):
	}
}
