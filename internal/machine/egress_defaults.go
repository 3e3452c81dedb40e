package machine

import (
	"context"
	"fmt"
	"maps"

	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/store"
)

// loadDefaults is the store.Load of the organizations' policies.
func (mg *Manager) loadDefaults(ctx context.Context, q *store.Queries) (apply func(), _ error) {
	rows, err := q.ListEgressDefaults(ctx)
	defaults, policies := map[string]string{}, map[string]*egress.Policy{}
	for _, row := range rows {
		policy, err := mg.fetchPolicy(ctx, q, row.Ref)
		if err != nil {
			return nil, err
		}
		defaults[row.Org], policies[row.Ref] = row.Ref, policy
	}
	return func() {
		p := &mg.egress
		p.mu.Lock()
		before := p.defaults
		p.defaults = maps.Clone(defaults)
		maps.Copy(p.byRef, policies)
		p.mu.Unlock()
		for _, m := range mg.all() {
			if before[m.ref.Org] != defaults[m.ref.Org] {
				m.followDefault()
			}
		}
	}, err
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
	if err := p.editing.Lock(ctx); err != nil {
		return EgressPolicy{}, err
	}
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
	err = p.editing.Write(ctx, func(q *store.Queries) error {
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
