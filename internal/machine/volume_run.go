package machine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/wire"
)

const eventMemoryLeftOut = "memory_left_out"

// describeVolumes is what a driver needs to know of a run's volumes.
func (r *run) describeVolumes(list attachments) (volumes []driver.Volume) {
	for place, a := range list {
		volumes = append(volumes, driver.Volume{Root: r.volumes.Files(place), File: r.mg.cfg.Pool.Path(disk.Disks, a.ID), ReadOnly: a.ReadOnly})
	}
	return volumes
}

// guestVolumes is what the agent needs to know of them.
func guestVolumes(row store.Machine) (volumes []wire.Volume) {
	for _, a := range parseAttachments(row.Volumes) {
		volumes = append(volumes, wire.Volume{Name: a.Volume, Path: a.Path, ReadOnly: a.ReadOnly, Open: row.Sandbox != ""})
	}
	return volumes
}

// openVolumes readies the volumes of a run whose guest is about to start.
func (m *machine) openVolumes(ctx context.Context, r *run, row store.Machine) error {
	for place, a := range parseAttachments(row.Volumes) {
		if err := m.mg.evictHelpers(a.ID, false); err != nil {
			return err
		}
		volume, err := m.mg.findVolume(ctx, Ref{Org: row.Org, Name: a.Volume})
		if err == nil {
			err = m.checkBoundary(volume)
		}
		switch {
		case err != nil:
		case a.ReadOnly:
			err = m.replay(ctx, r, row, volume)
		case r.boundary.Virtual && !volume.VMWritten:
			err = m.mg.cfg.Store.Write(ctx, func(q *store.Queries) error { return q.MarkVolumeVMWritten(ctx, volume.ID) })
		}
		if err == nil && !r.boundary.Virtual {
			err = r.volumes.Mount(ctx, place, r.spec.Volumes[place].File, a.ReadOnly)
		}
		if err != nil {
			return fmt.Errorf("open volume %s: %w", a.Volume, err)
		}
	}
	return nil
}

// replay empties the journal of a volume whose writer ended without doing so. Every
// reader comes this way, so none has a volume open that needs it.
func (m *machine) replay(ctx context.Context, r *run, row store.Machine, volume store.Volume) error {
	pool := m.mg.cfg.Pool
	_, err, _ := m.mg.volumes.replays.Do(volume.ID, func() (any, error) {
		return nil, pool.Replay(ctx, volume.ID, func(clone string) error {
			if volume.VMWritten {
				return m.mg.replayInHelper(ctx, row, Attachment{ID: clone})
			}
			return r.volumes.Replay(ctx, pool.Path(disk.Disks, clone))
		})
	})
	if _, refused := errors.AsType[*wire.Error](err); refused {
		m.log.Error("cannot replay a journal", "volume", volume.Name, "error", err)
		return fault.New(fault.Conflict, "volume %q cannot be read, since its last writer left its filesystem damaged; "+
			"to boot without it, run: roost volume detach %s %[1]s", volume.Name, m.ref.Name)
	}
	return err
}

// replayInHelper boots a VM like the machine of row to do what the host must not.
func (mg *Manager) replayInHelper(ctx context.Context, row store.Machine, volume Attachment) (err error) {
	row.Run, row.Disk = newRunName("replay-"+newID()), newID()
	r, err := mg.bootHelper(ctx, row, attachments{volume})
	defer func() { err = errors.Join(err, r.end(ctx), mg.cfg.Pool.Remove(disk.Disks, row.Disk)) }()
	if err != nil {
		return fmt.Errorf("boot a helper: %w", err)
	}
	l := mg.newLink()
	defer l.close()
	l.plug(r.instance)
	return r.ask(ctx, memoryTimeout, l.agent.ReplayVolume)
}

// explainMount turns an agent's failure to mount a volume into an error for the user.
func explainMount(row store.Machine, err error) error {
	e, ok := errors.AsType[*wire.Error](err)
	if !ok || e.Code != wire.CodeVolume {
		return err
	}
	cause := strings.Join(strings.FieldsFunc(e.Message, unicode.IsControl), " ")
	remedy := "attach it at another path, or run: roost volume detach " + row.Name + " VOLUME"
	if row.Intent == intentCreate {
		remedy = "choose another path"
	}
	return fault.New(fault.Conflict, "%q cannot mount %.400s; %s", row.Name, cause, remedy)
}

// syncMountedVolumes writes back what the host has cached of the volumes that it mounts.
func (r *run) syncMountedVolumes() error {
	if r == nil {
		return nil
	}
	return r.volumes.Sync()
}

// persistVolumes is persist for the volumes.
func (m *machine) persistVolumes() error {
	err := m.run.syncMountedVolumes()
	for _, a := range parseAttachments(m.row.Volumes).writable() {
		err = errors.Join(err, m.mg.cfg.Pool.Sync(disk.Disks, a.ID))
	}
	return err
}

// partWithVolumes lets a guest that is being destroyed finish its writes to volumes,
// which outlive it. It gets the time that a stop would give it.
func (m *machine) partWithVolumes(ctx context.Context) {
	if m.run == nil || m.row.Intent != intentDestroy || len(parseAttachments(m.row.Volumes).writable()) == 0 {
		return
	}
	if err := errors.Join(m.shutDown(ctx), m.persistVolumes()); err != nil {
		m.log.Warn("the guest could not shut down, so its volumes may lack writes that it had not synced", "cause", err)
	}
}

// memoryFits reports whether a checkpoint can keep the machine's memory. A restore
// leaves volumes as they are, and memory that has one mounted would damage it.
func (m *machine) memoryFits(ctx context.Context) bool {
	if m.row.Volumes != "" {
		m.event(ctx, eventMemoryLeftOut, nil, "a checkpoint was to keep the memory and keeps only the disk, because a machine with volumes boots when it is restored")
	}
	return m.row.Volumes == ""
}

func errMemoryHasVolumes(ref Ref) error {
	return fault.New(fault.Conflict, "the memory of %q cannot be kept, because it has volumes mounted that would change without it; "+
		"leave out --memory, or first run: roost volume detach %[1]s VOLUME --restart", ref.Name)
}
