package machine

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/store"
)

// egressPolicies has every stored policy compiled, under the reference that
// machines' records hold.
type egressPolicies struct {
	// editing orders the changes to defaults, and storing those to the stored
	// policies. Both come before the manager's mu, and no start of a machine that
	// brings no new policy waits for them.
	editing, storing sync.Mutex

	mu       sync.Mutex // comes after the manager's mu, and before a machine's
	byRef    map[string]*egress.Policy
	defaults map[string]string // references, by organization
	// held counts the references that are on their way into a record.
	held map[string]int
	// imageHosts has those of the images that record none, by digest.
	imageHosts map[string][]string
	refusals   map[egress.Reason]int64
}

func (mg *Manager) loadEgress(ctx context.Context) error {
	p := &mg.egress
	p.byRef, p.defaults, p.held = map[string]*egress.Policy{}, map[string]string{}, map[string]int{}
	p.imageHosts, p.refusals = map[string][]string{}, map[egress.Reason]int64{}
	policies, err := mg.cfg.Store.Read.ListEgressPolicies(ctx)
	if err != nil {
		return fmt.Errorf("read the egress policies: %w", err)
	}
	for _, row := range policies {
		if p.byRef[row.Ref], err = egress.Parse([]byte(row.Document)); err != nil {
			mg.cfg.Log.Error("cannot read an egress policy, so its machines reach nothing", "policy", row.Ref, "error", err)
		}
	}
	defaults, err := mg.cfg.Store.Read.ListEgressDefaults(ctx)
	for _, row := range defaults {
		p.defaults[row.Org] = row.Ref
	}
	return err
}

// named returns nil for no reference, and fails closed for one that leads nowhere.
func (p *egressPolicies) named(ref string) *egress.Policy {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.namedLocked(ref)
}

func (p *egressPolicies) namedLocked(ref string) *egress.Policy {
	if ref == "" {
		return nil
	}
	return cmp.Or(p.byRef[ref], egress.Closed)
}

func (p *egressPolicies) defaultOf(org string) *egress.Policy {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.namedLocked(p.defaults[org])
}

// keepPolicy stores a policy, if there is one, and keeps it until release. The
// durable write of the record that takes the reference covers this one too.
func (mg *Manager) keepPolicy(ctx context.Context, policy *egress.Policy) (ref string, release func(), _ error) {
	if policy == nil {
		return "", func() {}, nil
	}
	p := &mg.egress
	ref = `{"sha256":"` + policy.Digest() + `"}`
	p.mu.Lock()
	p.held[ref]++
	known := p.byRef[ref] != nil
	p.mu.Unlock()
	release = func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.held[ref]--; p.held[ref] == 0 {
			delete(p.held, ref)
		}
	}
	if known {
		return ref, release, nil
	}
	p.storing.Lock()
	defer p.storing.Unlock()
	err := mg.cfg.Store.WriteQuickly(ctx, func(q *store.Queries) error {
		return q.InsertEgressPolicy(ctx, store.InsertEgressPolicyParams{Ref: ref, Document: string(policy.JSON())})
	})
	if err != nil {
		release()
		return "", nil, fmt.Errorf("store an egress policy: %w", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.byRef[ref] = cmp.Or(p.byRef[ref], policy)
	return ref, release, nil
}

// collectPolicies deletes those that nothing refers to.
func (mg *Manager) collectPolicies(ctx context.Context) error {
	p := &mg.egress
	p.storing.Lock()
	defer p.storing.Unlock()
	for _, ref := range mg.dropUnusedPolicies() {
		err := mg.cfg.Store.WriteQuickly(ctx, func(q *store.Queries) error { return q.DeleteUnusedEgressPolicy(ctx, ref) })
		if err != nil {
			return err
		}
	}
	return nil
}

// dropUnusedPolicies holds both locks so as to miss no reference: one comes into a
// record only from a hold, or from another record in a fork.
func (mg *Manager) dropUnusedPolicies() (dropped []string) {
	p := &mg.egress
	mg.mu.Lock()
	defer mg.mu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	used := map[string]bool{}
	for _, m := range mg.machines {
		m.mu.Lock()
		used[m.row.Egress] = true
		m.mu.Unlock()
	}
	for _, ref := range p.defaults {
		used[ref] = true
	}
	for ref := range p.byRef {
		if !used[ref] && p.held[ref] == 0 {
			delete(p.byRef, ref)
			dropped = append(dropped, ref)
		}
	}
	return dropped
}

// DefaultEgress returns the policy of an organization's machines that have none.
func (mg *Manager) DefaultEgress(org string) EgressPolicy {
	if policy := mg.egress.defaultOf(org); policy != nil {
		return EgressPolicy{policy.For(nil), EgressOfOrganization}
	}
	return EgressPolicy{egress.Open.For(nil), EgressOfNobody}
}

// ChangeDefaultEgress is ChangeEgress for that policy.
func (mg *Manager) ChangeDefaultEgress(ctx context.Context, org string, change EgressChange) (EgressPolicy, error) {
	p := &mg.egress
	p.editing.Lock()
	defer p.editing.Unlock()
	policy, err := change(mg.DefaultEgress(org).Policy)
	if err != nil {
		return EgressPolicy{}, err
	}
	ref, release, err := mg.keepPolicy(ctx, policy)
	if err != nil {
		return EgressPolicy{}, err
	}
	defer release()
	ctx = context.WithoutCancel(ctx)
	err = mg.cfg.Store.Write(ctx, func(q *store.Queries) error {
		if ref == "" {
			return q.DeleteEgressDefault(ctx, org)
		}
		return q.SetEgressDefault(ctx, store.SetEgressDefaultParams{Org: org, Ref: ref})
	})
	if err != nil {
		return EgressPolicy{}, fmt.Errorf("record the default egress policy: %w", err)
	}
	p.mu.Lock()
	p.defaults[org] = ref
	p.mu.Unlock()
	for _, m := range mg.all() {
		if m.ref.Org == org {
			m.followDefault()
		}
	}
	return mg.DefaultEgress(org), nil
}

// ForgetEgress drops the default of an organization that has been deleted.
func (mg *Manager) ForgetEgress(org string) {
	mg.egress.mu.Lock()
	defer mg.egress.mu.Unlock()
	delete(mg.egress.defaults, org)
}
