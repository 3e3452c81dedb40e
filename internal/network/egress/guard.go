package egress

import (
	"encoding/json"
	"maps"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// Guard holds one machine to its policy. It outlasts the machine's gateways, so a
// change reaches one that is only being started, and an address that the guest
// resolved stays known through a hibernation. It is safe for concurrent use.
type Guard struct {
	onRefusal func(Record)
	onUnsaved func()
	now       func() time.Time
	// matcher changes only with mu.
	matcher atomic.Pointer[Matcher]
	// unsaved is the most urgent Change since the last Save.
	unsaved atomic.Int32

	mu        sync.Mutex
	flows     map[*Flow]struct{}
	addresses addressBook
	ledger    ledger
}

// NewGuard returns a guard that filters nothing yet. onRefusal, if set, is called
// at each refusal, with no lock held.
func NewGuard(onRefusal func(Record)) *Guard {
	g := &Guard{onRefusal: onRefusal, onUnsaved: func() {}, now: time.Now, flows: map[*Flow]struct{}{}, addresses: addressBook{}, ledger: newLedger(Report{})}
	g.matcher.Store(Open.For(nil))
	return g
}

// Matcher returns the policy in force.
func (g *Guard) Matcher() *Matcher { return g.matcher.Load() }

// Enforce puts a policy in force, and cuts the flows that it forbids.
func (g *Guard) Enforce(m *Matcher) {
	var refusals []Record
	g.mu.Lock()
	g.matcher.Store(m)
	for f := range g.flows {
		if record, refused := f.reviewLocked(); refused {
			refusals = append(refusals, record)
		}
	}
	g.mu.Unlock()
	g.announce(refusals...)
}

func (g *Guard) announce(refusals ...Record) {
	for _, record := range refusals {
		if g.onRefusal != nil {
			g.onRefusal(record)
		}
	}
}

// MayResolve reports whether a name, as a guest spelt it, may go to a resolver.
func (g *Guard) MayResolve(asked string) bool {
	m, reason := g.Matcher(), NotAllowed
	if !m.Filters() {
		return true
	}
	if name, ok := Name(asked); ok {
		for layer := range m.layers {
			if reason = layer.judgeQuery(name); reason != "" {
				break
			}
		}
	}
	if reason == "" {
		return true
	}
	g.mu.Lock()
	record := g.countLocked(Destination{Host: shown(asked), Protocol: DNS, Reason: reason}, netip.Addr{}).Record
	g.mu.Unlock()
	g.announce(record)
	return false
}

// Learn records that a name has resolved to these addresses. It does so without a
// policy too, since one may come while the guest still has them.
func (g *Guard) Learn(asked string, addrs []netip.Addr) {
	name, ok := Name(asked)
	if !ok {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, addr := range addrs {
		if g.addresses.learn(addr, name, g.now()) && g.Matcher().Filters() {
			g.changed(Urgent)
		}
		g.changed(Minor)
	}
}

func (g *Guard) countLocked(d Destination, addr netip.Addr) *entry {
	g.changed(Minor)
	return g.ledger.count(d, addr, g.now())
}

// Report returns what the machine has reached and been refused.
func (g *Guard) Report() Report {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.ledger.report()
}

// Inherit gives a new copy of a machine the addresses that its source has resolved.
func (g *Guard) Inherit(source *Guard) {
	source.mu.Lock()
	addresses := maps.Clone(source.addresses)
	source.mu.Unlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.addresses = addresses; len(addresses) > 0 {
		g.changed(Urgent)
	}
}

// Change says how much it would cost to lose what a guard has not saved.
type Change int32

// The kinds of change.
const (
	// Minor is a count.
	Minor Change = 1 << iota
	// Urgent is an address, without which the guest would be refused.
	Urgent
)

// OnUnsaved has f called at the first change of each kind since a Save. It comes before any
// other use of the guard, and f must neither block nor call the guard.
func (g *Guard) OnUnsaved(f func()) { g.onUnsaved = f }

func (g *Guard) changed(c Change) {
	if g.unsaved.Load()&int32(c) == 0 {
		g.unsaved.Or(int32(c))
		g.onUnsaved()
	}
}

type saved struct {
	Addresses addressBook `json:"addresses"`
	Report
}

// Save returns the addresses and the records as JSON, or nil if they have had no
// change of at least the given kind since the last time.
func (g *Guard) Save(least Change) []byte {
	if g.unsaved.Load() < int32(least) {
		return nil
	}
	g.mu.Lock()
	g.unsaved.Store(0)
	state := saved{maps.Clone(g.addresses), g.ledger.report()}
	g.mu.Unlock()
	text, _ := json.Marshal(state) // it holds only strings, numbers and the clock's times
	return text
}

// Unsave says that what Save returned was not stored.
func (g *Guard) Unsave() { g.changed(Minor) }

// Load gives a new guard what an earlier one saved.
func (g *Guard) Load(text []byte) error {
	state := saved{Addresses: addressBook{}}
	if err := json.Unmarshal(text, &state); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.addresses, g.ledger = state.Addresses, newLedger(state.Report)
	return nil
}
