package archive

import (
	"context"
	"sync"
)

// turns bounds how much of some work runs at once, in all groups together.
type turns chan struct{}

// group is jobs that run at once. The first to fail cancels the rest.
type group struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	turns  turns
	jobs   sync.WaitGroup
}

func (t turns) group(ctx context.Context) *group {
	g := &group{turns: t}
	g.ctx, g.cancel = context.WithCancelCause(ctx)
	return g
}

// start waits for a turn, and runs job in it. It reports false once the group has failed.
func (g *group) start(job func(context.Context) error) bool {
	select {
	case <-g.ctx.Done():
		return false
	case g.turns <- struct{}{}:
	}
	g.jobs.Go(func() {
		defer func() { <-g.turns }()
		if err := job(g.ctx); err != nil {
			g.cancel(err)
		}
	})
	return g.ctx.Err() == nil
}

// wait ends the group and returns its first failure, which may be the caller's own err.
func (g *group) wait(err error) error {
	if err != nil {
		g.cancel(err)
	}
	g.jobs.Wait()
	defer g.cancel(nil)
	return context.Cause(g.ctx)
}
