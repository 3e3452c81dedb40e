package machine

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/roostvm/roost/internal/archive"
)

func TestHugeBackupsHoldUpNeitherSmallOnesNorRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mg := &Manager{backups: &backups{quick: make(chan struct{}, quickBackups), long: make(chan struct{}, longBackups)}}
		mg.cfg.Backups.Archive = func(context.Context) (*archive.Archive, error) { return nil, errStoreFailed }
		mg.closing, mg.startClose = context.WithCancel(t.Context())
		defer mg.background.Wait()
		defer mg.startClose()
		beginHuge := func(n int) {
			for range n {
				mg.newBackupJob(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, nil).nudge()
			}
			time.Sleep(time.Minute)
		}
		done := make(chan struct{}, 3)
		work := func(context.Context) error { done <- struct{}{}; return nil }
		small := mg.newBackupJob(work, nil)

		beginHuge(longBackups)
		small.nudge()
		if time.Sleep(2 * backupDelay); len(done) != 1 {
			t.Fatal("a small backup waits for the huge ones")
		}

		beginHuge(quickBackups)
		small.nudge()
		if time.Sleep(time.Minute); len(done) != 1 {
			t.Fatal("there is no bound to the backups at once")
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := small.now(ctx, work); err != nil {
			t.Errorf("a request waits for a place in the background: %v", err)
		}
	})
}
