package machine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// The bounds of helpers at once, on the node and in one organization.
	maxVolumeHelpers, maxOrgVolumeHelpers = 8, 4
	// helperLinger is how long one waits for the next call. A VM costs more to boot again.
	helperLinger, virtualHelperLinger = 5 * time.Second, 20 * time.Second
	// helperGrace is how long the calls in progress may keep a machine from its volume.
	helperGrace = 500 * time.Millisecond
)

var (
	errVolumeTaken   = fault.New(fault.Unavailable, "a machine took the volume before this call had ended; try again")
	errVolumeDeleted = fault.New(fault.NotFound, "the volume has been deleted")
	errHelperRetired = errors.New("the helper is no longer needed")
)

// volumeHelper is a machine that runs nothing but its agent, to reach the files of a volume
// that no running machine has. No record names its run or its disks, so start-up clears
// away what a crash leaves.
type volumeHelper struct {
	volume    store.Volume
	isolation string
	// disk is the volume's own, or else a clone that is thrown away. Then stamp says which
	// state of the volume the clone has.
	disk, stamp string

	life context.Context
	end  context.CancelCauseFunc
	// ready is closed once run and link are set, and gone when the host is rid of them.
	ready, gone chan struct{}
	run         *run
	link        *link

	// These need the mu of the helpers.
	calls    int
	lastUsed time.Time
}

func (h *volumeHelper) hasClone() bool { return h.disk != h.volume.ID }

type volumeHelpers struct {
	// mu comes after the volumes' own.
	mu  sync.Mutex
	all map[*volumeHelper]struct{}
}

func (hs *volumeHelpers) whereLocked(wanted func(*volumeHelper) bool) []*volumeHelper {
	return slices.DeleteFunc(slices.Collect(maps.Keys(hs.all)), func(h *volumeHelper) bool { return !wanted(h) })
}

// join counts one more call on the helper that is like h, or else on h, which the caller must
// then start. It returns nil while the volume's last helper ends, or there is no room.
func (hs *volumeHelpers) join(h *volumeHelper) *volumeHelper {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	blocked := false
	for other := range hs.all {
		switch {
		case other.volume.ID != h.volume.ID:
		case other.stamp == h.stamp && other.life.Err() == nil:
			other.calls++
			return other
		case other.calls == 0 || !other.hasClone():
			other.end(errVolumeTaken)
			blocked = blocked || !other.hasClone()
		}
	}
	if blocked || !hs.makeRoomLocked(h.volume.Org) {
		return nil
	}
	if hs.all == nil {
		hs.all = map[*volumeHelper]struct{}{}
	}
	hs.all[h], h.calls = struct{}{}, 1
	return h
}

// makeRoomLocked reports whether there is room for one more. If not, it sees that the one
// which has been idle longest is ending.
func (hs *volumeHelpers) makeRoomLocked(org string) bool {
	rivals := hs.whereLocked(func(h *volumeHelper) bool { return h.volume.Org == org })
	if len(rivals) < maxOrgVolumeHelpers {
		if len(hs.all) < maxVolumeHelpers {
			return true
		}
		rivals = slices.Collect(maps.Keys(hs.all))
	}
	if idle := slices.DeleteFunc(rivals, func(h *volumeHelper) bool { return h.calls > 0 }); len(idle) > 0 {
		slices.MinFunc(idle, func(a, b *volumeHelper) int { return a.lastUsed.Compare(b.lastUsed) }).end(errHelperRetired)
	}
	return false
}

func (hs *volumeHelpers) leave(h *volumeHelper) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	h.calls--
	h.lastUsed = time.Now()
}

// retireIfIdle ends a helper that has had no call for so long.
func (hs *volumeHelpers) retireIfIdle(h *volumeHelper, idle time.Duration, cause error) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if h.calls == 0 && time.Since(h.lastUsed) >= idle {
		h.end(cause)
	}
}

func (hs *volumeHelpers) forget(h *volumeHelper) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	delete(hs.all, h)
	close(h.gone)
}

// evictHelpers returns once no helper has the volume's disk. For a machine, the calls in
// progress get a moment to end, and those who read a clone go on.
func (mg *Manager) evictHelpers(id string, deleted bool) error {
	hs := &mg.volumes.helpers
	hs.mu.Lock()
	found := hs.whereLocked(func(h *volumeHelper) bool { return h.volume.ID == id && (deleted || !h.hasClone()) })
	hs.mu.Unlock()
	for _, h := range found {
		if deleted {
			h.end(errVolumeDeleted)
		}
		for end := time.Now().Add(helperGrace); h.life.Err() == nil && isClosed(h.ready) && time.Now().Before(end); time.Sleep(2 * time.Millisecond) {
			hs.retireIfIdle(h, 0, errVolumeTaken)
		}
		h.end(errVolumeTaken)
		select {
		case <-h.gone:
		case <-mg.closing.Done():
			return errClosing
		}
	}
	return nil
}

