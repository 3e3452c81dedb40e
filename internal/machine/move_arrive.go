package machine

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const (
	// arrivalInterval is for the arrivals that no request and no other node has told of.
	arrivalInterval = 500 * time.Millisecond
	// settleRetry is the pause after one has found no object store, or no memory.
	settleRetry = 5 * time.Second
)

// resting names the sleep that a machine is in.
func resting(row store.Machine) string { return fmt.Sprint(row.State, " since ", row.LastRunningAt) }

// expect has whichever node has the machine take it in, and bring it to a state.
func expect(ctx context.Context, q *store.Queries, row store.Machine, state State) error {
	return q.PutArrival(ctx, store.PutArrivalParams{Machine: row.ID, State: string(state), Resting: resting(row)})
}

// anySleep stands for one that has yet to begin.
const anySleep = "any"

// expectToRun is expect for a machine that is about to be put to sleep, in steps between which
// the server may die.
func expectToRun(ctx context.Context, q *store.Queries, row store.Machine) error {
	return q.PutArrival(ctx, store.PutArrivalParams{Machine: row.ID, State: string(Running), Resting: anySleep})
}

// owedState is the machine's own, unless it has yet to return to another after a move.
func owedState(ctx context.Context, q *store.Queries, row store.Machine) (State, error) {
	a, err := q.GetArrival(ctx, row.ID)
	if err == nil && (a.Resting == resting(row) || a.Resting == anySleep) {
		return State(a.State), nil
	}
	return State(row.State), unlessNotFound(err)
}

// takeIn makes a machine this manager's, if its record names this node. It may be repeated,
// and fetches nothing. ref must have the id.
func (mg *Manager) takeIn(ctx context.Context, ref Ref) (*machine, error) {
	mg.moves.arriving.Lock()
	defer mg.moves.arriving.Unlock()
	// This comes first, since a record that is read before it could be from before a move away.
	if m, err := mg.find(ref); err == nil {
		return m, nil
	}
	row, err := mg.cfg.Store.Read.GetMachine(ctx, ref.ID)
	if errors.Is(err, store.ErrNotFound) || err == nil && (row.Node != mg.node() || State(row.State).live()) {
		return nil, notFound(ref)
	} else if err != nil {
		return nil, err
	}
	m := mg.newMachine(row)
	if err := m.takeSeat(ctx); err != nil {
		return nil, err
	}
	m.turn <- struct{}{}
	defer m.endTurn()
	mg.mu.Lock()
	taken := mg.machines[m.ref] != nil // by a create that the database is about to refuse
	if !taken {
		mg.enrolLocked(m)
	}
	mg.mu.Unlock()
	if taken {
		return nil, fault.New(fault.Unavailable, "%q has just come from another node; try again", row.Name)
	}
	mg.cfg.Meter.Receive(chargedTo(row))
	change := Change{Before: m.info(), After: m.info()}
	change.Before.Node = ""
	mg.watchers.tell(change)
	return m, nil
}

// found describes a record that was read because the manager lacks the machine.
func (mg *Manager) found(ctx context.Context, row store.Machine) (Info, error) {
	info := infoOf(row)
	if row.Node != mg.node() || !isSettled(row) {
		return info, nil
	}
	if _, err := mg.takeIn(ctx, info.Ref()); err != nil && fault.KindOf(err) != fault.NotFound {
		return Info{}, err
	}
	return info, nil
}

// takeInAll returns the machines that have arrived and not yet settled.
func (mg *Manager) takeInAll(ctx context.Context) (all []*machine, _ error) {
	if !mg.cfg.Store.Shared() {
		return nil, nil
	}
	rows, failures := mg.cfg.Store.Read.ArrivalsOnNode(ctx, mg.node())
	for _, row := range rows {
		if m, err := mg.takeIn(ctx, Ref{Org: row.Org, Name: row.Name, ID: row.ID}); err == nil {
			all = append(all, m)
		} else if fault.KindOf(err) != fault.NotFound {
			failures = errors.Join(failures, err)
		}
	}
	return all, failures
}

