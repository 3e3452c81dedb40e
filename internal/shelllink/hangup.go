package shelllink

import (
	"context"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

const (
	// grace is the time between HUP and KILL.
	grace = 2 * time.Second
	// hangUpLimit has room for a wake. After a failure, the next try is retryAfter later.
	hangUpLimit = 2 * time.Minute
	retryAfter  = time.Minute
)

// hangUpLocked ends shells, with all that was started in them. It cannot go through the
// API, since the token that they ran as may be what has ended.
func (k *Keeper) hangUpLocked(l *link, shells ...Shell) {
	if k.life.Err() != nil {
		return
	}
	for _, shell := range shells {
		k.running.Go(func() {
			defer func() {
				k.mu.Lock()
				defer k.mu.Unlock()
				delete(k.known, l.row(shell))
			}()
			for first := true; ; first = false {
				err := k.hangUp(l, shell)
				if err == nil || k.life.Err() != nil {
					return
				}
				if first {
					k.config.Log.Warn("a link's shell is not hung up yet", "machine", l.machine.Name, "link", l.id, "session", shell.ID, "error", err)
				}
				select {
				case <-k.life.Done():
					return
				case <-time.After(retryAfter):
				}
			}
		})
	}
}

func (k *Keeper) hangUp(l *link, shell Shell) error {
	ctx, cancel := context.WithTimeout(k.life, hangUpLimit)
	defer cancel()
	err := k.kill(ctx, l.machine, shell)
	if err != nil && !slices.Contains([]fault.Kind{fault.NotFound, fault.Gone}, fault.KindOf(err)) {
		return err
	}
	if _, err := k.config.Machines.Get(ctx, l.machine); fault.KindOf(err) == fault.NotFound {
		return nil // the record has gone with the machine, perhaps to another node
	}
	return k.config.Store.Write(ctx, func(q *store.Queries) error { return q.DeleteLinkShell(ctx, store.DeleteLinkShellParams(l.row(shell))) })
}

// kill wakes a sleeping machine, where the shell would otherwise go on at the next wake.
func (k *Keeper) kill(ctx context.Context, ref machine.Ref, shell Shell) error {
	if info, err := k.config.Machines.Get(ctx, ref); err != nil || info.State == machine.Stopped {
		return err
	}
	lease, err := k.config.Machines.Use(ctx, ref)
	if err != nil {
		return err
	}
	defer lease.Release()
	sessions, err := lease.Guest().Sessions(ctx)
	for _, s := range sessions {
		if !s.Exited && shell.is(Shell{s.ID, s.Created}) {
			_, err = lease.Guest().Kill(ctx, s.ID, "HUP", grace)
		}
	}
	return err
}
