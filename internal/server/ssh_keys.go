package server

import (
	"context"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/frontend/sprites"
)

const keyUseInterval = 5 * time.Second

// keepKeyUses stores when SSH keys were used, so that no connection waits for that.
func keepKeyUses(ctx context.Context, api sprites.Config) (stop func()) {
	ctx = context.WithoutCancel(ctx)
	stopping := make(chan struct{})
	var saving sync.WaitGroup
	saving.Go(func() {
		ticker := time.NewTicker(keyUseInterval)
		defer ticker.Stop()
		for last := false; !last; {
			select {
			case <-ticker.C:
			case <-stopping:
				last = true
			}
			if err := api.Tokens.SaveSSHKeyUses(ctx); err != nil {
				api.Log.Warn("cannot store when SSH keys were used", "error", err)
			}
		}
	})
	return func() {
		close(stopping)
		saving.Wait()
	}
}
