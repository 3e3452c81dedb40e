package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/store"
)

const eventNodeDown = "node_down"

// BackupInWords says how old a machine's last backup is, or nothing if that cannot be read.
func (mg *Manager) BackupInWords(ctx context.Context, of Info) string {
	words, _ := backupInWords(ctx, mg.cfg.Store.Read, of.ID)
	return words
}

func backupInWords(ctx context.Context, q *store.Queries, machineID string) (string, error) {
	last, err := q.GetMachineBackup(ctx, machineID)
	if errors.Is(err, store.ErrNotFound) {
		return "the machine has no backup", nil
	} else if err != nil {
		return "", err
	}
	taken := store.TimeOf(last.TakenAt)
	return fmt.Sprintf("the machine's last backup is from %s, %v ago", showTime(taken), time.Since(taken).Round(time.Second)), nil
}

// ReportOutage gives each machine of a node without a lease an event, once for each outage.
func (mg *Manager) ReportOutage(ctx context.Context, node string) error {
	var events []journal.Event
	err := mg.cfg.Store.Write(ctx, func(q *store.Queries) error {
		n, nodeErr := q.GetNode(ctx, node)
		now, err := q.Clock(ctx)
		if err := errors.Join(nodeErr, err); err != nil || n.LeaseUntil > now {
			return err
		}
		if news, err := q.PutOutage(ctx, store.PutOutageParams{Name: node, LeaseUntil: n.LeaseUntil}); err != nil || news == 0 {
			return err
		}
		machines, err := q.MachinesOnNode(ctx, node)
		if err != nil {
			return err
		}
		for _, row := range slices.DeleteFunc(machines, unsettled) {
			backup, err := backupInWords(ctx, q, row.ID)
			if err != nil {
				return err
			}
			message := fmt.Sprintf("the node %s has been down since %s, and the machine waits for it; %s", node, showTime(store.TimeOf(n.SeenAt)), backup)
			events = append(events, eventOf(row, eventNodeDown, message, journal.Detail{"node": node}))
			if err := recordEvent(ctx, q, row.ID, eventNodeDown, message); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		mg.emitAll(events)
	}
	return err
}

// FinishFor does for a dead node what its start would: it deletes the machines that were being
// made or destroyed, which could hold up others' volumes.
func (mg *Manager) FinishFor(ctx context.Context, node string, fence Fence) error {
	rows, err := mg.cfg.Store.Read.MachinesOnNode(ctx, node)
	if err != nil || !slices.ContainsFunc(rows, unsettled) {
		return err
	}
	_, err = mg.decide(ctx, node, "", fence, func(d *failover) error {
		rows, err := d.q.MachinesOnNode(ctx, node)
		if err != nil {
			return err
		}
		for _, row := range slices.DeleteFunc(rows, isSettled) {
			_, err := d.q.DeleteUnbornVolumes(ctx, row.ID)
			if err := errors.Join(err, d.q.DeleteMachine(ctx, row.ID), meter.Disown(ctx, d.q, node, row.ID)); err != nil {
				return err
			}
			if row.Intent == intentDestroy {
				d.events = append(d.events, eventOf(row, "destroyed", "the machine was destroyed", nil))
			}
		}
		return d.q.FailUnfinishedTemplateBuilds(ctx, store.FailUnfinishedTemplateBuildsParams{
			Node: node, Reason: "the node that ran the build went down", FinishedAt: time.Now().UnixMilli(),
		})
	})
	return err
}

// Discard deletes the machines, volumes and images of a dead node that have no backup.
func (mg *Manager) Discard(ctx context.Context, node string, fence Fence) ([]Fate, error) {
	return mg.decide(ctx, node, "", fence, func(d *failover) error {
		groups, err := groupsOn(ctx, d.q, node)
		if err != nil {
			return err
		}
		for _, g := range groups {
			if err := d.discard(ctx, g); err != nil {
				return err
			}
		}
		return d.discardImages(ctx)
	})
}

func (d *failover) discarded(kind, org, name string) {
	d.fates = append(d.fates, Fate{Owner: Owner{Kind: kind, Org: org, Name: name}, Note: "it had no backup"})
}

func (d *failover) discard(ctx context.Context, g Group) error {
	machines, volumes, err := unbacked(ctx, d.q, g)
	if err != nil {
		return err
	}
	why := "the node " + d.from + " is gone, and it had no backup"
	for _, row := range machines {
		if err := errors.Join(d.q.DeleteMachine(ctx, row.ID), meter.Disown(ctx, d.q, d.from, row.ID)); err != nil {
			return err
		}
		d.discarded(OwnerMachine, row.Org, row.Name)
		d.events = append(d.events, eventOf(row, "destroyed", "the machine was destroyed, because "+why, journal.Detail{"node": d.from}))
	}
	kept := slices.DeleteFunc(g.machines, func(row store.Machine) bool { return slices.Contains(machines, row) })
	for _, v := range volumes {
		message := "the volume " + v.Name + " was deleted, because " + why
		for i := range kept {
			if err := d.detach(ctx, &kept[i], v, message); err != nil {
				return err
			}
		}
		if err := errors.Join(d.q.DeleteVolume(ctx, v.ID), meter.Disown(ctx, d.q, d.from, v.ID)); err != nil {
			return err
		}
		d.discarded(OwnerVolume, v.Org, v.Name)
		d.events = append(d.events, journal.Event{Org: v.Org, Type: "volume.lost", Message: message, Detail: journal.Detail{"volume": v.Name, "node": d.from}})
	}
	return nil
}

// detach also drops memory that has the volume mounted, which could not be loaded without it.
func (d *failover) detach(ctx context.Context, row *store.Machine, v store.Volume, message string) error {
	now, next := parseAttachments(row.Volumes).without(v.Name).String(), parseAttachments(row.NextVolumes).without(v.Name).String()
	if now == row.Volumes && next == row.NextVolumes {
		return nil
	}
	if now != row.Volumes && State(row.State) != Stopped {
		owed, err := owedState(ctx, d.q, *row)
		if err != nil {
			return err
		}
		*row, now = moved(*row, Stopped), next
		if owed == Running {
			if err := expect(ctx, d.q, *row, owed); err != nil {
				return err
			}
		}
	}
	row.Volumes, row.NextVolumes = now, next
	return errors.Join(d.q.SaveMachine(ctx, *row), recordEvent(ctx, d.q, row.ID, "volume_lost", message))
}

func (d *failover) discardImages(ctx context.Context) error {
	rows, err := d.q.ImagesOnNode(ctx, d.from)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if err := d.q.Lock(ctx, imagesLock(row.Org)); err != nil {
			return err
		}
		now, nowErr := d.q.GetImage(ctx, store.GetImageParams{Org: row.Org, Name: row.Name})
		stored, err := allArchived(ctx, d.q, filesOfImage(row))
		if err := errors.Join(unlessNotFound(nowErr), err); err != nil {
			return err
		} else if stored || now != row {
			continue
		}
		if err := d.q.DeleteImage(ctx, store.DeleteImageParams{Org: row.Org, Name: row.Name}); err != nil {
			return err
		}
		d.discarded(OwnerImage, row.Org, row.Name)
	}
	return nil
}