func (mg *Manager) watchArrivals() {
	starts := make(chan struct{}, 2*runtime.NumCPU())
	mg.cfg.Store.Poll(mg.closing, arrivalInterval, mg.cfg.Log, "take in the machines from other nodes", func(ctx context.Context) error {
		all, err := mg.takeInAll(ctx)
		for _, m := range all {
			if _, begun := mg.moves.settling.LoadOrStore(m, true); begun {
				continue
			}
			mg.spawn(func() {
				defer mg.moves.settling.Delete(m)
				starts <- struct{}{}
				err := m.settleIn(ctx)
				<-starts
				if err != nil && ctx.Err() == nil && fault.KindOf(err) != fault.NotFound {
					m.log.Warn("the machine has yet to start after its move", "cause", err)
					waitUntil(ctx, time.Now().Add(settleRetry))
				}
			})
		}
		return err
	})
}

// settleIn gives the machine the state that it is owed, if any. After an error it is still
// owed that. A refusal that may last is told in an event.
func (m *machine) settleIn(ctx context.Context) error {
	return m.inTurn(ctx, func(ctx context.Context) error {
		db := m.mg.cfg.Store
		owed, err := owedState(ctx, db.Read, m.row)
		if err != nil {
			return err
		}
		if err := m.returnTo(ctx, owed); fault.KindOf(err) == fault.Unavailable {
			return err
		} else if f, ok := errors.AsType[*fault.Error](err); ok {
			m.event(ctx, eventFailed, nil, "the machine could not start after its move or failover, and its next use tries again: "+f.Message)
		} else if err != nil {
			return err
		}
		return db.Write(ctx, func(q *store.Queries) error { return q.DeleteArrival(ctx, m.row.ID) })
	})
}

func (m *machine) returnTo(ctx context.Context, state State) error {
	if m.state() == Running || m.state() == Paused && state != Running {
		return nil
	}
	if !state.live() {
		last, err := m.mg.lastBackup(ctx, m.row.ID)
		if err != nil || !last.Offloaded || !m.mg.onHost(diskFile(last.Disk)) {
			return err
		}
		return m.need(ctx, needs{disk: true})
	}
	if err := m.wake(ctx); err != nil || state == Running {
		return err
	}
	return m.pause(ctx)
}

// arrive settles a group that has just been given to this node, and says how its machines fare.
func (mg *Manager) arrive(ctx context.Context, ids groupIDs) map[string]landing {
	landings := map[string]landing{}
	for _, ref := range ids.Machines {
		landings[ref.Name] = mg.land(ctx, ref)
	}
	for _, id := range ids.Volumes {
		// After a failure, its first use fetches it.
		if last, err := mg.lastVolumeBackup(ctx, id); err == nil && last.Offloaded && mg.onHost(diskFile(last.Disk)) {
			_ = mg.fetchVolume(id)
		}
		if row, err := mg.findVolumeByID(ctx, id); err == nil {
			mg.cfg.Meter.Receive(chargedToVolume(row))
		}
	}
	return landings
}

// land tells of the events that followed the move, whoever has woken the machine.
func (mg *Manager) land(ctx context.Context, ref Ref) (l landing) {
	m, err := mg.takeIn(ctx, ref)
	if err == nil {
		err = m.settleIn(ctx)
		l.State = m.info().State
	}
	if f, ok := errors.AsType[*fault.Error](err); ok {
		l.Note = "it has yet to start there: " + f.Message
	} else if err != nil {
		l.Note = "it has yet to start there; that node's log has the cause"
	}
	events, _ := mg.cfg.Store.Read.ListEvents(ctx, ref.ID) // the user can still read them
	for i := len(events) - 1; i >= 0 && events[i].Type != eventMoved; i-- {
		if kind := events[i].Type; kind == eventSnapshotUnusable || kind == eventFailed {
			l.Note = joinNotes(events[i].Message, l.Note)
		}
	}
	return l
}

// checkHere refuses a volume that another node has. Otherwise the manager then has every
// machine that holds it, though they may only just have come.
func (mg *Manager) checkHere(ctx context.Context, volume store.Volume) error {
	if err := mg.checkOwn(volume); err != nil {
		return err
	}
	_, err := mg.takeInAll(ctx)
	return err
}

// checkStillOwn comes between reading that the machine is offloaded and deleting its disk for
// that reason. A failover says the same of a disk that this host has yet to hear it has lost.
func (m *machine) checkStillOwn(ctx context.Context) error {
	if !m.mg.cfg.Store.Shared() {
		return nil
	}
	row, err := m.mg.cfg.Store.Read.GetMachineOfAnyIntent(ctx, m.row.ID)
	if err == nil && (row.Node != m.mg.node() || row.Disk != m.row.Disk) {
		return store.ErrFenced
	}
	return err
}
