package machine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/store"
)

const eventFailedOver = "failed_over"

// Fence takes a dead node's fence in a transaction, or fails. Nothing of that node's may
// change hands without it.
type Fence func(context.Context, *store.Queries) error

// Failover is what a machine's latest has cost it.
type Failover struct {
	From string
	// Backup is the instant that the disk went back to.
	Time, Backup time.Time
	// Missing says in words what may be, and is empty if nothing is.
	Missing string
	// Lost are the checkpoints that were not in the bucket. Salvaged are those that the node
	// has since brought back, and the one that it has made of its newer disk.
	Lost, Salvaged []string
}

// LastFailover is nil for a machine that has had none, or whose record cannot be read.
func (mg *Manager) LastFailover(ctx context.Context, of Info) *Failover {
	if !mg.cfg.Store.Shared() {
		return nil
	}
	row, err := mg.cfg.Store.Read.GetFailover(ctx, of.ID)
	if err != nil {
		return nil
	}
	return &Failover{
		From: row.FromNode, Time: store.TimeOf(row.CreatedAt), Backup: store.TimeOf(row.BackupAt), Missing: row.Missing,
		Lost: strings.Fields(row.Lost), Salvaged: strings.Fields(row.Salvaged),
	}
}

// CheckBackedUp refuses a group that cannot fail over, because a member has no backup.
func (mg *Manager) CheckBackedUp(ctx context.Context, g Group) error {
	machines, volumes, err := unbacked(ctx, mg.cfg.Store.Read, g)
	if lacking := (Group{Org: g.Org, Node: g.Node, machines: machines, volumes: volumes}).Members(); len(lacking) > 0 {
		return errUnbacked(lacking[0])
	}
	return err
}

func errUnbacked(o Owner) error {
	return fault.New(fault.Conflict, "%s has no backup, so it stays on its node; if that is gone for good, run: roost node failover %s --discard", o, o.Node)
}

func unbacked(ctx context.Context, q *store.Queries, g Group) (machines []store.Machine, volumes []store.Volume, _ error) {
	for _, row := range g.machines {
		if _, err := q.GetMachineBackup(ctx, row.ID); errors.Is(err, store.ErrNotFound) {
			machines = append(machines, row)
		} else if err != nil {
			return nil, nil, err
		}
	}
	for _, row := range g.volumes {
		if _, err := q.GetVolumeBackup(ctx, row.ID); errors.Is(err, store.ErrNotFound) {
			volumes = append(volumes, row)
		} else if err != nil {
			return nil, nil, err
		}
	}
	return machines, volumes, nil
}

// failover is one transaction's decision about what a dead node has.
type failover struct {
	q        *store.Queries
	from, to string
	fates    []Fate
	events   []journal.Event
}

// decide runs f under the fence, and tells of what it has done once that is committed.
func (mg *Manager) decide(ctx context.Context, from, to string, fence Fence, f func(*failover) error) ([]Fate, error) {
	d := &failover{from: from, to: to}
	err := mg.cfg.Store.Write(ctx, func(q *store.Queries) error {
		d.q = q
		if err := fence(ctx, q); err != nil {
			return err
		}
		if err := f(d); err != nil {
			return err
		}
		if has, err := q.NodeHoldings(ctx, from); err != nil {
			return err
		} else if has.Machines+has.Volumes+has.Images == 0 {
			return meter.DisownAll(ctx, q, from)
		}
		return q.DeleteRunningClaimsOfNode(ctx, from)
	})
	if err != nil {
		return nil, err
	}
	mg.emitAll(d.events)
	return d.fates, nil
}

func (mg *Manager) emitAll(events []journal.Event) {
	for _, e := range events {
		mg.cfg.Log.Warn(e.Message, "event", e.Type, "org", e.Org, "machine", e.Machine)
		mg.cfg.Journal.Emit(e)
	}
}

func eventOf(row store.Machine, kind, message string, detail journal.Detail) journal.Event {
	return journal.Event{
		Org: row.Org, Machine: row.Name, MachineID: row.ID, Labels: decode[[]string](row.Labels), Type: "machine." + kind, Message: message, Detail: detail,
	}
}

// FailOver gives a dead node's group to another node, as of its last backups, in one
// transaction. That node starts the machines that ran.
func (mg *Manager) FailOver(ctx context.Context, planned Group, to string, fence Fence) ([]Fate, error) {
	return mg.decide(ctx, planned.Node, to, fence, func(d *failover) error {
		g, err := d.readAgain(ctx, planned)
		if err != nil {
			return err
		}
		taken := map[string]time.Time{}
		for _, v := range g.volumes {
			if taken[v.ID], err = d.volume(ctx, g, v); err != nil {
				return err
			}
		}
		for _, row := range g.machines {
			if err := d.machine(ctx, row, taken); err != nil {
				return fmt.Errorf("rewind %s: %w", row.Name, err)
			}
		}
		return checkTaker(ctx, d.q, d.from, to)
	})
}

// readAgain is for what the node wrote before its fence moved, and for another's failover.
func (d *failover) readAgain(ctx context.Context, planned Group) (g Group, err error) {
	if len(planned.machines) > 0 {
		g, err = groupOf(ctx, d.q, planned.machines[0].ID)
	} else {
		g, err = groupWhere(ctx, d.q, d.from, func(g Group) bool { return g.hasVolume(planned.volumes[0].ID) })
	}
	switch {
	case errors.Is(err, store.ErrNotFound) || err == nil && g.Node != d.from:
		return g, fault.New(fault.NotFound, "it is no longer on the node %s", d.from)
	case err == nil && (!slices.Equal(g.Members(), planned.Members()) || slices.ContainsFunc(g.machines, unsettled)):
		return g, errGroupChanged
	}
	return g, err
}

