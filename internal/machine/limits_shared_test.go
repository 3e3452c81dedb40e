package machine

import (
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/devhost/storetest"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/store"
)

// twoNodes is two managers that have records and no runtimes, with one organization.
type twoNodes struct {
	*testing.T
	a, b *Manager
	org  string
}

func (n twoNodes) must(errs ...error) {
	n.Helper()
	if err := errors.Join(errs...); err != nil {
		n.Fatal(err)
	}
}

func (n twoNodes) manager(db *store.Store) *Manager {
	mt, err := meter.Open(n.Context(), meter.Config{Store: db})
	mg := &Manager{cfg: Config{Store: db, Meter: mt, Log: slog.Default()}, machines: map[Ref]*machine{}, closing: n.Context()}
	mg.cfg.CheckCount = func(token string, more int, creators iter.Seq2[string, int]) error {
		if token == "three" && maps.Collect(creators)[token]+more > 3 {
			return fault.Over(fault.Count{}, "too many")
		}
		return nil
	}
	n.must(err, mg.peering.load(n.Context(), db), mg.loadEgress(n.Context()))
	return mg
}

func (n twoNodes) limit(change func(*meter.Limits)) {
	n.must(n.a.cfg.Meter.SetLimits(n.Context(), n.org, change), n.b.cfg.Store.CatchUp(n.Context()))
}

// bear records a machine like row.
func (n twoNodes) bear(mg *Manager, name string, row store.Machine) (*machine, error) {
	row.ID, row.Org, row.Node, row.Name, row.UID = newID(), n.org, mg.node(), name, rand.Int64()
	if row.Family == "" {
		row.Family = row.ID
	}
	m := mg.newMachine(row)
	return m, mg.cfg.Store.Write(n.Context(), func(q *store.Queries) error { return mg.recordBirths(n.Context(), q, []*machine{m}) })
}

func (n twoNodes) born(mg *Manager, name string, row store.Machine) *machine {
	n.Helper()
	m, err := n.bear(mg, name, row)
	n.must(err)
	return m
}

func (n twoNodes) either(i int) *Manager { return []*Manager{n.a, n.b}[i%2] }

// race wants so many of ten calls to succeed, and the others to fail with a kind.
func (n twoNodes) race(want int, otherwise fault.Kind, f func(i int) error) {
	n.Helper()
	errs := make([]error, 10)
	var racing sync.WaitGroup
	for i := range errs {
		racing.Go(func() { errs[i] = f(i) })
	}
	racing.Wait()
	if rest := slices.DeleteFunc(errs, func(err error) bool { return fault.KindOf(err) == otherwise }); !slices.Equal(rest, make([]error, want)) {
		n.Errorf("apart from the refusals there are %v, want %d successes", rest, want)
	}
}

func (n twoNodes) raceBirths(want int, row store.Machine) {
	n.Helper()
	n.race(want, fault.OverLimit, func(i int) error {
		_, err := n.bear(n.either(i), fmt.Sprint("m", i), row)
		return err
	})
}

func (n twoNodes) testNames() {
	n.race(1, fault.Conflict, func(i int) error {
		_, err := n.bear(n.either(i), "web", store.Machine{})
		return err
	})
	n.race(1, fault.Conflict, func(i int) error {
		_, err := n.either(i).CreateNetwork(n.Context(), Ref{Org: n.org, Name: "lan"})
		return err
	})
}

func (n twoNodes) testWakes() {
	n.limit(func(l *meter.Limits) { l.Running = 3 })
	var asleep [10]*machine
	for i := range asleep {
		asleep[i] = n.born(n.either(i), fmt.Sprint("m", i), store.Machine{State: string(Hibernated)})
	}
	n.born(n.a, "runs", store.Machine{State: string(Running)})
	var releases [10]func()
	n.race(2, fault.OverLimit, func(i int) (err error) {
		releases[i], err = asleep[i].admitRun()
		return err
	})
	waiting := asleep[slices.IndexFunc(releases[:], func(f func()) bool { return f == nil })]
	before := waiting.mayWake()
	releases[slices.IndexFunc(releases[:], func(f func()) bool { return f != nil })]()
	if before || !waiting.mayWake() {
		n.Errorf("a wake is worth trying at the limit: %v, and below it: %v", before, waiting.mayWake())
	}
}

func (n twoNodes) testWarmth() {
	for i := range 5 {
		n.born(n.either(i), fmt.Sprint("m", i), store.Machine{State: string(Paused), LastPausedAt: int64(i)})
	}
	if a, b := n.a.warmShare(n.org, 3), n.b.warmShare(n.org, 3); a != 2 || b != 1 {
		n.Errorf("the nodes keep %d and %d", a, b)
	}
}

