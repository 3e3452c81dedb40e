package machine

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/wire"
)

// Where the policy in force comes from.
const (
	EgressOfMachine      = "machine"
	EgressOfOrganization = "organization"
	EgressOfNobody       = "none"
)

// EgressPolicy is the policy in force, and where it comes from.
type EgressPolicy struct {
	*egress.Matcher
	Source string
}

// EgressChange makes a new policy of the one in force. Nil stands for none of one's own.
type EgressChange func(inForce *egress.Policy) (*egress.Policy, error)

// machineEgress is a machine's part in its egress policy.
//
// Lock order: editing, the machine's turn, mu, then any lock of the manager's.
type machineEgress struct {
	// editing is held from reading a policy to recording its change.
	editing sync.Mutex

	mu sync.Mutex
	// guard is made at its first use, and changes only with mu.
	guard atomic.Pointer[egress.Guard]
	// own is nil for a machine that follows its organization. During a change it is
	// ahead of the record.
	own *egress.Policy
	// missed says that own stands in for one that could not be read. It changes only with mu.
	missed  atomic.Bool
	source  string
	headers atomic.Pointer[knownHeaders]

	events *rate.Limiter
	// shownOn is the link whose agent has the policy shown. Both need the turn.
	shownOn *link
	shown   *egress.Policy
}

// wayOut describes the machine's part in each of its gateways.
func (m *machine) wayOut() network.Spec {
	return network.Spec{OnData: m.dataArrived, Guard: m.guard(), Peers: m.peers(), Interceptor: m.interceptor()}
}

func (m *machine) guard() *egress.Guard {
	e := &m.egress
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.guard.Load() == nil || e.missed.Load() {
		row := m.record()
		own, missed := m.mg.ownPolicy(row.Egress)
		e.own = own
		if e.missed.Store(missed); e.guard.Load() == nil {
			e.guard.Store(m.newGuard(row))
		}
		if missed {
			m.mg.egress.unsaved.add(m)
		}
		m.enforceLocked()
	}
	return e.guard.Load()
}

// enforceLocked brings the guard up to date. It needs egress.mu.
func (m *machine) enforceLocked() {
	e, fallback := &m.egress, m.mg.egress.defaultOf(m.ref.Org)
	switch {
	case e.own != nil:
		e.source = EgressOfMachine
	case fallback != nil:
		e.source = EgressOfOrganization
	default:
		e.source = EgressOfNobody
	}
	matcher := m.matcherFor(cmp.Or(e.own, fallback, egress.Open))
	if e.own != nil && e.own.Document().WithinDefault && fallback != nil {
		matcher = matcher.Within(m.matcherFor(fallback))
	}
	e.guard.Load().Enforce(matcher)
}

func (m *machine) matcherFor(policy *egress.Policy) *egress.Matcher {
	var hosts []string
	if policy.UsesImage() {
		hosts = m.packageHosts()
	}
	return policy.For(hosts)
}

// setOwnPolicy returns the one that it replaces.
func (m *machine) setOwnPolicy(policy *egress.Policy) (old *egress.Policy) {
	m.egress.mu.Lock()
	defer m.egress.mu.Unlock()
	old, m.egress.own = m.egress.own, policy
	m.enforceLocked()
	return old
}

func (m *machine) egressPolicy() EgressPolicy {
	guard := m.guard()
	m.egress.mu.Lock()
	defer m.egress.mu.Unlock()
	return EgressPolicy{guard.Matcher(), m.egress.source}
}

// Egress returns the policy that a machine is held to, without waking it.
func (mg *Manager) Egress(_ context.Context, ref Ref) (EgressPolicy, error) {
	m, err := mg.find(ref)
	if err != nil {
		return EgressPolicy{}, err
	}
	return m.egressPolicy(), nil
}

// ChangeEgress changes a machine's policy, one change at a time, and cuts what the
// new one forbids. It leaves a sleeping machine asleep.
func (mg *Manager) ChangeEgress(ctx context.Context, ref Ref, change EgressChange) (EgressPolicy, error) {
	return mg.changeEgress(ctx, ref, func(inForce EgressPolicy, before SandboxRules) (*egress.Policy, SandboxRules, error) {
		policy, err := change(inForce.Policy)
		return policy, SandboxRules{Headers: before.Headers}, err
	})
}

func (mg *Manager) changeEgress(ctx context.Context, ref Ref, change RulesChange) (EgressPolicy, error) {
	m, err := mg.find(ref)
	if err != nil {
		return EgressPolicy{}, err
	}
	m.egress.editing.Lock()
	defer m.egress.editing.Unlock()
	m.mu.Lock()
	before := m.row
	m.mu.Unlock()
	inForce := m.egressPolicy()
	if m.egress.missed.Load() {
		return EgressPolicy{}, store.ErrUnreachable
	}
	policy, rules, err := change(inForce, rulesOf(before))
	if err != nil {
		return EgressPolicy{}, err
	}
	column, release, err := mg.keepPolicy(ctx, policy)
	if err != nil {
		return EgressPolicy{}, err
	}
	defer release()
	// This comes before the turn, which a guest can keep busy for minutes.
	old := m.setOwnPolicy(mg.egress.named(column))
	err = m.inTurn(context.WithoutCancel(ctx), func(ctx context.Context) error {
		row := withRules(m.row, rules)
		row.Egress = column
		m.outdateAgent()
		return m.commit(ctx, row)
	})
	if err != nil {
		m.setOwnPolicy(old)
	}
	return m.egressPolicy(), err
}

// followDefault applies a change of the organization's policy.
func (m *machine) followDefault() {
	e := &m.egress
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.guard.Load() == nil || e.own != nil && !e.own.Document().WithinDefault {
		return
	}
	m.enforceLocked()
	m.inBackground("show the machine its egress policy", func(context.Context) error {
		m.outdateAgent()
		return nil
	})
}

// maxShownBytes leaves room in a request to the agent.
const maxShownBytes = wire.MaxRequest / 2

// policyToShow returns the policy if the agent lacks it, and what to call once the
// agent has it.
func (m *machine) policyToShow(l launched) (_ json.RawMessage, shown func()) {
	e, policy := &m.egress, m.guard().Matcher().Policy
	// A boot for the cache is nobody's, and other organizations get its memory.
	if l.row.Name != m.ref.Name || e.shownOn == l.link && e.shown == policy {
		return nil, func() {}
	}
	e.shownOn = nil // a call that fails may have got through
	text := policy.JSON()
	if len(text) > maxShownBytes {
		text = []byte(`{"error":"the policy is too large to show here"}`)
	}
	return text, func() { e.shownOn, e.shown = l.link, policy }
}
