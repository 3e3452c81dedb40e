package agent

import "github.com/roostvm/roost/internal/wire"

// part is a feature of the agent. Any of its fields may be nil.
type part struct {
	handlers map[wire.Op]handler
	// prepared ends each prepare, and so holds up every start and wake.
	prepared func(wire.Prepare, arrival)
	// stopping comes before a shutdown ends all processes.
	stopping func()
}

// arrival says what led to a prepare.
type arrival int

const (
	booted arrival = iota // the first identity since the boot
	copied                // a new identity in old memory: a fork, a template or a restore
	woken                 // the same identity
)

// handler serves one call. The error that it returns goes to the host.
type handler func(*call, wire.Request) error

// withArgs makes the handler of an op whose request has Args.
func withArgs[T any](serve func(*call, T) error) handler {
	return func(c *call, req wire.Request) error {
		var args T
		if err := (wire.Message{Kind: wire.KindRequest, Payload: req.Args}).Decode(&args); err != nil {
			return err
		}
		return serve(c, args)
	}
}
