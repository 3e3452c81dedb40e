package machine

import (
	"context"
	"errors"
	"slices"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/store"
)

const eventMoved = "moved"

// leaveAttempts allows for a volume's filesystem, which can write once more as it ends.
const leaveAttempts = 3

var errVolumeWritten = fault.New(fault.Conflict, "a volume was being written during the move, so nothing has moved; try again")

// leave needs the machines' jobs and turns.
func (d *departure) leave(ctx context.Context) (err error) {
	steady := context.WithoutCancel(ctx)
	for _, m := range d.machines {
		if !isSettled(m.row) {
			return notFound(m.ref)
		}
		if d.notes[m.ref.Name], err = m.sleepForMove(steady, d.mayStop); err != nil {
			return err
		}
	}
	for range leaveAttempts {
		if err := d.send(ctx, true); err != nil {
			return err
		}
		// A backup of a volume that ended after the commit would undo it.
		var jobs []*backupJob
		for _, v := range d.group.volumes {
			jobs = append(jobs, d.mg.volumeJob(v.ID))
		}
		if err = holding(ctx, jobs, (*backupJob).exclusively, func(context.Context) error { return d.handOver(steady) }); !errors.Is(err, errVolumeWritten) {
			break
		}
	}
	return err
}

// handOver commits the move, and removes what this node has of the group.
func (d *departure) handOver(ctx context.Context) error {
	mg := d.mg
	var files []file
	var steps []func(*store.Queries) error
	for _, m := range d.machines {
		own, err := m.ownFiles(ctx, mg.cfg.Store.Read)
		if err != nil {
			return err
		}
		files, steps = append(append(files, diskFile(m.row.Disk)), own...), append(steps, m.givenTo(ctx, d.to))
	}
	copies, err := d.commit(ctx, steps)
	if err != nil {
		return err
	}
	for _, f := range files {
		err = errors.Join(err, mg.cfg.Pool.Remove(f.area, f.id))
	}
	for _, v := range d.group.volumes {
		err = errors.Join(err, mg.dropVolume(v.ID, copies[v.ID]))
		mg.cfg.Meter.Retire(chargedToVolume(v))
	}
	if err != nil {
		mg.cfg.Log.Error("cannot clean up", "error", err)
	}
	for _, m := range d.machines {
		m.leftFor(d.to)
	}
	mg.spawn(mg.collect)
	return nil
}

// commit returns the ids of the volumes' copies, by their own.
func (d *departure) commit(ctx context.Context, steps []func(*store.Queries) error) (copies map[string]string, _ error) {
	mg, copies := d.mg, map[string]string{}
	mg.volumes.mu.Lock()
	defer mg.volumes.mu.Unlock()
	if err := d.checkClosedLocked(); err != nil {
		return nil, err
	}
	return copies, mg.cfg.Store.Write(ctx, func(q *store.Queries) error {
		for _, v := range d.group.volumes {
			last, err := q.GetVolumeBackup(ctx, v.ID)
			switch {
			case errors.Is(err, store.ErrNotFound):
				return errGroupChanged
			case err != nil:
				return err
			case mg.volumeChanged(last):
				return errVolumeWritten
			}
			copies[v.ID] = last.Disk
			if err := giveVolume(ctx, q, v.ID, mg.node(), d.to); err != nil {
				return err
			}
		}
		for _, step := range steps {
			if err := step(q); err != nil {
				return err
			}
		}
		return checkTaker(ctx, q, mg.node(), d.to)
	})
}

var errGroupChanged = fault.New(fault.Conflict, "a volume was attached, moved or deleted meanwhile, so nothing has moved; try again")

