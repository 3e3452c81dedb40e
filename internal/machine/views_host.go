package machine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/store"
)

// Where the host mounts a machine's disk, it mounts the views too. gVisor loads a
// snapshot only if every file that was open is at its path again, and cannot save
// with one open whose path is gone. So a view stays while a process uses it, and a
// snapshot holds the disks of those in use, as files with this prefix.
const snapshotView = "view-"

const revisitAfter = 5 * time.Second

// openViews readies the views of a run whose guest is about to start. It waits
// only for those that the snapshot needs; the others mount beside the start.
func (m *machine) openViews(ctx context.Context, r *run, snapshot string) {
	if r.boundary.Virtual || !r.views.Exist() {
		return
	}
	report := func(err error) {
		if err != nil {
			m.log.Error("cannot show the checkpoints inside the machine", "error", err)
		}
	}
	needed := map[string]string{}
	if snapshot != "" {
		entries, _ := os.ReadDir(snapshot) // the load reports a snapshot that cannot be read
		for _, e := range entries {
			if id, ok := strings.CutPrefix(e.Name(), snapshotView); ok {
				needed[id] = filepath.Join(snapshot, e.Name())
			}
		}
	}
	report(r.addViews(ctx, needed))
	latest, err := m.latestCheckpoints(ctx)
	report(err)
	missing := r.missingViews(latest)
	for id := range needed {
		delete(missing, id)
	}
	r.mounting.Go(func() { report(r.addViews(ctx, missing)) })
}

// startView mounts a new checkpoint while the caller makes it durable, so that the
// showCheckpoints which must follow has little left to wait for.
func (m *machine) startView(ctx context.Context, c store.Checkpoint) {
	r := m.run
	if r == nil || c.Automatic || !r.views.Exist() {
		return
	}
	r.mounting.Wait()
	if shown, err := r.views.List(); err == nil && !slices.Contains(shown, c.ID) {
		r.mounting.Go(func() { _ = r.addViews(ctx, r.missingViews([]store.Checkpoint{c})) }) // showCheckpoints tries again
	}
}

// missingViews returns the disk files, by id, of the checkpoints that are not shown.
func (r *run) missingViews(checkpoints []store.Checkpoint) map[string]string {
	missing := map[string]string{}
	for _, c := range checkpoints {
		if file := r.mg.cfg.Pool.Path(disk.Disks, c.Disk); !r.views.Shows(c.ID, file) {
			missing[c.ID] = file
		}
	}
	return missing
}

func (r *run) addViews(ctx context.Context, files map[string]string) error {
	if len(files) == 0 {
		return nil
	}
	base, err := r.mg.bases.Mount(ctx, r.spec.Image)
	if err != nil {
		return err
	}
	var mounts errgroup.Group
	for id, file := range files {
		mounts.Go(func() error { return r.views.Add(id, base, file) })
	}
	return mounts.Wait()
}

// mountViews shows the latest checkpoints, and removes the other views.
func (m *machine) mountViews(ctx context.Context, latest []store.Checkpoint) error {
	r := m.run
	r.mounting.Wait()
	if !r.views.Exist() {
		return nil
	}
	shown, err := r.views.List()
	if err != nil {
		return err
	}
	missing := r.missingViews(latest)
	var stale []string
	for _, id := range shown {
		if file, wrong := missing[id]; wrong {
			delete(missing, id)
			err = errors.Join(err, m.replaceView(ctx, id, file))
		} else if !slices.ContainsFunc(latest, func(c store.Checkpoint) bool { return c.ID == id }) {
			stale = append(stale, id)
		}
	}
	added := make(chan error, 1)
	go func() { added <- r.addViews(ctx, missing) }()
	return errors.Join(err, m.removeViews(ctx, stale), <-added)
}

// replaceView is for a copy that still uses its source's view when it makes its
// own checkpoint of that id. The guest must learn of it before it is next saved.
func (m *machine) replaceView(ctx context.Context, id, file string) error {
	return m.askAboutViews(ctx, func(ctx context.Context) error {
		return errors.Join(m.run.addViews(ctx, map[string]string{id: file}), m.link.agent.ForgetViews(ctx, []string{id}))
	})
}

// removeViews leaves up to maxViews that are in use. The host cannot tell use from
// gVisor's cache of files that were read once, so it asks the agent.
func (m *machine) removeViews(ctx context.Context, ids []string) (err error) {
	views := m.run.views
	touched := slices.DeleteFunc(ids, func(id string) bool {
		gone, removeErr := views.RemoveUnused(id)
		err = errors.Join(err, removeErr)
		return gone
	})
	if len(touched) == 0 {
		return err
	}
	return errors.Join(err, m.askAboutViews(ctx, func(ctx context.Context) error {
		busy, err := m.link.agent.BusyViews(ctx, touched)
		if err != nil {
			return err
		}
		if busy = busy[:min(len(busy), maxViews)]; len(busy) > 0 {
			m.revisitViews()
		}
		unused := slices.DeleteFunc(touched, func(id string) bool { return slices.Contains(busy, id) })
		for _, id := range unused {
			err = errors.Join(err, views.Remove(id))
		}
		return errors.Join(err, m.link.agent.ForgetViews(ctx, unused))
	}))
}

// revisitViews comes back for the views that were in use.
func (m *machine) revisitViews() {
	r := m.run
	if r.revisit != nil {
		r.revisit.Stop()
	}
	r.revisit = time.AfterFunc(revisitAfter, func() {
		m.inBackground("remove views", func(ctx context.Context) error {
			if m.run == r {
				m.showCheckpoints(ctx)
			}
			return nil
		})
	})
}

// keepViews adds to a snapshot, just written, the disks of the views that it needs.
// A save empties gVisor's cache, so those are the ones that it still has open.
func (r *run) keepViews(snapshot string) error {
	r.mounting.Wait()
	ids, err := r.views.List()
	if err != nil || len(ids) == 0 {
		return err
	}
	descriptors := filepath.Join("/proc", strconv.Itoa(r.instance.PID()), "fd")
	entries, err := os.ReadDir(descriptors)
	if err != nil {
		return err
	}
	var open []os.FileInfo
	for _, e := range entries {
		if info, err := os.Stat(filepath.Join(descriptors, e.Name())); err == nil && info.IsDir() {
			open = append(open, info)
		}
	}
	for _, id := range ids {
		root, err := os.Stat(r.views.Path(id))
		if err == nil && slices.ContainsFunc(open, func(info os.FileInfo) bool { return os.SameFile(info, root) }) {
			err = os.Link(r.views.File(id), filepath.Join(snapshot, snapshotView+id))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
