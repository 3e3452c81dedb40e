package machine

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// maxViews is how many of its named checkpoints a machine can read.
	maxViews = 5
	// viewsTimeout is how long a guest can hold up an operation over its views.
	viewsTimeout = 20 * time.Second
	relendAfter  = time.Second
)

// showCheckpoints brings the views of a machine with a runtime up to date. A
// failure costs only views, and the next change or start tries again.
func (m *machine) showCheckpoints(ctx context.Context) {
	if m.run == nil {
		return
	}
	latest, err := m.latestCheckpoints(ctx)
	switch {
	case err != nil:
	case m.run.boundary.Virtual:
		err = m.offerViews(ctx, latest)
	default:
		err = m.mountViews(ctx, latest)
	}
	if err != nil {
		m.log.Error("cannot show the checkpoints inside the machine", "error", err)
	}
}

// latestCheckpoints returns those that the machine is to have views of.
func (m *machine) latestCheckpoints(ctx context.Context) ([]store.Checkpoint, error) {
	if m.row.Checkpoints == 0 {
		return nil, nil
	}
	rows, err := m.mg.cfg.Store.Read.ListCheckpoints(ctx, m.row.ID)
	rows = slices.DeleteFunc(rows, func(c store.Checkpoint) bool { return c.Automatic })
	return m.fetchViews(ctx, rows[max(0, len(rows)-maxViews):]), err
}

// askAboutViews makes a call to a running guest. For a paused one, it has the next
// wake prepare the agent again, which ends in showCheckpoints.
func (m *machine) askAboutViews(ctx context.Context, f func(context.Context) error) error {
	if m.state() != Running {
		m.run.ready = false
		return nil
	}
	err := m.run.ask(ctx, viewsTimeout, f)
	if e, ok := errors.AsType[*wire.Error](err); ok && e.Code == "ENOSYS" {
		return nil // an agent from before views has none until its next boot
	}
	return err
}

// offerViews tells a VM what to show. It mounts each view at the first use.
func (m *machine) offerViews(ctx context.Context, latest []store.Checkpoint) error {
	if m.row.Checkpoints == 0 {
		return nil
	}
	views := make([]wire.View, len(latest))
	for i, c := range latest {
		info, err := os.Stat(m.mg.cfg.Pool.Path(disk.Disks, c.Disk))
		if err != nil {
			return err
		}
		views[i] = wire.View{ID: c.ID, Disk: wire.Disk{Key: viewKey(c), Size: info.Size()}}
	}
	return m.askAboutViews(ctx, func(ctx context.Context) error { return m.link.agent.ShowViews(ctx, views) })
}

// viewKey names the machine too, since a copy may go on reading its source's v1.
func viewKey(c store.Checkpoint) string { return c.Machine + "/" + c.ID }

// lendCheckpoints lets a VM read the disks of its named checkpoints, for as long
// as the link lasts.
func (m *machine) lendCheckpoints(l *link) {
	if !m.mg.cfg.Boundaries[m.info().Isolation].Virtual {
		return
	}
	l.lendDisks(func(key string) (string, error) {
		_, id, _ := strings.Cut(key, "/")
		c, err := m.findCheckpoint(l.closed, id)
		if err != nil || c.Automatic || key != viewKey(c) {
			return "", os.ErrNotExist
		}
		return m.mg.cfg.Pool.Path(disk.Disks, c.Disk), nil
	})
}

// lendDisks answers the guest's reads until the link closes. It keeps no file
// open, so a disk that is deleted gives up its space at once.
func (l *link) lendDisks(locate func(key string) (path string, err error)) {
	readAt := func(key string, p []byte, offset int64) error {
		path, err := locate(key)
		if err != nil {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = file.ReadAt(p, offset)
		return err
	}
	for {
		if _, refused := errors.AsType[*wire.Error](l.agent.LendDisks(l.closed, readAt)); refused {
			return
		}
		select {
		case <-l.closed.Done():
			return
		case <-time.After(relendAfter):
		}
	}
}