// checkClosedLocked sees that the group holds no other volume, and that nothing else holds
// one of its own. It needs the volumes' mu.
func (d *departure) checkClosedLocked() error {
	for _, m := range d.machines {
		if slices.ContainsFunc(attachmentsOf(m.row), func(a Attachment) bool { return !d.group.hasVolume(a.ID) }) {
			return errGroupChanged
		}
	}
	if len(d.group.volumes) == 0 {
		return nil
	}
	users, hs := d.mg.volumeUsers(), &d.mg.volumes.helpers
	for _, v := range d.group.volumes {
		if slices.ContainsFunc(users[v.ID], func(u VolumeUser) bool { return !d.group.hasMachine(u.Machine) }) {
			return errGroupChanged
		}
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if len(hs.whereLocked(func(h *volumeHelper) bool { return d.group.hasVolume(h.disk) })) > 0 {
		return errVolumeWritten
	}
	return nil
}

// giveVolume passes a volume on as its last backup, if it is still that node's.
func giveVolume(ctx context.Context, q *store.Queries, id, from, to string) error {
	if row, err := q.GetVolumeByID(ctx, id); err != nil {
		return err
	} else if row.Node != from {
		return errGroupChanged
	}
	if _, err := RewindVolume(ctx, q, id, to); err != nil {
		return err
	}
	return meter.Disown(ctx, q, from, id)
}

func chargedToVolume(row store.Volume) meter.Subject {
	return meter.Subject{Org: row.Org, ID: row.ID, Kind: meter.Volume, Name: row.Name, Created: store.TimeOf(row.CreatedAt)}
}

func movedMessage(from, to string) string {
	return "the machine was moved from the node " + from + " to " + to
}

// givenTo returns a machine's part of the commit. It needs the turn and a whole backup.
func (m *machine) givenTo(ctx context.Context, node string) func(*store.Queries) error {
	row, markOffloaded := m.row, m.markOffloaded(ctx)
	var reached []byte
	if guard := m.egress.guard.Load(); guard != nil {
		reached = guard.Save(egress.Minor)
		guard.Unsave() // for a commit that fails
	}
	return func(q *store.Queries) error {
		if reached != nil {
			if err := q.SaveEgressRecords(ctx, store.SaveEgressRecordsParams{Machine: row.ID, State: string(reached)}); err != nil {
				return err
			}
		}
		return errors.Join(
			markOffloaded(q),
			q.SaveMachine(ctx, row), // the database may be behind
			q.GiveMachineToNode(ctx, store.GiveMachineToNodeParams{ID: row.ID, Node: node}),
			meter.Disown(ctx, q, row.Node, row.ID),
			recordEvent(ctx, q, row.ID, eventMoved, movedMessage(row.Node, node)))
	}
}

// leftFor lets go of a machine that is recorded as another node's. The watchers hear of it
// first, so that they do not take the end of its connections for its own.
func (m *machine) leftFor(node string) {
	mg, row := m.mg, m.row
	row.Node = node
	m.publish(row)
	m.dropLink()
	m.forget()
	mg.peering.cutForbidden(m)
	mg.cfg.Meter.Retire(chargedTo(row))
	m.log.Info("the machine has moved", "to", node)
	m.emit("machine."+eventMoved, movedMessage(mg.node(), node), journal.Detail{"from": mg.node(), "to": node})
}

// ImagesOn lists the images that a node answers for.
func (mg *Manager) ImagesOn(ctx context.Context, node string) (all []Owner, _ error) {
	rows, err := mg.cfg.Store.Read.ImagesOnNode(ctx, node)
	for _, row := range rows {
		all = append(all, Owner{Kind: OwnerImage, Org: row.Org, Name: row.Name, Node: node})
	}
	return all, err
}

// MoveImage gives one of this node's images to another, once it has been read back from the
// bucket. That node fetches it at its first use.
func (mg *Manager) MoveImage(ctx context.Context, image Owner, to string) error {
	ref := Ref{Org: image.Org, Name: image.Name}
	row, err := mg.findImage(ctx, ref)
	if err != nil {
		return err
	}
	j := mg.imageJob(row)
	for range 2 { // the second sends again what the first finds damaged
		err = j.now(ctx, func(ctx context.Context) error {
			if err := mg.backUpImage(ctx, j, ref); err != nil {
				return err
			}
			return mg.check(ctx, filesOfImage(row))
		})
		if err == nil {
			defer mg.spawn(mg.collect)
			return mg.writeImages(ctx, ref.Org, func(q *store.Queries) error { return giveImage(ctx, q, image, to) })
		}
	}
	return err
}

// giveImage needs the lock of writeImages.
func giveImage(ctx context.Context, q *store.Queries, image Owner, to string) error {
	row, err := q.GetImage(ctx, store.GetImageParams{Org: image.Org, Name: image.Name})
	if errors.Is(err, store.ErrNotFound) || err == nil && row.Node != image.Node {
		return fault.New(fault.NotFound, "the image %q has been deleted or replaced", image.Name)
	} else if err != nil {
		return err
	}
	if err := RewindImage(ctx, q, row, to); errors.Is(err, ErrNoBackup) {
		return errUnbacked(image)
	} else if err != nil {
		return err
	}
	return errors.Join(meter.Disown(ctx, q, image.Node, "image:"+row.Name), checkTaker(ctx, q, "", to))
}
