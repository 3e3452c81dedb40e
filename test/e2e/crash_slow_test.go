//go:build slow

package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowCrashesLoseNothing(t *testing.T) { crashRounds(t, "gvisor", 30) }

const (
	// One crash in powerCutOdds takes the host with it.
	powerCutOdds                   = 3
	mostMachines, mostCheckpointed = 2, 2
)

// survivor is a machine beside what it must hold.
type survivor struct {
	box
	ledger      ledger
	checkpoints map[string]ledger
	// mayForget is set if the last crash or operation may have cost its memory.
	mayForget bool
}

// crashes is a site, and all that its server has acknowledged.
type crashes struct {
	fragileSite
	random   *rand.Rand
	machines map[string]*survivor
	// spans is about how long each operation takes.
	spans map[string]time.Duration
	kinds map[string]planner
	// arrange, if set, comes last before an operation, and says how it has changed that.
	arrange func(kind string, m *survivor, r *recorder) string
	// inspect, if set, looks at each new server.
	inspect func()
}

func newCrashes(s fragileSite, rounds int) *crashes {
	return &crashes{
		fragileSite: s, random: rand.New(rand.NewPCG(*seed, uint64(rounds))), kinds: maps.Clone(attempts),
		machines: map[string]*survivor{}, spans: map[string]time.Duration{},
	}
}

// attempt is an operation that a crash may cut short.
type attempt struct {
	run func(context.Context) error
	// settle looks at the next server, and brings the model up to date. What was
	// acknowledged must have happened; anything else has happened wholly or not at all.
	settle func(acked bool)
}

// planner takes a name that is free, and the records of m that were acknowledged before.
type planner func(c *crashes, m *survivor, name string, before ledger) attempt

var attempts = map[string]planner{
	"create": func(c *crashes, _ *survivor, name string, _ ledger) attempt {
		return attempt{func(ctx context.Context) error {
			_, err := c.Client.CreateMachine(ctx, name, c.usualSize())
			return err
		}, func(acked bool) { c.born(name, ledger{}, acked) }}
	},
	"fork": func(c *crashes, m *survivor, name string, before ledger) attempt {
		return attempt{func(ctx context.Context) error {
			_, err := m.Fork(ctx, client.ForkOptions{Names: []string{name}})
			return err
		}, func(acked bool) { c.born(name, before, acked) }}
	},
	"checkpoint": func(c *crashes, m *survivor, _ string, before ledger) attempt {
		options := client.CheckpointOptions{Memory: c.random.IntN(2) == 0}
		return attempt{func(ctx context.Context) error {
			_, err := m.CreateCheckpoint(ctx, options)
			return err
		}, func(acked bool) { m.gained(before, acked) }}
	},
	"restore": func(c *crashes, m *survivor, _ string, before ledger) attempt {
		if len(m.checkpoints) == 0 {
			m.checkpoints[m.checkpoint(client.CheckpointOptions{Memory: c.random.IntN(2) == 0})] = before
		}
		id := pick(c.random, m.checkpoints)
		return attempt{func(ctx context.Context) error {
			_, err := m.Restore(ctx, id)
			return err
		}, func(acked bool) {
			if m.gained(m.ledger, acked) { // the checkpoint that undoes it has every record
				m.ledger, m.mayForget = m.checkpoints[id], true
			}
		}}
	},
	"hibernate": func(_ *crashes, m *survivor, _ string, _ ledger) attempt {
		return attempt{func(ctx context.Context) error {
			_, err := m.Hibernate(ctx)
			return err
		}, func(acked bool) { m.mayForget = m.mayForget && !acked }}
	},
	"destroy": func(c *crashes, m *survivor, _ string, _ ledger) attempt {
		return attempt{m.Destroy, func(acked bool) {
			if acked || !slices.Contains(c.names(), m.Name()) {
				delete(c.machines, m.Name())
			}
		}}
	},
}

func pick[V any](random *rand.Rand, from map[string]V) string {
	return slices.Sorted(maps.Keys(from))[random.IntN(len(from))]
}

func (c *crashes) born(name string, l ledger, acked bool) {
	if acked || slices.Contains(c.names(), name) {
		c.machines[name] = &survivor{box: c.box(name), ledger: l, checkpoints: map[string]ledger{}, mayForget: true}
	}
}

