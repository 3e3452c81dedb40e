package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/roostvm/roost/client"
)

var seed = flag.Uint64("seed", 1, "seed of the tests that draw random operations")

// contents is what a machine holds: lines in a file on its disk, and in one in its
// memory. Neither is ever synced by the test.
type contents struct {
	disk, memory string
}

const showContents = "cat log 2>/dev/null; echo /; cat /dev/shm/log 2>/dev/null; true"

func (c contents) String() string { return strings.TrimSpace(c.disk + "/\n" + c.memory) }

// modelled is a machine beside what it should be.
type modelled struct {
	box
	contents
	state       client.State
	checkpoints map[string]contents
}

// model throws random operations at machines. Each goroutine has its own.
type model struct {
	*site
	random   *rand.Rand
	prefix   string
	serial   int
	machines []*modelled
	history  []string
}

const machinesPerModel = 2

func (w *model) next() string {
	w.serial++
	return fmt.Sprint(w.prefix, w.serial)
}

func (w *model) add(b box, c contents) {
	w.machines = append(w.machines, &modelled{box: b, contents: c, state: client.Running, checkpoints: map[string]contents{}})
}

type operation struct {
	name   string
	weight int
	run    func(*model, *modelled)
}

var operations = []operation{
	{"write", 4, func(w *model, m *modelled) { m.write(w.next()) }},
	{"pause", 2, func(_ *model, m *modelled) {
		if m.state == client.Running {
			m.state = client.Paused
		}
		m.do(m.Pause, m.state)
	}},
	{"hibernate", 3, func(_ *model, m *modelled) {
		if m.state != client.Stopped {
			m.state = client.Hibernated
		}
		m.do(m.Hibernate, m.state)
	}},
	{"wake", 1, func(_ *model, m *modelled) { m.state = client.Running; m.do(m.Wake, m.state) }},
	{"stop", 1, func(_ *model, m *modelled) { m.state, m.memory = client.Stopped, ""; m.stop() }},
	{"restart", 1, func(_ *model, m *modelled) { m.state, m.memory = client.Running, ""; m.restart() }},
	{"checkpoint", 3, func(w *model, m *modelled) {
		saved, withMemory := m.contents, m.state != client.Stopped && w.random.IntN(2) == 0
		if !withMemory {
			saved.memory = ""
		}
		m.checkpoints[m.checkpoint(client.CheckpointOptions{Memory: withMemory})] = saved
	}},
	{"restore", 2, func(w *model, m *modelled) {
		if id := w.pickCheckpoint(m); id != "" {
			m.checkpoints[m.restore(id)] = contents{disk: m.disk}
			m.contents, m.state = m.checkpoints[id], client.Running
			m.want(showContents, m.String())
		}
	}},
	{"delete a checkpoint", 1, func(w *model, m *modelled) {
		if id := w.pickCheckpoint(m); id != "" {
			must(w.t, m.DeleteCheckpoint(m.ctx(), id))
			delete(m.checkpoints, id)
		}
	}},
	{"fork", 2, func(w *model, m *modelled) {
		child := m.fork(w.next())
		child.want(showContents, m.String())
		w.add(child, m.contents)
		if len(w.machines) > machinesPerModel {
			i := w.random.IntN(len(w.machines))
			must(w.t, w.machines[i].Destroy(w.ctx()))
			w.machines = slices.Delete(w.machines, i, i+1)
		}
	}},
	{"race", 3, (*model).race},
}

func (m *modelled) write(line string) {
	m.want(fmt.Sprintf("%s; echo %s | tee -a log >>/dev/shm/log", showContents, line), m.String())
	m.disk, m.memory, m.state = m.disk+line+"\n", m.memory+line+"\n", client.Running
}

func (w *model) pickCheckpoint(m *modelled) string {
	ids := slices.Sorted(maps.Keys(m.checkpoints))
	if len(ids) == 0 {
		return ""
	}
	return ids[w.random.IntN(len(ids))]
}

// race runs operations on one machine at once. In whatever order they land, each
// succeeds and nothing is lost.
func (w *model) race(m *modelled) {
	ctx, name := m.ctx(), w.next()
	racers := []func() error{
		func() error { _, err := m.Pause(ctx); return err },
		func() error { _, err := m.Hibernate(ctx); return err },
		func() error { _, err := m.Wake(ctx); return err },
		func() error { return m.Files().WriteFile(ctx, name, []byte(name), 0) },
		func() error {
			c, err := m.CreateCheckpoint(ctx, client.CheckpointOptions{})
			if err != nil {
				return err
			}
			return m.DeleteCheckpoint(ctx, c.ID)
		},
	}
	var all sync.WaitGroup
	for _, i := range w.random.Perm(len(racers)) {
		all.Go(func() {
			if err := racers[i](); err != nil {
				w.t.Errorf("racer %d: %v", i, err)
			}
		})
	}
	all.Wait()
	m.want("cat "+name, name)
	m.write(name)
}

func (w *model) step() {
	var bag []operation
	for _, op := range operations {
		bag = append(bag, slices.Repeat([]operation{op}, op.weight)...)
	}
	op, m := bag[w.random.IntN(len(bag))], w.machines[w.random.IntN(len(w.machines))]
	w.history = append(w.history, fmt.Sprintf("%s %s (%s)", op.name, m.Name(), m.state))
	op.run(w, m)
	for _, m := range w.machines {
		if got := m.info().State; got != m.state {
			w.t.Fatalf("%s is %s, want %s", m.Name(), got, m.state)
		}
	}
}

// runModel runs two models side by side against one server.
func runModel(t *testing.T, s *site, seed uint64, steps int) {
	var all sync.WaitGroup
	for i, prefix := range []string{"a", "b"} {
		all.Go(func() {
			t.Run(prefix, func(t *testing.T) {
				w := &model{site: s.within(t), random: rand.New(rand.NewPCG(seed, uint64(i))), prefix: prefix}
				defer func() {
					if t.Failed() {
						t.Logf("with seed %d:\n%s", seed, strings.Join(w.history, "\n"))
					}
				}()
				w.add(w.create(w.next()), contents{})
				for range steps {
					w.step()
				}
				for _, m := range w.machines {
					m.want(showContents, m.String())
				}
			})
		})
	}
	all.Wait()
	s.wantNoLeaks()
}

func TestRandomOperations(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) { runModel(t, s, *seed, 20) }) // the slow suite has more, and the soak has VMs
}
