package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// handOver says how a machine leaves for another node.
type handOver struct {
	to string
	// sleep leaves the machine without a runtime. It runs in the turn.
	sleep func(*machine, context.Context) error
	// also, if set, is part of the commit.
	also func(*store.Queries) error
	// left, if set, runs in the turn after the commit, while the name is still this machine's.
	left func()
}

// handOver gives the machine, with its checkpoints and the volumes that it holds, to another
// node, which must then call takeIn. Most is sent and read back while the machine runs. Requests
// wait for the rest, and then find no machine. After an error it is still this node's, and may be asleep.
func (m *machine) handOver(ctx context.Context, h handOver) error {
	if !m.mg.backsUp() {
		return errNoObjectStore
	}
	job := m.backup.job
	return job.exclusively(ctx, func(ctx context.Context) error {
		_, err := m.storeChecked(ctx, andVolumes)
		if err := job.note(err); err != nil {
			return err
		}
		return m.inTurn(ctx, func(steady context.Context) error {
			if err := h.sleep(m, steady); err != nil {
				return err
			}
			if err := job.note(m.storeAsleep(ctx)); err != nil {
				return err
			}
			return m.leave(steady, h)
		})
	})
}

// storeAsleep stores all of a machine without a runtime, and of its volumes. It needs the job
// to itself, and the turn.
func (m *machine) storeAsleep(ctx context.Context) error {
	if m.state().live() {
		return fmt.Errorf("a %s machine cannot be stored whole", m.state())
	}
	for _, a := range attachmentsOf(m.row) {
		if err := m.mg.evictHelpers(a.ID, false); err != nil {
			return err
		}
	}
	_, err := m.backUp(ctx, whole, func(ctx context.Context, f func(context.Context) error) error { return f(context.WithoutCancel(ctx)) })
	return err
}

// leave commits a hand-over, and removes what the host has of the machine. A volume that
// others read here stays, and that is an error.
func (m *machine) leave(ctx context.Context, h handOver) error {
	mg, mark, copies := m.mg, m.markOffloaded(ctx), map[string]string{}
	err := func() error {
		mg.volumes.mu.Lock()
		defer mg.volumes.mu.Unlock()
		users := mg.volumeUsers()
		return mg.cfg.Store.Write(ctx, func(q *store.Queries) error {
			for _, a := range attachmentsOf(m.row) {
				if i := slices.IndexFunc(users[a.ID], func(u VolumeUser) bool { return u.Machine != m.ref.Name }); i >= 0 {
					return fault.New(fault.Conflict, "%q cannot leave its node while %q reads the volume %q too; %s",
						m.ref.Name, users[a.ID][i].Machine, a.Volume, howToFree(users[a.ID][i:]))
				}
				last, err := q.GetVolumeBackup(ctx, a.ID)
				if copies[a.ID] = last.Disk; err == nil {
					_, err = RewindVolume(ctx, q, a.ID, h.to)
				}
				if err != nil {
					return err
				}
			}
			if err := errors.Join(mark(q), q.GiveMachineToNode(ctx, store.GiveMachineToNodeParams{ID: m.row.ID, Node: h.to})); err != nil || h.also == nil {
				return err
			}
			return h.also(q)
		})
	}()
	if err != nil {
		return err
	}
	m.dropLink()
	m.backup.job.end()
	m.tidy(m.dropFiles(ctx))
	for id, copyID := range copies {
		m.tidy(mg.dropVolume(id, copyID))
	}
	if h.left != nil {
		h.left()
	}
	m.forget()
	return nil
}

// takeIn makes a machine this manager's whose record has just come to name this node, through
// a hand-over or a rewind. It may be repeated, and fetches nothing.
func (mg *Manager) takeIn(ctx context.Context, id string) (*machine, error) {
	mg.mu.Lock()
	defer mg.mu.Unlock() // a record that is read without it could be from before a hand-over
	row, err := mg.cfg.Store.Read.GetMachine(ctx, id)
	if err != nil {
		return nil, err
	} else if row.Node != mg.node() || State(row.State).live() && mg.machines[Ref{Org: row.Org, Name: row.Name}] == nil {
		return nil, fmt.Errorf("%s is %s on the node %s", row.Name, row.State, row.Node)
	}
	ref := Ref{Org: row.Org, Name: row.Name}
	if m := mg.machines[ref]; m != nil {
		if !m.answersTo(Ref{ID: id}) {
			return nil, fmt.Errorf("another machine is being made under the name %s", row.Name)
		}
		return m, nil
	}
	mg.machines[ref] = mg.newMachine(row)
	return mg.machines[ref], nil
}