func unsettled(row store.Machine) bool { return !isSettled(row) }

// volume returns the zero time if the backup is known to be current.
func (d *failover) volume(ctx context.Context, g Group, v store.Volume) (taken time.Time, _ error) {
	last, err := d.q.GetVolumeBackup(ctx, v.ID)
	if err != nil {
		return taken, err
	}
	fate := Fate{Owner: Owner{Kind: OwnerVolume, Org: v.Org, Name: v.Name, Node: d.to}}
	if !last.Offloaded {
		left := store.PutStrandedVolumeParams{Volume: v.ID, Node: d.from, Version: last.Version}
		for _, row := range g.machines {
			if slices.ContainsFunc(attachmentsOf(row), func(a Attachment) bool { return a.ID == v.ID && !a.ReadOnly }) {
				left.Writer = row.ID
			}
		}
		if err := d.q.PutStrandedVolume(ctx, left); err != nil {
			return taken, err
		}
		taken = store.TimeOf(last.TakenAt)
		fate.Note = writtenAfter(taken) + " may be missing"
	}
	d.fates, d.events = append(d.fates, fate), append(d.events, journal.Event{
		Org: v.Org, Type: "volume." + eventFailedOver, Detail: journal.Detail{"volume": v.Name, "from": d.from, "to": d.to},
		Message: joinNotes(fmt.Sprintf("the node %s was down, so the volume %s went to %s as of its last backup", d.from, v.Name, d.to), fate.Note),
	})
	return taken, giveVolume(ctx, d.q, v.ID, d.from, d.to)
}

func showTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (d *failover) machine(ctx context.Context, before store.Machine, volumesTaken map[string]time.Time) error {
	owed, err := owedState(ctx, d.q, before)
	if err != nil {
		return err
	}
	cost, err := RewindMachine(ctx, d.q, before.ID, d.to)
	if err != nil {
		return err
	}
	row, err := d.q.GetMachine(ctx, before.ID)
	if err != nil {
		return err
	}
	if owed != Running || before.Intent == intentStop || row.Held {
		owed = State(row.State)
	}
	if err := d.strand(ctx, &row, cost); err != nil {
		return err
	}
	missing, lost := missingAfter(cost, volumesTaken), ""
	for _, c := range cost.Checkpoints {
		lost += c.ID + " "
	}
	fate := Fate{Owner: Owner{Kind: OwnerMachine, Org: row.Org, Name: row.Name, Node: d.to}}
	message := fmt.Sprintf("the node %s was down, so the machine went to %s as of its backup of %s; ", d.from, d.to, showTime(cost.Taken))
	if missing == "" {
		message += "nothing is missing"
	} else {
		fate.Note = "this may be missing: " + missing
		message += fate.Note + "; if " + d.from + " returns, what is on its disk is kept"
	}
	d.fates = append(d.fates, fate)
	d.events = append(d.events, eventOf(row, eventFailedOver, message, journal.Detail{"from": d.from, "to": d.to, "backup": showTime(cost.Taken)}))
	return errors.Join(
		d.q.SaveMachine(ctx, row),
		expect(ctx, d.q, row, owed),
		meter.Disown(ctx, d.q, d.from, row.ID),
		recordEvent(ctx, d.q, row.ID, eventFailedOver, message),
		d.q.PutFailover(ctx, store.PutFailoverParams{
			Machine: row.ID, FromNode: d.from, CreatedAt: time.Now().UnixMilli(), BackupAt: cost.Taken.UnixMilli(), Missing: missing, Lost: lost,
		}))
}

func missingAfter(cost Rewound, volumesTaken map[string]time.Time) string {
	var missing []string
	if !cost.Current {
		missing = append(missing, writtenAfter(cost.Taken))
	}
	if cost.MemoryLost {
		missing = append(missing, "its processes")
	}
	for _, c := range cost.Checkpoints {
		missing = append(missing, "the checkpoint "+c.ID)
	}
	for _, a := range attachmentsOf(cost.Before) {
		if taken := volumesTaken[a.ID]; !taken.IsZero() {
			missing = append(missing, "what was written to the volume "+a.Volume+" after "+showTime(taken))
		}
	}
	return strings.Join(slices.Compact(missing), ", ")
}

// strand records the checkpoints that the node is to bring back. Its disk becomes one more,
// whose id is counted in row now, so that the node can add it without the machine's turn.
func (d *failover) strand(ctx context.Context, row *store.Machine, cost Rewound) error {
	left, was := slices.Clone(cost.Checkpoints), cost.Before
	c := capture{disk: was.Disk}
	if cost.MemoryLost && was.Volumes == "" {
		c.memory = hibernationOf(was)
	}
	if !cost.Current || c.memory.snapshot != "" {
		left = append(left, nextCheckpoint(&was, c, strandedComment(d.from), true))
		row.AutoCheckpoints = was.AutoCheckpoints
	}
	for _, c := range left {
		record, _ := json.Marshal(c) // of plain fields
		err := d.q.InsertStrandedCheckpoint(ctx, store.InsertStrandedCheckpointParams{Machine: c.Machine, Position: c.Position, Node: d.from, Record: string(record)})
		if err != nil {
			return err
		}
	}
	return nil
}

// FailOverImage is FailOver for an image, which loses nothing.
func (mg *Manager) FailOverImage(ctx context.Context, image Owner, to string, fence Fence) error {
	_, err := mg.decide(ctx, image.Node, to, fence, func(d *failover) error {
		if err := d.q.Lock(ctx, imagesLock(image.Org)); err != nil {
			return err
		}
		return giveImage(ctx, d.q, image, to)
	})
	return err
}