// helperIsolation keeps a volume fit for both boundaries where it can: a VM helps only if
// one has written the volume, or the server has nothing else.
func (mg *Manager) helperIsolation(volume store.Volume) string {
	found := mg.cfg.Host.Isolation
	for name, b := range mg.cfg.Boundaries {
		if b.Virtual == volume.VMWritten && (b.Virtual || b.Runtime != "") {
			found = name
		}
	}
	return found
}

// mountForHelper mounts a helper's volumes on the host, if its boundary has them there.
func (r *run) mountForHelper(ctx context.Context, volumes attachments) error {
	if r.boundary.Virtual {
		return nil
	}
	for place, a := range volumes {
		if err := r.volumes.Mount(ctx, place, r.spec.Volumes[place].File, a.ReadOnly); err != nil {
			return err
		}
	}
	return nil
}

// keepHelper is the whole life of a helper.
func (mg *Manager) keepHelper(h *volumeHelper) {
	defer mg.volumes.helpers.forget(h)
	defer context.AfterFunc(mg.closing, func() { h.end(errClosing) })()
	var err error
	if h.life.Err() == nil {
		err = mg.runHelper(h)
	}
	if h.hasClone() {
		err = errors.Join(err, mg.cfg.Pool.Remove(disk.Disks, h.disk))
	} else {
		mg.volumeJob(h.volume.ID).nudge()
	}
	if err != nil {
		mg.cfg.Log.Error("cannot clean up", "volume", h.volume.Name, "error", err)
	}
}

// runHelper ends h with what went wrong, and returns the failures of its clean-up.
func (mg *Manager) runHelper(h *volumeHelper) error {
	// A boot that is cut short fails in ways of its own, so only the wait for the agent is.
	steady := context.WithoutCancel(h.life)
	base, release, err := mg.useImage(steady, Ref{Org: h.volume.Org, Name: image.Base})
	if err != nil {
		h.end(err)
		return nil
	}
	defer release()
	if !mg.makeMemory(steady, 0) {
		h.end(fault.New(fault.Unavailable, "the server is too short of memory to open volume %q; try again when machines have fallen asleep", h.volume.Name))
		return nil
	}
	row := store.Machine{
		Org: h.volume.Org, Isolation: h.isolation, ImageDigest: base.Digest, Processes: DefaultProcesses,
		Run: newRunName("volume-" + newID()), Disk: newID(),
	}
	h.link = mg.newLink()
	if h.run, err = mg.bootHelper(steady, row, attachments{{ID: h.disk}}); err == nil {
		h.link.plug(h.run.instance)
		err = h.run.ask(h.life, agentTimeout, h.link.agent.OpenVolume)
	}
	if _, refused := errors.AsType[*wire.Error](err); refused {
		mg.cfg.Log.Error("cannot open a volume", "volume", h.volume.Name, "error", err)
		h.end(fault.New(fault.Conflict, "volume %q cannot be read, since its last writer left its filesystem damaged", h.volume.Name))
	} else if err != nil {
		h.end(fmt.Errorf("boot a helper for volume %s: %w", h.volume.Name, err))
	} else {
		close(h.ready)
		mg.watchHelper(h)
	}
	h.link.close()
	return errors.Join(h.run.end(steady), mg.cfg.Pool.Remove(disk.Disks, row.Disk))
}

// watchHelper returns when the helper is to go.
func (mg *Manager) watchHelper(h *volumeHelper) {
	linger := helperLinger
	if h.run.boundary.Virtual {
		linger = virtualHelperLinger
	}
	for h.life.Err() == nil {
		select {
		case <-h.life.Done():
		case <-h.run.instance.Done():
			h.end(fault.New(fault.Unavailable, "the machine that had volume %q open has ended; try again", h.volume.Name))
		case <-time.After(time.Second):
			mg.volumes.helpers.retireIfIdle(h, linger, errHelperRetired)
		}
	}
	if h.run.boundary.Virtual && !h.hasClone() {
		// This empties the journal. What was acknowledged is safe without it.
		_ = h.run.ask(context.WithoutCancel(h.life), drainTimeout, h.link.agent.Shutdown)
	}
}
