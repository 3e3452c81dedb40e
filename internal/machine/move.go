package machine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const (
	// What has changed during a round of sending ahead is sent ahead too, if the round took
	// longer than shortRound.
	shortRound, maxRounds = 3 * time.Second, 3
	// requestPatience is how long a move lets transfers and the like finish.
	requestPatience = 10 * time.Second
)

// moves is a Manager's part in the moves of a cluster.
type moves struct {
	cluster *cluster.Cluster
	// arriving is held to take a machine in, and to delete the files of one that is not in.
	// It comes after the volumes' mu, and its holder waits for no turn.
	arriving sync.Mutex
	// settling has the ids of the arrivals that are being seen to.
	settling sync.Map
	// stranded is what start-up has found of machines that the node has lost.
	stranded []*stranded
}

// ServeMoves lets the node give machines to others and take theirs. Call it once.
func (mg *Manager) ServeMoves(c *cluster.Cluster) {
	mg.moves.cluster = c
	c.Handle(receiveService, receiver{mg})
	mg.spawn(mg.watchArrivals)
	mg.spawn(mg.watchStranded)
}

// departure is one move of a group, on the node that it leaves.
type departure struct {
	mg       *Manager
	group    Group
	to       string
	mayStop  bool
	machines []*machine
	target   *target
	// notes are by the machines' names.
	notes map[string]string
}

// Move gives a group of this node to another, with the machines' memory and checkpoints, and
// returns once they are in the states that they were in. With mayStop, one whose memory cannot
// be saved is shut down, and boots there. The move goes on if the caller leaves.
//
// Most is sent, and fetched by the other node, while the machines run. Requests wait for the
// rest, and then find no machine. After an error the group is this node's, and goes on.
func (mg *Manager) Move(ctx context.Context, g Group, to string, mayStop bool) ([]Fate, error) {
	d := &departure{mg: mg, group: g, to: to, mayStop: mayStop, notes: map[string]string{}}
	for _, row := range g.machines {
		if hidden(row.Name) {
			return nil, fault.New(fault.Conflict, "it is building an image, and ends with the build; try again then")
		}
		m, err := mg.find(infoOf(row).Ref())
		if err == nil && !isSettled(row) {
			err = m.inTurn(ctx, func(context.Context) error { return nil })
		}
		if err != nil {
			return nil, err
		}
		d.machines = append(d.machines, m)
	}
	var fates []Fate
	err := mg.detached(func() (err error) {
		fates, err = d.run(mg.closing)
		return err
	})(ctx)
	if err != nil {
		return nil, err
	}
	return fates, nil
}

// holding runs f inside take, for each of all in turn. Those who hold several machines take
// them in order of name.
func holding[T any](ctx context.Context, all []T, take func(T, context.Context, func(context.Context) error) error, f func(context.Context) error) error {
	if len(all) == 0 {
		return f(ctx)
	}
	return take(all[0], ctx, func(ctx context.Context) error { return holding(ctx, all[1:], take, f) })
}

func (d *departure) run(ctx context.Context) (_ []Fate, err error) {
	if d.target, err = d.mg.dialTarget(ctx, d.to); err != nil {
		return nil, err
	}
	defer d.target.close()
	var jobs []*backupJob
	for _, m := range d.machines {
		jobs = append(jobs, m.backup.job)
	}
	err = holding(ctx, jobs, (*backupJob).exclusively, func(ctx context.Context) error {
		if err := d.sendAhead(ctx); err != nil {
			return err
		}
		return holding(ctx, d.machines, (*machine).inOneTurn, func(context.Context) error { return d.leave(ctx) })
	})
	if err != nil {
		return nil, d.giveUp(ctx, err)
	}
	return d.fates(d.target.ask(ctx, order{Arrive: d.group.ids()})), nil
}

// giveUp wakes the machines that were put to sleep, and returns the cause in words for users.
func (d *departure) giveUp(ctx context.Context, cause error) error {
	for _, m := range d.machines {
		m.backup.job.nudge()
		if err := m.settleIn(ctx); fault.KindOf(err) == fault.NotFound { // after any other, watchArrivals tries again
			cause = err
		}
	}
	f, ok := errors.AsType[*fault.Error](cause)
	if !ok {
		d.mg.cfg.Log.Error("cannot move", "what", d.group.Members()[0], "to", d.to, "error", cause)
		return fault.New(fault.Internal, "the move failed, and nothing was lost; the log of the node %s has the cause", d.mg.node())
	}
	return f
}

func (d *departure) sendAhead(ctx context.Context) error {
	first := order{Isolations: d.group.Isolations()}
	for _, m := range d.machines {
		m.mu.Lock()
		r := m.run
		m.mu.Unlock()
		first.MemoryBytes += r.memoryInUse()
	}
	if _, err := d.target.ask(ctx, first); err != nil {
		return err
	}
	for range maxRounds {
		began := time.Now()
		if err := d.send(ctx, false); err != nil || time.Since(began) < shortRound {
			return err
		}
	}
	return nil
}

