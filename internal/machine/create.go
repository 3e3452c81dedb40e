package machine

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/timing"
)

// Machines' uids come from a range that systemd and the usual subordinate ids
// leave unused. They are random, so that servers on one host keep apart.
const (
	firstUID = 0x7000_0000
	uidCount = 0x0ffe_0000
)

// Create makes a machine and boots it.
func (mg *Manager) Create(ctx context.Context, ref Ref, opts Options) (Info, error) {
	if err := checkName(ref.Name); err != nil {
		return Info{}, err
	}
	from, release, err := mg.useImage(ctx, Ref{Org: ref.Org, Name: cmp.Or(opts.Image, mg.DefaultImage())})
	if err != nil {
		return Info{}, err
	}
	defer release()
	if isTemplate(from) && opts.RefuseTemplate != nil {
		return Info{}, opts.RefuseTemplate
	}
	row, err := mg.describe(opts, from)
	if err != nil {
		return Info{}, err
	}
	row.Org = ref.Org
	if err := addNetworks(&row, opts.Networks); err != nil {
		return Info{}, err
	}
	if row.Egress, release, err = mg.keepPolicy(ctx, opts.Egress); err != nil {
		return Info{}, err
	}
	defer release()
	if err := mg.awaitMounts(ctx, ref.Org, opts.Volumes); err != nil {
		return Info{}, err
	}
	infos, err := mg.bear(context.WithoutCancel(ctx), row, []string{ref.Name}, func(ctx context.Context, born []*machine) error {
		born[0].becomeSandbox(opts.Sandbox)
		if err := born[0].takeVolumes(ctx, opts.Volumes); err != nil {
			return err
		}
		if isTemplate(from) {
			return born[0].launchTemplate(ctx, from)
		}
		return born[0].firstBoot(ctx)
	})
	if err != nil {
		return Info{}, err
	}
	return infos[0], nil
}

// bear makes machines like model, all of them or none. fill gives each its disk
// and its runtime.
func (mg *Manager) bear(ctx context.Context, model store.Machine, names []string, fill func(context.Context, []*machine) error) ([]Info, error) {
	born, err := mg.reserve(model, names)
	if err != nil {
		return nil, err
	}
	defer func() {
		for _, m := range born {
			m.endTurn()
		}
	}()
	if err := mg.bringUp(ctx, born, fill); err != nil {
		for _, m := range born {
			m.eraseUnborn(ctx)
			m.forget()
		}
		if fault.KindOf(err) == fault.Internal {
			born[0].log.Error("cannot create", "error", err)
			err = fault.New(fault.Internal, "could not create %q, and nothing was kept; the server's log has the cause, and roost doctor checks the host", names[0])
		}
		return nil, err
	}
	infos := make([]Info, len(born))
	for i, m := range born {
		infos[i] = m.info()
		mg.watchers.tell(Change{After: infos[i], Created: true})
	}
	return infos, nil
}

// reserve claims the names, and returns the new machines with their turns taken.
func (mg *Manager) reserve(model store.Machine, names []string) ([]*machine, error) {
	if err := mg.needDisk(context.Background(), model.Org, "make a machine"); err != nil {
		return nil, err
	}
	mg.mu.Lock()
	defer mg.mu.Unlock()
	if mg.closing.Err() != nil {
		return nil, errClosing
	}
	if model.Family != "" { // a fork from inside
		if err := checkCopies(model, len(names), mg.census.family(model.Family)); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		if mg.machines[Ref{Org: model.Org, Name: name}] != nil {
			return nil, errNameTaken(name)
		}
	}
	if err := mg.admitMakerLocked(model, names); err != nil {
		return nil, err
	}
	if err := mg.admitBirthsLocked(model.Org, len(names)); err != nil {
		return nil, err
	}
	born := make([]*machine, len(names))
	for i, name := range names {
		id, now := uuid.NewString(), time.Now().UnixMilli()
		born[i] = mg.newMachine(store.Machine{
			ID: id, Org: model.Org, Node: mg.node(), Name: name, UID: mg.unusedUIDLocked(),
			Parent: model.Name, ParentID: model.ID, Isolation: model.Isolation, IsolationReason: model.IsolationReason,
			Image: model.Image, ImageDigest: model.ImageDigest, ImageConfig: model.ImageConfig,
			Environment: model.Environment, Labels: model.Labels,
			CPUs: model.CPUs, MemoryBytes: model.MemoryBytes, DiskBytes: model.DiskBytes, Processes: model.Processes,
			NextCPUs: model.NextCPUs, NextMemoryBytes: model.NextMemoryBytes, NextDiskBytes: model.NextDiskBytes,
			Creator: model.Creator, Family: cmp.Or(model.Family, id), SelfForks: model.SelfForks, SelfCheckpoints: model.SelfCheckpoints,
			URLAuth: model.URLAuth, URLPrivateAccess: model.URLPrivateAccess, Privileges: model.Privileges, Resources: model.Resources,
			Egress: model.Egress, Networks: model.Networks, CreatorToken: model.CreatorToken, CreatorUser: model.CreatorUser,
			Branch: firstBranch, ForkPoint: model.ForkPoint, ForkBranch: model.ForkBranch, ForkCheckpoint: model.ForkCheckpoint,
			State: string(Stopped), Intent: intentCreate, Disk: newID(), CreatedAt: now, UpdatedAt: now,
		})
		born[i].turn <- struct{}{}
		mg.enrolLocked(born[i])
	}
	return born, nil
}

