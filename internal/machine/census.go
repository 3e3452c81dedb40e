package machine

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/roostvm/roost/internal/store"
)

// census indexes the manager's machines by their records, so that neither a request nor a
// timer has to go through them all. Its zero value is empty.
type census struct {
	// mu comes after every other lock. An enrolled machine's record changes only with it.
	mu   sync.RWMutex
	orgs map[string]*orgCensus
	// families has the machines by their Family.
	families map[string]tally[*machine]

	live, alarmed, withVolumes tally[*machine]
	// running is the sum of the organizations'.
	running int

	uids tally[int64]
	// bases and programs are the digests of images, and of the agents and runtimes that a
	// memory needs.
	bases, programs tally[string]
	// policies are references to egress policies, and creators the ids of tokens.
	policies, creators tally[string]
}

// orgCensus is an organization's part of a census.
type orgCensus struct {
	byName []*machine
	// listed leaves out the machines that are being made or destroyed.
	listed tally[StateOnNode]
	// running takes in those that are about to run, and paused leaves them out.
	running, paused int
}

// tally counts things, and has no entry for one of which there are none.
type tally[T comparable] map[T]int

func (t *tally[T]) add(key T, n int) {
	if *t == nil {
		*t = tally[T]{}
	}
	if (*t)[key] += n; (*t)[key] == 0 {
		delete(*t, key)
	}
}

// enrolLocked makes m one of the manager's machines. It needs the manager's mu, and a free name.
func (mg *Manager) enrolLocked(m *machine) {
	mg.machines[m.ref] = m
	m.mu.Lock()
	defer m.mu.Unlock()
	c := &mg.census
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.orgs == nil {
		c.orgs, c.families = map[string]*orgCensus{}, map[string]tally[*machine]{}
	}
	o := c.orgs[m.ref.Org]
	if o == nil {
		o = &orgCensus{}
		c.orgs[m.ref.Org] = o
	}
	o.byName = slices.Insert(o.byName, o.search(m.ref.Name), m)
	family := c.families[m.row.Family]
	family.add(m, 1)
	c.families[m.row.Family] = family
	m.enrolled, m.labels = true, decode[[]string](m.row.Labels)
	c.countLocked(m, 1)
	mg.stirs.stir()
}

// dismissLocked undoes enrolLocked, and needs the manager's mu too. It may be repeated.
func (mg *Manager) dismissLocked(m *machine) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.enrolled {
		return
	}
	delete(mg.machines, m.ref)
	c := &mg.census
	c.mu.Lock()
	defer c.mu.Unlock()
	c.countLocked(m, -1)
	m.enrolled = false
	if delete(c.families[m.row.Family], m); len(c.families[m.row.Family]) == 0 {
		delete(c.families, m.row.Family)
	}
	o := c.orgs[m.ref.Org]
	i := o.search(m.ref.Name)
	if o.byName = slices.Delete(o.byName, i, i+1); len(o.byName) == 0 {
		delete(c.orgs, m.ref.Org)
	}
}

// amendLocked runs change, which alters the machine's record or its claims. It needs the
// machine's mu.
func (m *machine) amendLocked(change func()) {
	if !m.enrolled {
		change()
		return
	}
	c, labels := &m.mg.census, m.row.Labels
	c.mu.Lock()
	defer c.mu.Unlock()
	c.countLocked(m, -1)
	change()
	c.countLocked(m, 1)
	if m.row.Labels != labels {
		m.labels = decode[[]string](m.row.Labels)
	}
}

// countLocked adds what can change of a machine, or with -1 takes it away.
func (c *census) countLocked(m *machine, n int) {
	row, state, o := &m.row, m.state(), c.orgs[m.ref.Org]
	if isSettled(*row) {
		o.listed.add(StateOnNode{row.Node, state}, n)
	}
	if state == Running || m.standing.claims > 0 || row.Intent == intentCreate {
		o.running, c.running = o.running+n, c.running+n
	} else if state == Paused {
		o.paused += n
	}
	if state.live() {
		c.live.add(m, n)
	}
	if row.WakeAt != 0 {
		c.alarmed.add(m, n)
	}
	if row.Volumes != "" || row.NextVolumes != "" {
		c.withVolumes.add(m, n)
	}
	if state != Stopped {
		c.programs.add(row.Agent, n)
		c.programs.add(row.Runtime, n)
	}
	c.uids.add(m.uid, n)
	c.bases.add(row.ImageDigest, n)
	c.policies.add(row.Egress, n)
	c.creators.add(row.CreatorToken, n)
}

// search returns the place of the first machine whose name does not come before this one.
func (o *orgCensus) search(name string) int {
	i, _ := slices.BinarySearchFunc(o.byName, name, func(m *machine, name string) int { return strings.Compare(m.ref.Name, name) })
	return i
}

func (c *census) orgLocked(org string) *orgCensus {
	if o := c.orgs[org]; o != nil {
		return o
	}
	return &orgCensus{}
}

// keysOf returns what one of the census's tallies has at this instant, in no order.
func keysOf[T comparable](c *census, t *tally[T]) []T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.AppendSeq(make([]T, 0, len(*t)), maps.Keys(*t))
}

// ofOrg returns an organization's machines, in order of name.
func (c *census) ofOrg(org string) []*machine {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Clone(c.orgLocked(org).byName)
}

// places returns how many of an organization's machines run or are about to, and how many
// are paused. Only a holder of the manager's mu adds to the first.
func (c *census) places(org string) (running, paused int) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	o := c.orgLocked(org)
	return o.running, o.paused
}

// activity reports whether any machine runs or is about to, and whether any is live.
func (c *census) activity() (running, live bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.running > 0, len(c.live) > 0
}

// madeFrom names an organization's machines that were made from an image, in order.
func (c *census) madeFrom(image Ref) (names []string) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, m := range c.orgLocked(image.Org).byName {
		if m.row.Image == image.Name {
			names = append(names, m.ref.Name)
		}
	}
	return names
}

func (c *census) hasUID(uid int64) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.uids[uid] > 0
}

// blobs returns the bases and the programs of one instant.
func (c *census) blobs() (bases, programs tally[string]) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return maps.Clone(c.bases), maps.Clone(c.programs)
}

// byCreator yields the number of machines that each token has made.
func (c *census) byCreator(yield func(string, int) bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	maps.All(c.creators)(yield)
}

// family yields the records of a machine and of its copies from inside.
func (c *census) family(id string) iter.Seq[store.Machine] {
	return func(yield func(store.Machine) bool) {
		c.mu.RLock()
		defer c.mu.RUnlock()
		for m := range c.families[id] {
			if !yield(m.row) {
				return
			}
		}
	}
}
