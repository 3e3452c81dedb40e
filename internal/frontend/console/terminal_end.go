package console

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/machine"
)

// aftermath is how long a browser is told what becomes of the machine once its shell has
// gone. That is at the start of a stop or a restore, and the state changes at the end.
const aftermath = 30 * time.Second

// fate follows a terminal's machine.
type fate struct {
	changed chan struct{}
	// wentDown is set once the machine has been stopped or destroyed.
	wentDown atomic.Bool
	// destroyed is set while the API may still find the machine, since watchers are told first.
	destroyed atomic.Bool
	stop      func()
}

func (t terminal) watchFate() *fate {
	f := &fate{changed: make(chan struct{}, 1)}
	f.stop = t.console.Machines.Watch(func(c machine.Change) {
		if c.Before.Org != t.caller.Principal.Org || c.Before.Name != t.machine {
			return
		}
		if c.Destroyed {
			f.destroyed.Store(true)
		}
		if c.Destroyed || c.After.State == machine.Stopped {
			f.wentDown.Store(true)
		}
		select {
		case f.changed <- struct{}{}:
		default:
		}
	})
	return f
}

// reportEnd says why the shell has gone, and again if that changes. One that has exited may
// have been ended by its machine's shutdown.
func (t terminal) reportEnd(ctx context.Context, f *fate, exited bool) error {
	for over := time.After(aftermath); ; {
		var why error = errShellEnded
		if f.destroyed.Load() {
			return errDestroyed
		} else if !exited || f.wentDown.Load() {
			why = lossOf(ctx, t.api)
		}
		p, ok := errors.AsType[parting](why)
		if !ok || p == errDestroyed {
			return why
		}
		if err := t.browser.part(ctx, p); err != nil {
			return err
		}
		for waiting := true; waiting; {
			select {
			case <-ctx.Done():
				return nil
			case <-over:
				return nil
			case <-t.browser.messages:
			case <-f.changed:
				waiting = false
			}
		}
	}
}