func (mg *Manager) unusedUIDLocked() int64 {
	uid := firstUID + rand.Int64N(uidCount)
	if mg.census.hasUID(uid) {
		return mg.unusedUIDLocked()
	}
	return uid
}

func (mg *Manager) bringUp(ctx context.Context, born []*machine, fill func(context.Context, []*machine) error) error {
	defer mg.stock.holdOff()()
	if err := mg.needSpace(ctx, "make a machine", lowSpace); err != nil {
		return err
	}
	// If a power cut undoes this, the files are orphans all the same.
	reserved := timing.Begin(ctx, "reserve the name")
	err := mg.cfg.Store.WriteQuickly(ctx, func(q *store.Queries) error { return mg.recordBirths(ctx, q, born) })
	if reserved(); err != nil {
		return err
	}
	if err := fill(ctx, born); err != nil {
		return err
	}
	defer timing.Begin(ctx, "commit")()
	return mg.cfg.Store.Write(ctx, func(q *store.Queries) error {
		for _, m := range born {
			row := startClock(m.row)
			row.Intent = ""
			m.publish(row)
			if err := q.SaveMachine(ctx, row); err != nil {
				return err
			}
		}
		return nil
	})
}

// launchNew starts a machine that is being born, on the disk that makeDisk makes. bringUp
// records the result.
func (m *machine) launchNew(ctx context.Context, from memory, makeDisk func(id string) error) error {
	var syncing errgroup.Group
	id := m.row.Disk
	l, err := m.launch(ctx, plan{row: m.row, from: from, makeDisk: func() error {
		if err := makeDisk(id); err != nil {
			return err
		}
		syncing.Go(func() error { return m.mg.cfg.Pool.Sync(disk.Disks, id) })
		return nil
	}})
	if err == nil {
		m.publish(l.row)
		m.take(l)
	}
	return errors.Join(err, syncing.Wait())
}

// launchCopy starts a machine that is being born from a capture.
func (m *machine) launchCopy(ctx context.Context, c capture) error {
	return m.launchNew(ctx, c.memory, func(id string) error { return m.mg.cfg.Pool.CloneDisk(c.disk, id) })
}

// launchBlank boots a machine that is being born on an empty disk.
func (m *machine) launchBlank(ctx context.Context) error {
	size := m.row.DiskBytes
	return m.launchNew(ctx, memory{}, func(id string) error { return m.mg.cfg.Pool.NewDisk(ctx, id, size) })
}

// Destroy deletes a machine with its disk and its checkpoints.
func (mg *Manager) Destroy(ctx context.Context, ref Ref) error {
	_, err := mg.operate(ctx, ref, func(m *machine, ctx context.Context) error { return m.destroy(ctx, false) })
	return err
}

func (m *machine) destroy(ctx context.Context, expired bool) error {
	mg, row := m.mg, m.row
	row.Intent = intentDestroy
	if err := m.commit(ctx, row); err != nil {
		return err
	}
	mg.peering.cutForbidden(m)
	err := m.finishDestroy(ctx, expired)
	if err != nil {
		m.halt(ctx)
		m.destroyLater(expired)
	}
	return err
}

func (m *machine) finishDestroy(ctx context.Context, expired bool) error {
	if err := m.erase(ctx); err != nil {
		return err
	}
	mg := m.mg
	mg.watchers.tell(Change{Before: m.info(), Destroyed: true, Expired: expired}) // while the name is still this machine's
	m.forget()
	mg.spawn(mg.collect)
	return nil
}

// erase ends the machine's runtime and deletes its record and its files.
func (m *machine) erase(ctx context.Context) error {
	m.stopAdmitting()
	m.partWithVolumes(ctx)
	m.dropLink()
	m.endRun(ctx)
	var checkpoints []store.Checkpoint
	var clones []string
	var backup store.MachineBackup
	err := m.mg.cfg.Store.Write(ctx, func(q *store.Queries) (err error) {
		if checkpoints, err = q.ListCheckpoints(ctx, m.row.ID); err != nil {
			return err
		}
		if clones, err = q.DeleteUnbornVolumes(ctx, m.row.ID); err != nil {
			return err
		}
		if m.backup.job != nil {
			if backup, err = q.GetMachineBackup(ctx, m.row.ID); unlessNotFound(err) != nil {
				return err
			}
		}
		return q.DeleteMachine(ctx, m.row.ID)
	})
	if err != nil {
		return err
	}
	m.tidy(capture{disk: m.row.Disk, memory: m.memory(m.row.Snapshot)}.remove(m.mg.cfg.Pool))
	m.tidy(m.mg.cfg.Pool.Remove(disk.Disks, backup.Disk))
	for _, id := range clones {
		m.tidy(m.mg.dropVolume(id, ""))
	}
	for _, c := range checkpoints {
		m.tidy(captureOf(c).remove(m.mg.cfg.Pool))
	}
	return nil
}

// forget frees the machine's name.
func (m *machine) forget() {
	if m.backup.job != nil {
		m.backup.job.end()
	}
	m.mg.peering.forget(m.row.ID)
	m.mg.mu.Lock()
	defer m.mg.mu.Unlock()
	m.mg.dismissLocked(m)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.gone = true
}