// send has the bucket take what this host has of the group, and the other node fetch it.
// A fetch marks what it finds damaged, which the second attempt sends again.
func (d *departure) send(ctx context.Context, asleep bool) (err error) {
	for range 2 {
		if err := d.store(ctx, asleep); err != nil {
			return err
		}
		var cargo []cargo
		if cargo, err = d.cargo(ctx); err != nil {
			return err
		}
		if _, err = d.target.ask(ctx, order{Fetch: cargo}); fault.KindOf(err) != fault.Conflict {
			break
		}
	}
	return err
}

// store needs the machines' turns if they are asleep.
func (d *departure) store(ctx context.Context, asleep bool) error {
	for _, v := range d.group.volumes {
		if asleep {
			if err := d.mg.evictHelpers(v.ID, false); err != nil {
				return err
			}
		}
	}
	for _, m := range d.machines {
		depth, inTurn := whole, m.inTurn
		if asleep {
			inTurn = func(ctx context.Context, f func(context.Context) error) error { return f(context.WithoutCancel(ctx)) }
		} else if m.info().State.live() {
			depth = inPassing
		}
		at, err := m.backUp(ctx, depth, inTurn)
		if err == nil && State(at.row.State).live() { // its snapshot will need these
			err = m.backup.job.store(ctx, []file{blobFile(at.row.Agent), blobFile(at.row.Runtime)}, nil)
		}
		if err := m.backup.job.note(err); err != nil {
			return err
		}
	}
	for _, v := range d.group.volumes {
		if err := d.mg.storeVolume(ctx, v.ID, asleep && len(d.machines) == 0); err != nil {
			return err
		}
	}
	return nil
}

// cargo lists the files that this host has. What is offloaded stays so.
func (d *departure) cargo(ctx context.Context) (all []cargo, _ error) {
	mg := d.mg
	for _, m := range d.machines {
		row := m.record()
		last, lastErr := mg.lastBackup(ctx, row.ID)
		checkpoints, err := mg.cfg.Store.Read.ListCheckpoints(ctx, row.ID)
		if err := errors.Join(lastErr, err); err != nil {
			return nil, err
		}
		c := cargo{Owner: row.ID}
		if !last.Offloaded || mg.onHost(diskFile(last.Disk)) {
			c.add(diskFile(last.Disk), blobFile(row.ImageDigest))
			if State(row.State) != Stopped {
				c.add(blobFile(row.Agent), blobFile(row.Runtime))
			}
		}
		for _, f := range ownFiles(row, "", checkpoints) {
			if mg.onHost(f) {
				c.add(f)
			}
		}
		all = append(all, c)
	}
	for _, v := range d.group.volumes {
		last, err := mg.lastVolumeBackup(ctx, v.ID)
		if err != nil {
			return nil, err
		}
		if c := (cargo{Owner: v.ID}); !last.Offloaded || mg.onHost(diskFile(last.Disk)) {
			c.add(diskFile(last.Disk))
			all = append(all, c)
		}
	}
	return all, nil
}

// sleepForMove also records the state that the machine is owed, on whichever node it ends up.
func (m *machine) sleepForMove(ctx context.Context, mayStop bool) (note string, _ error) {
	db := m.mg.cfg.Store
	owed, err := owedState(ctx, db.Read, m.row)
	if err != nil {
		return "", err
	}
	if m.state() == Running {
		if err := db.Write(ctx, func(q *store.Queries) error { return expectToRun(ctx, q, m.row) }); err != nil {
			return "", err
		}
	}
	m.stopAdmitting()
	m.awaitRequests(requestPatience)
	err = m.sleepOnRequest(ctx, m.hibernate)
	if o, ok := errors.AsType[*obstacleError](err); ok && mayStop {
		note = "it was shut down, and keeps only its disk, because " + o.cause
		m.event(ctx, eventCannotHibernate, nil, "the machine is shut down for a move to another node, and keeps its disk, because "+o.cause)
		err = m.stopUnasked(ctx)
	}
	if m.row.Held || m.state() == Stopped && owed != Running {
		owed = m.state()
	}
	// After a failure too, or the machine would be woken from a sleep that its user asks for next.
	recorded := db.Write(ctx, func(q *store.Queries) error { return expect(ctx, q, m.row, owed) })
	if err != nil {
		return "", m.explainObstacle(err, "cannot move with its memory", "let it shut down and boot again with --stop")
	}
	return note, recorded
}

// fates puts together what the two nodes know, once the move has been committed.
func (d *departure) fates(r receipt, unanswered error) (all []Fate) {
	for _, o := range d.group.Members() {
		o.Node = d.to
		f := Fate{Owner: o}
		if o.Kind == OwnerMachine {
			f.State, f.Note = r.Machines[o.Name].State, d.notes[o.Name]
			if unanswered != nil {
				f.Note = joinNotes(f.Note, "that node did not say how it fares, and takes it up as soon as it can")
			}
			f.Note = joinNotes(f.Note, r.Machines[o.Name].Note)
		}
		all = append(all, f)
	}
	return all
}

func joinNotes(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "; " + b
}