// listed leaves out the checkpoints that are made at a sleep, which come and go.
func (m *survivor) listed() (ids []string) {
	checkpoints, err := m.Checkpoints(m.ctx())
	must(m.t, err)
	for _, c := range checkpoints {
		if !c.OnSleep {
			ids = append(ids, c.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

// gained reports whether the machine has a new checkpoint, which must then hold l.
func (m *survivor) gained(l ledger, acked bool) bool {
	for _, id := range m.listed() {
		if _, known := m.checkpoints[id]; !known {
			m.checkpoints[id] = l
			return true
		}
	}
	if acked {
		m.t.Fatalf("%s has lost the checkpoint that was acknowledged", m.Name())
	}
	return false
}

// retire reads a checkpoint through a copy, and deletes it.
func (m *survivor) retire(id string) {
	_, err := m.Fork(m.ctx(), client.ForkOptions{Names: []string{"reader"}, Checkpoint: id})
	must(m.t, err)
	reader := m.site.box("reader")
	reader.audit(m.checkpoints[id])
	must(m.t, reader.Destroy(m.ctx()))
	must(m.t, m.DeleteCheckpoint(m.ctx(), id))
	delete(m.checkpoints, id)
}

func (c *crashes) retire(name string) {
	m := c.machines[name]
	for id := range m.checkpoints {
		m.retire(id)
	}
	must(c.t, m.Destroy(c.ctx()))
	delete(c.machines, name)
}

// round crashes during one operation or just after it, with every machine writing.
func (c *crashes) round(n int) (outcome string) {
	name := fmt.Sprint("m", n)
	if len(c.machines) == 0 {
		c.createWith(name+"-first", c.usualSize())
		c.born(name+"-first", ledger{}, true)
		c.audit()
	}
	recorders := map[*survivor]*recorder{}
	for _, m := range c.machines {
		recorders[m] = m.record(ledger{settled: m.ledger.settled, writer: n})
	}
	kind, m := pick(c.random, c.kinds), c.machines[pick(c.random, c.machines)]
	if kind == "hibernate" {
		recorders[m].finish() // or most of the time would go to waiting for an attached command
	}
	a := c.kinds[kind](c, m, name, recorders[m].ledger())
	if c.arrange != nil {
		kind += c.arrange(kind, m, recorders[m])
	}
	powerCut, share := c.random.IntN(powerCutOdds) == 0, 1.3*c.random.Float64()

	start, done := time.Now(), make(chan error, 1)
	go func() { done <- a.run(c.ctx()) }()
	span, known := c.spans[kind]
	if !known {
		span, share = patience, 1
	}
	select {
	case err := <-done:
		must(c.t, err)
		c.spans[kind] = time.Since(start)
		done <- nil
	case <-time.After(time.Duration(share * float64(span))):
		c.spans[kind] += span / 20 // so that the end stays within reach
	}
	crash, into := "kill", time.Since(start)
	if c.Kill(); powerCut {
		crash = "power cut"
		c.cutPower()
	}
	acked := <-done == nil
	for m, r := range recorders {
		m.ledger, m.mayForget = r.finish(), powerCut
	}
	c.t.Logf("%d: %s %v into %s of %s; acknowledged: %t", n, crash, into.Round(time.Millisecond), kind, m.Name(), acked)

	c.Restart()
	c.wantNoLeaks()
	if c.inspect != nil {
		c.inspect()
	}
	a.settle(acked)
	c.audit()
	return fmt.Sprint(crash, map[bool]string{true: " after", false: " during"}[acked])
}

// audit compares the server with the model, and then trims both.
func (c *crashes) audit() {
	if got, want := slices.Sorted(slices.Values(c.names())), slices.Sorted(maps.Keys(c.machines)); !slices.Equal(got, want) {
		c.t.Fatalf("the machines are %v, want %v", got, want)
	}
	for _, name := range slices.Sorted(maps.Keys(c.machines)) {
		m := c.machines[name]
		if got, want := m.listed(), slices.Sorted(maps.Keys(m.checkpoints)); !slices.Equal(got, want) {
			c.t.Fatalf("%s has the checkpoints %v, want %v", name, got, want)
		}
		var remembers bool
		if m.ledger, remembers = m.audit(m.ledger); !remembers && !m.mayForget {
			c.t.Fatalf("%s has lost its memory", name)
		}
		if len(m.checkpoints) > mostCheckpointed {
			m.retire(pick(c.random, m.checkpoints))
		}
	}
	if len(c.machines) > mostMachines {
		c.retire(pick(c.random, c.machines))
	}
}

// crashRounds kills the server at random moments of random operations, and sometimes
// cuts the host's power. The seed picks the operations and moments; the host's timing
// decides what they hit.
func crashRounds(t *testing.T, isolation string, rounds int) {
	t.Parallel()
	c := newCrashes(newFragileSite(t, isolation, func(t *testing.T, options roosttest.Options) *site {
		options.Args = devserver.WithStock
		return newSite(t, options)
	}), rounds)
	if !c.vm { // half of the operations find the stock full, and others find it empty or being made
		c.arrange = func(string, *survivor, *recorder) string {
			if c.random.IntN(2) == 0 {
				return ""
			}
			c.awaitStock()
			return " from stock"
		}
	}
	c.run(rounds)
}

func (c *crashes) run(rounds int) {
	outcomes := map[string]int{}
	for n := range rounds {
		outcomes[c.round(n+1)]++
	}
	for name := range c.machines {
		c.retire(name)
	}
	c.t.Logf("with seed %d: %v", *seed, outcomes)
}
