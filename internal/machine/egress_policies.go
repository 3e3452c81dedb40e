package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/store"
)

// policyGrace is far longer than a policy takes from being stored to being in a record.
const policyGrace = time.Hour

// egressPolicies has this node's stored policies compiled, under the reference that
// machines' records hold.
type egressPolicies struct {
	// editing orders the changes to defaults, and storing those to the stored
	// policies. Both come before the manager's mu, and no start of a machine that
	// brings no new policy waits for them.
	editing *store.Topic
	storing sync.Mutex
	// unsaved has the machines whose guards have changed, or have missed their policies.
	unsaved worklist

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
		p.byRef[row.Ref] = mg.compilePolicy(row.Ref, row.Document)
	}
	p.editing, err = mg.cfg.Store.Follow(ctx, "default egress policies", mg.loadDefaults)
	return err
}

// compilePolicy returns nil for a document that it cannot read.
func (mg *Manager) compilePolicy(ref, document string) *egress.Policy {
	policy, err := egress.Parse([]byte(document))
	if err != nil {
		mg.cfg.Log.Error("cannot read an egress policy, so its machines reach nothing", "policy", ref, "error", err)
	}
	return policy
}

// fetchPolicy reads a policy that memory lacks, as it does one that another node has stored.
// It returns nil for a reference that leads nowhere.
func (mg *Manager) fetchPolicy(ctx context.Context, q *store.Queries, ref string) (*egress.Policy, error) {
	mg.egress.mu.Lock()
	policy, known := mg.egress.byRef[ref]
	mg.egress.mu.Unlock()
	if known {
		return policy, nil
	}
	document, err := q.GetEgressPolicy(ctx, ref)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return mg.compilePolicy(ref, document), nil
}

// ownPolicy returns the policy that a record names, or nil. If the database cannot give it,
// the machine reaches nothing until its guard is asked for again.
func (mg *Manager) ownPolicy(ref string) (_ *egress.Policy, missed bool) {
	if ref == "" {
		return nil, false
	}
	policy, err := mg.fetchPolicy(context.Background(), mg.cfg.Store.Read, ref)
	if policy == nil {
		return egress.Closed, err != nil
	}
	return mg.egress.remember(ref, policy), false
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
	if known && !mg.cfg.Store.Shared() { // where the write is what keeps it from DeleteAbandonedPolicies
		return ref, release, nil
	}
	p.storing.Lock()
	defer p.storing.Unlock()
	err := mg.cfg.Store.WriteQuickly(ctx, func(q *store.Queries) error {
		return q.InsertEgressPolicy(ctx, store.InsertEgressPolicyParams{Ref: ref, Document: string(policy.JSON()), WantedAt: time.Now().UnixMilli()})
	})
	if err != nil {
		release()
		return "", nil, fmt.Errorf("store an egress policy: %w", err)
	}
	p.remember(ref, policy)
	return ref, release, nil
}

// remember returns the one copy of a stored policy.
func (p *egressPolicies) remember(ref string, policy *egress.Policy) *egress.Policy {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.byRef[ref] = cmp.Or(p.byRef[ref], policy)
	return p.byRef[ref]
}

// collectPolicies deletes those that nothing refers to. A cluster's node only forgets them.
func (mg *Manager) collectPolicies(ctx context.Context) error {
	p := &mg.egress
	p.storing.Lock()
	defer p.storing.Unlock()
	unused := mg.dropUnusedPolicies()
	if mg.cfg.Store.Shared() {
		return nil
	}
	for _, ref := range unused {
		err := mg.cfg.Store.WriteQuickly(ctx, func(q *store.Queries) error { return q.DeleteUnusedEgressPolicy(ctx, ref) })
		if err != nil {
			return err
		}
	}
	return nil
}

// DeleteAbandonedPolicies deletes the policies of a cluster that no record names, and that no
// node can still be putting into one.
func (mg *Manager) DeleteAbandonedPolicies(ctx context.Context) error {
	return mg.cfg.Store.Write(ctx, func(q *store.Queries) error {
		return q.DeleteAbandonedEgressPolicies(ctx, time.Now().Add(-policyGrace).UnixMilli())
	})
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
	for _, ref := range keysOf(&mg.census, &mg.census.policies) {
		used[ref] = true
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