func (n twoNodes) testListsAndNetworks() {
	ctx, lan := n.Context(), Ref{Org: n.org, Name: "lan"}
	_, err := n.a.CreateNetwork(ctx, lan)
	n.must(err)
	for _, name := range []string{"ci-2", "other"} {
		n.born(n.b, name, store.Machine{Networks: `["lan"]`})
	}
	n.born(n.a, "ci-1", store.Machine{})
	page, err := n.a.List(ctx, n.org, ListOptions{Only: func(name string, _ []string) bool { return strings.HasPrefix(name, "ci-") }})
	if err != nil || len(page.Machines) != 2 || page.Machines[1].Node != "b" {
		n.Errorf("the list is %+v, %v", page, err)
	}
	if networks, err := n.a.Networks(ctx, n.org); err != nil || len(networks[0].Members) != 2 || !networks[0].Members[0].Address.IsValid() {
		n.Errorf("the networks are %+v, %v", networks, err)
	}
	if err := n.a.DeleteNetwork(ctx, lan); fault.KindOf(err) != fault.Conflict {
		n.Errorf("deleting a network with another node's machines gave %v", err)
	}
}

func (n twoNodes) testEgress() {
	ctx := n.Context()
	keep := func(domain string) (*egress.Policy, string) {
		policy, err := egress.Parse([]byte(`{"rules":[{"domain":"` + domain + `","action":"allow"}]}`))
		n.must(err)
		ref, release, err := n.a.keepPolicy(ctx, policy)
		n.must(err)
		release()
		return policy, ref
	}
	own, ownRef := keep("own.example.com")
	fallback, _ := keep("default.example.com")
	_, abandoned := keep("abandoned.example.com")
	follower, apart := n.born(n.b, "follower", store.Machine{}), n.born(n.b, "apart", store.Machine{Egress: ownRef})
	follower.guard()
	n.b.machines[follower.ref] = follower
	_, err := n.a.ChangeDefaultEgress(ctx, n.org, func(*egress.Policy) (*egress.Policy, error) { return fallback, nil })
	n.must(err, n.a.cfg.Store.Write(ctx, func(q *store.Queries) error {
		return q.DeleteAbandonedEgressPolicies(ctx, time.Now().Add(policyGrace).UnixMilli())
	}))
	_, underWay := keep("under-way.example.com")
	n.must(n.b.cfg.Store.CatchUp(ctx), n.a.collectPolicies(ctx), n.b.collectPolicies(ctx), n.b.DeleteAbandonedPolicies(ctx))
	if follower.egressPolicy().Digest() != fallback.Digest() || apart.egressPolicy().Digest() != own.Digest() {
		n.Errorf("the machines have %s and %s", follower.egressPolicy().JSON(), apart.egressPolicy().JSON())
	}
	for ref, want := range map[string]error{underWay: nil, abandoned: store.ErrNotFound} {
		if _, err := n.a.cfg.Store.Read.GetEgressPolicy(ctx, ref); !errors.Is(err, want) {
			n.Errorf("a policy that no record names gives %v, want %v", err, want)
		}
	}
}

func TestTwoNodesActAsOne(t *testing.T) {
	t.Parallel()
	first, second := storetest.Pair(t)
	n := twoNodes{T: t}
	n.a, n.b = n.manager(first), n.manager(second)
	for name, test := range map[string]func(twoNodes){
		"names": twoNodes.testNames, "wakes": twoNodes.testWakes, "warm": twoNodes.testWarmth,
		"lists": twoNodes.testListsAndNetworks, "egress": twoNodes.testEgress,
		"pages": func(n twoNodes) {
			testListing(n.T, n.a, n.org, func(row store.Machine) { n.born(n.either(rand.IntN(2)), row.Name, row) })
		},
		"running": func(n twoNodes) {
			n.limit(func(l *meter.Limits) { l.Running = 3 })
			n.raceBirths(3, store.Machine{Intent: intentCreate})
		},
		"rate": func(n twoNodes) {
			n.born(n.b, "earlier", store.Machine{})
			n.limit(func(l *meter.Limits) { l.Creations, l.CreationWindow = 4, time.Hour })
			n.raceBirths(3, store.Machine{})
		},
		"token":  func(n twoNodes) { n.raceBirths(3, store.Machine{CreatorToken: "three"}) },
		"family": func(n twoNodes) { n.raceBirths(3, store.Machine{Family: "source", SelfForks: 3}) },
	} {
		t.Run(name, func(t *testing.T) {
			n.T, n.org = t, name
			n.must(first.Write(t.Context(), func(q *store.Queries) error {
				return q.InsertOrganization(t.Context(), store.InsertOrganizationParams{Name: name})
			}))
			test(n)
		})
	}
}
