package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/wire"
)

// helperPatience is how long a call waits for a helper's place.
const helperPatience = 30 * time.Second

// errNotYet makes a call look again at who has the volume.
var errNotYet = errors.New("the volume is changing hands")

// volumeAccess is one call's way to a volume's files.
type volumeAccess struct {
	files guest.Volume
	run   *run
	// life ends, with the reason, when the way is cut.
	life    context.Context
	release func()
}

// ReadVolume lets f read the files of the volume with an id. It wakes no machine: where the
// writer sleeps, f sees the volume as that left it.
func (mg *Manager) ReadVolume(ctx context.Context, id string, f func(context.Context, guest.Volume) error) error {
	return mg.useVolume(ctx, id, false, f)
}

// WriteVolume lets f change them, and makes that durable. It wakes the volume's writer, and
// is refused while the volume has a reader, or is in the memory of a paused sandbox.
func (mg *Manager) WriteVolume(ctx context.Context, id string, f func(context.Context, guest.Volume) error) error {
	return mg.useVolume(ctx, id, true, f)
}

func (mg *Manager) useVolume(ctx context.Context, id string, write bool, f func(context.Context, guest.Volume) error) error {
	a, err := mg.reachVolume(ctx, id, write)
	for end := time.Now().Add(helperPatience); errors.Is(err, errNotYet); a, err = mg.reachVolume(ctx, id, write) {
		if time.Now().After(end) {
			return fault.New(fault.Unavailable, "the server has as many volumes open as it can; try again when other transfers have ended")
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if err != nil {
		return err
	}
	defer a.release()
	ctx, cut := context.WithCancelCause(ctx)
	defer cut(nil)
	defer context.AfterFunc(a.life, func() { cut(context.Cause(a.life)) })()
	err = f(ctx, a.files)
	switch e, _ := errors.AsType[*wire.Error](err); {
	case e != nil && e.Code == "ENOSYS":
		return fault.New(fault.Conflict, "the machine that has this volume runs an agent from before such calls; run: roost restart MACHINE")
	case err != nil && e == nil && a.life.Err() != nil:
		return context.Cause(a.life)
	case errors.Is(err, guest.ErrLost):
		return fault.New(fault.Unavailable, "the machine that had the volume ended before this call did; try again")
	case err != nil || !write:
		return err
	}
	// A mount that goes meanwhile is synced as it goes.
	if err := a.run.syncMountedVolumes(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return mg.cfg.Pool.Sync(disk.Disks, id)
}

// reachVolume goes through the volume's running writer, or else through a helper.
func (mg *Manager) reachVolume(ctx context.Context, id string, write bool) (volumeAccess, error) {
	volume, err := mg.findVolumeByID(ctx, id)
	if err == nil {
		err = mg.checkOwn(volume)
	}
	if err == nil {
		err = mg.awaitVolume(ctx, id)
	}
	if err != nil {
		return volumeAccess{}, err
	}
	var (
		access volumeAccess
		helper *volumeHelper
	)
	if users := mg.volumeUsers()[id]; len(users) == 0 {
		helper, err = mg.helperFor(ctx, id, nil, write)
	} else if m, missing := mg.find(Ref{Org: volume.Org, Name: users[0].Machine}); missing != nil {
		err = errNotYet
	} else if access = m.lendVolume(id, false); access.run == nil {
		entered := false
		err = m.inTurn(ctx, func(ctx context.Context) (err error) {
			entered = true
			if err := m.wakeForVolume(ctx, volume, write); err != nil {
				return err
			}
			if access = m.lendVolume(id, true); access.run == nil {
				helper, err = mg.helperFor(ctx, id, m, write)
			}
			return err
		})
		if !entered && fault.KindOf(err) == fault.NotFound {
			err = errNotYet
		}
	}
	if helper == nil {
		return access, err
	}
	return mg.awaitHelper(ctx, helper)
}

// wakeForVolume readies a machine whose memory has the volume writable, if the call can go
// no other way: only that memory may change the volume, and a clone of one that runs is stale at once.
func (m *machine) wakeForVolume(ctx context.Context, volume store.Volume, write bool) error {
	running := m.state() == Running
	switch {
	case m.placeOf(volume.ID) < 0, running && m.run.ready, !running && (!write || m.row.Held):
		return nil
	case m.row.Held: // the last server died in its pause, which is about to be finished
		return errNotYet
	}
	err := m.wake(ctx)
	if err == nil || !strings.Contains(err.Error(), strconv.Quote(m.ref.Name)) {
		return err
	}
	// The caller may have no right to the machine's name.
	m.log.Warn("cannot wake for a volume", "volume", volume.Name, "cause", err)
	return fault.New(fault.KindOf(err), "the machine that has volume %q mounted cannot be woken; for the reason, run: roost wake MACHINE", volume.Name)
}

// placeOf says where the machine's memory has a volume writable, or -1. It needs the turn or mu.
func (m *machine) placeOf(id string) int {
	if m.state() == Stopped {
		return -1
	}
	return slices.IndexFunc(parseAttachments(m.row.Volumes), func(a Attachment) bool { return a.ID == id && !a.ReadOnly })
}

// lendVolume returns the zero value unless the machine runs with the volume writable.
func (m *machine) lendVolume(id string, inTurn bool) volumeAccess {
	// A sleep cuts the call, which would otherwise wait for a wake or ask for one.
	life, end := context.WithCancelCause(context.Background())
	stop := m.mg.Watch(func(c Change) {
		if c.Before.Org == m.ref.Org && c.Before.Name == m.ref.Name && c.After.State != Running {
			end(fault.New(fault.Unavailable, "the machine that has the volume stopped running before this call had ended; try again"))
		}
	})
	m.mu.Lock()
	place, r := m.placeOf(id), m.run
	var lease *Lease
	if place >= 0 && m.state() == Running && (inTurn || m.admitting) && !r.ended() {
		lease = m.leaseLocked()
		lease.attached = true
		m.attached++
	}
	m.mu.Unlock()
	if lease == nil {
		stop()
		return volumeAccess{}
	}
	return volumeAccess{files: lease.Guest().Volume(place), run: r, life: life, release: func() {
		stop()
		lease.Release()
	}}
}

// helperFor joins or starts a helper. holder is a machine with a lock on the volume, in its
// turn, or nil for none. So no machine is on its way to mounting the volume, and one that
// comes later finds the helper to evict.
func (mg *Manager) helperFor(ctx context.Context, id string, holder *machine, write bool) (*volumeHelper, error) {
	mg.volumes.mu.Lock()
	defer mg.volumes.mu.Unlock()
	volume, err := mg.findVolumeByID(ctx, id)
	if err != nil {
		return nil, err
	}
	if err := mg.checkHere(ctx, volume); err != nil { // it may have left with its machine meanwhile
		return nil, err
	}
	users := mg.volumeUsers()[id]
	if (holder == nil) != (len(users) == 0) || holder != nil && users[0].Machine != holder.ref.Name {
		return nil, errNotYet
	}
	h := &volumeHelper{volume: volume, isolation: mg.helperIsolation(volume), disk: id, ready: make(chan struct{}), gone: make(chan struct{})}
	marks := mg.cfg.Boundaries[h.isolation].Virtual && !volume.VMWritten
	if refusal := holder.keepsVolume(volume, users); refusal != nil && write {
		return nil, refusal
	} else if refusal != nil {
		row := holder.row
		h.disk, h.stamp = newID(), fmt.Sprint(row.ID, row.Run, row.Snapshot, row.LastRunningAt, row.UpdatedAt)
	} else if marks && !write {
		// Only a write is worth leaving the volume to VMs for good.
		info, err := os.Stat(mg.cfg.Pool.Path(disk.Disks, id))
		if err != nil {
			return nil, err
		}
		h.disk, h.stamp = newID(), info.ModTime().String()
	}
	h.life, h.end = context.WithCancelCause(context.Background())
	if joined := mg.volumes.helpers.join(h); joined == nil {
		return nil, errNotYet
	} else if joined != h {
		return joined, nil
	}
	if h.hasClone() {
		if holder != nil {
			err = holder.run.syncMountedVolumes()
		}
		err = errors.Join(err, mg.cfg.Pool.CloneDisk(id, h.disk))
	} else if marks {
		err = mg.cfg.Store.Write(ctx, func(q *store.Queries) error { return q.MarkVolumeVMWritten(ctx, id) })
	}
	if err != nil {
		h.end(err)
	}
	mg.spawn(func() { mg.keepHelper(h) })
	return h, nil
}

// keepsVolume says why nothing else may write to a volume that m, which may be nil, has a
// lock on and does not lend.
func (m *machine) keepsVolume(volume store.Volume, users []VolumeUser) error {
	if m == nil {
		return nil
	}
	if m.placeOf(volume.ID) >= 0 {
		return fault.New(fault.Conflict, "volume %q can be read but not changed while %q, which has it mounted, is paused; resume it with Sandbox.connect, or kill it", volume.Name, m.ref.Name)
	}
	if i := slices.IndexFunc(users, func(u VolumeUser) bool { return u.ReadOnly }); i >= 0 {
		return fault.New(fault.Conflict, "volume %q can be read but not changed while %q is a reader of it; %s", volume.Name, users[i].Machine, howToFree(users[i:]))
	}
	return nil
}

func (mg *Manager) awaitHelper(ctx context.Context, h *volumeHelper) (_ volumeAccess, err error) {
	release := func() { mg.volumes.helpers.leave(h) }
	select {
	case <-h.ready:
		if err = context.Cause(h.life); err == nil {
			return volumeAccess{files: h.link.agent.Volume(0), run: h.run, life: h.life, release: release}, nil
		}
	case <-h.life.Done():
		err = context.Cause(h.life)
	case <-mg.closing.Done():
		err = errClosing
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	release()
	if errors.Is(err, errVolumeTaken) {
		err = errNotYet
	}
	return volumeAccess{}, err
}
