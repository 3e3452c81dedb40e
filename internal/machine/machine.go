package machine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/store"
)

// machine is one machine's record and what the host holds for it.
type machine struct {
	mg  *Manager
	ref Ref
	uid int64
	log *slog.Logger

	// turn holds a value while an operation runs. The unexported methods that
	// change the machine expect their caller to have the turn.
	turn chan struct{}
	// The latest wake for a request, if it failed. These need the turn.
	wakeErr      error
	wakeFailedAt time.Time
	// savedAsIs marks a builder that becomes a template with its processes. It needs the turn.
	savedAsIs bool
	// unrecorded says that the record waits for the database. It needs the turn.
	unrecorded bool
	// early is the run of a copy whose source is being captured. It needs the turn.
	early *earlyRun
	// rousing is set while a wake for inbound data waits for the turn.
	rousing  atomic.Bool
	tasks    taskList
	egress   machineEgress
	standing standing
	backup   machineBackup
	// The latest survey's finding. These need the mu of the organization's surveyor.
	weight    weight
	weighedAt time.Time

	mu sync.Mutex
	// These change only with both the turn and mu, so either is enough to read. The
	// census's mu is enough too for row, which changes only in publish.
	row  store.Machine
	run  *run  // nil unless running or paused
	link *link // to the memory's agent; may outlast run, through a hibernation
	gone bool  // destroyed
	// labels are those of row, for a holder of the census's mu.
	labels []string
	// These need mu.
	enrolled  bool // in the census
	admitting bool // a lease needs no turn
	leases    int
	attached  int // those of the leases that a sleep may freeze
	lastUsed  time.Time
	turnEnded time.Time
	alarm     alarm
}

func (mg *Manager) newMachine(row store.Machine) *machine {
	m := &machine{
		mg: mg, ref: Ref{Org: row.Org, Name: row.Name}, uid: row.UID, row: row, lastUsed: time.Now(),
		log: mg.cfg.Log.With("machine", row.Name), turn: make(chan struct{}, 1),
	}
	m.backup.job = m.newBackupJob()
	return m
}

// inTurn waits for the turn and runs f. Once f has begun, the end of ctx no
// longer stops it: each step has a deadline of its own. If f fails with an absence, it
// runs again once the files have been fetched.
func (m *machine) inTurn(ctx context.Context, f func(context.Context) error) error {
	for {
		err := m.inOneTurn(ctx, f)
		a, absent := errors.AsType[*absence](err)
		if !absent {
			return err
		}
		if err := a.wait(ctx); err != nil {
			return err
		}
	}
}

func (m *machine) inOneTurn(ctx context.Context, f func(context.Context) error) error {
	select {
	case m.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	case <-m.mg.closing.Done():
		return errClosing
	}
	defer m.endTurn()
	if m.gone {
		return notFound(m.ref)
	}
	if err := ctx.Err(); err != nil {
		return err // or a request from a guest that has just been stopped would boot it
	}
	ctx = context.WithoutCancel(ctx)
	if m.run != nil && m.run.ended() {
		m.crashed(ctx)
	}
	return f(ctx)
}

// inBackground runs f in the machine's turn, without waiting for either.
func (m *machine) inBackground(what string, f func(context.Context) error) {
	m.mg.spawn(func() {
		_ = m.inTurn(m.mg.closing, func(ctx context.Context) error { // fails only if there is nothing left to do, or in a fetch, which logs it
			if err := f(ctx); isAbsence(err) {
				return err
			} else if err != nil {
				m.log.Error("cannot "+what, "error", err)
			}
			return nil
		})
	})
}

func (m *machine) endTurn() {
	m.mu.Lock()
	m.turnEnded = time.Now()
	m.admitting = !m.gone && !m.row.Held && m.state() == Running && m.run != nil && m.run.ready
	m.mu.Unlock()
	<-m.turn
}

// stopAdmitting makes new requests wait for the end of this turn.
func (m *machine) stopAdmitting() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.admitting = false
}

// state needs the turn, mu or the census's mu.
func (m *machine) state() State { return State(m.row.State) }

// touch restarts the idle time.
func (m *machine) touch() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastUsed = time.Now()
}

// moved returns row in another state, with the columns that go with the move.
func moved(row store.Machine, to State) store.Machine {
	now := time.Now().UnixMilli()
	if from := State(row.State); from == Running || to == Running {
		row.LastRunningAt = now
	}
	switch to {
	case Running:
		row.Snapshot = ""
	case Paused:
		row.LastPausedAt = now
	case Hibernated:
		row.Run = ""
	case Stopped:
		row.Run, row.Snapshot, row.Volumes = "", "", row.NextVolumes
	}
	row.State = string(to)
	return row
}

// commit makes row the machine's record, in one transaction with also.
func (m *machine) commit(ctx context.Context, row store.Machine, also ...func(*store.Queries) error) error {
	from, to := m.state(), State(row.State)
	if !from.CanBecome(to) {
		return fmt.Errorf("a %s machine cannot become %s", from, to)
	}
	write := m.mg.cfg.Store.Write
	if from != to && from.live() && to.live() && row.Run == m.row.Run {
		write = m.mg.cfg.Store.WriteQuickly // after a power cut, both states are "stopped"
	}
	row.UpdatedAt = time.Now().UnixMilli()
	err := write(ctx, func(q *store.Queries) error {
		for _, f := range also {
			if err := f(q); err != nil {
				return err
			}
		}
		return q.SaveMachine(ctx, row)
	})
	if err != nil {
		return fmt.Errorf("record %s as %s: %w", row.Name, to, err)
	}
	m.publish(row)
	return nil
}

// follow records what has already happened to the runtime. The machine takes the
// new record even if the database cannot, and start-up would reconcile the two.
func (m *machine) follow(ctx context.Context, row store.Machine) {
	if err := m.commit(ctx, row); err != nil {
		m.log.Error("the database is behind", "error", err)
		m.recordLater()
		m.publish(row)
	}
}

func (m *machine) publish(row store.Machine) {
	m.mu.Lock()
	before := m.row
	m.amendLocked(func() { m.row = row })
	m.mu.Unlock()
	m.mg.stirs.stir()
	if before.Intent != intentCreate {
		m.mg.watchers.tell(Change{Before: infoOf(before), After: infoOf(row)})
	}
}

// tidy logs the failure of a clean-up that follows a commit. The operation has
// succeeded, and the next start-up tries the clean-up again.
func (m *machine) tidy(err error) {
	if err != nil {
		m.log.Error("cannot clean up", "error", err)
	}
}

// newID names a disk or a snapshot.
func newID() string { return strings.ToLower(rand.Text()) }
