package machine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/store"
)

// viewsToFetch returns the disks that the host lacks of the checkpoints that get views, the
// newest first. It leaves out damaged ones, which would keep the others away.
func (mg *Manager) viewsToFetch(ctx context.Context, all []store.Checkpoint) (disks []file) {
	for _, c := range slices.Backward(all) {
		if !c.Automatic && len(disks) < maxViews {
			disks = append(disks, diskFile(c.Disk))
		}
	}
	return slices.DeleteFunc(disks, func(f file) bool {
		if mg.onHost(f) {
			return true
		}
		row, _ := archived(ctx, mg.cfg.Store.Read, f) // the fetch reports a failure
		return row.Damaged
	})
}

// fetchViews leaves out the checkpoints that the host lacks, and shows them once it has them.
func (m *machine) fetchViews(ctx context.Context, latest []store.Checkpoint) []store.Checkpoint {
	if m.backup.job == nil {
		return latest
	}
	a, fetching := errors.AsType[*absence](m.need(ctx, needs{files: m.mg.viewsToFetch(ctx, latest)}))
	latest = slices.DeleteFunc(latest, func(c store.Checkpoint) bool { return !m.mg.onHost(diskFile(c.Disk)) })
	if !fetching {
		return latest
	}
	m.mg.spawn(func() {
		retry := a.wait(m.backup.job.life) != nil
		if retry && !waitUntil(m.backup.job.life, time.Now().Add(longestBackupRetry)) || m.backup.showing.Swap(true) {
			return
		}
		m.inBackground("show the checkpoints", func(ctx context.Context) error {
			m.backup.showing.Store(false)
			m.showCheckpoints(ctx)
			return nil
		})
	})
	return latest
}
