package sandbox

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
)

// Place orders sandboxes by their age. Each has one of its own.
func (s Sandbox) Place() string { return fmt.Sprintf("%015d%s", s.Created.UnixMilli(), s.SandboxID()) }

// ListOptions selects some sandboxes.
type ListOptions struct {
	NewestFirst bool
	// After, if set, is the Place of the last one of the page before.
	After string
	// Limit is how many are wanted, or 0 for all.
	Limit int
	// Wants must neither block nor call the service.
	Wants func(Sandbox) bool
}

// List returns the sandboxes that p sees and wants, in order of their places.
func (sv *Service) List(ctx context.Context, p auth.Principal, o ListOptions) ([]Sandbox, error) {
	now := time.Now()
	wanted := func(s Sandbox) bool { return sees(p, s) && !s.dead(now) && o.Wants(s) }
	list := sv.listHere(o, wanted)
	others, err := sv.elsewhere(ctx, p.Org)
	if len(others) == 0 {
		return list, err
	}
	compare := strings.Compare
	if o.NewestFirst {
		compare = func(a, b string) int { return strings.Compare(b, a) }
	}
	for _, s := range others {
		if wanted(s) && (o.After == "" || compare(s.Place(), o.After) > 0) {
			list = append(list, s)
		}
	}
	slices.SortFunc(list, func(a, b Sandbox) int { return compare(a.Place(), b.Place()) })
	if o.Limit > 0 {
		list = list[:min(len(list), o.Limit)]
	}
	return list, err
}

func (sv *Service) listHere(o ListOptions, wanted func(Sandbox) bool) (list []Sandbox) {
	sv.mu.RLock()
	defer sv.mu.RUnlock()
	i, found := sv.searchLocked(o.After)
	rest := slices.All(sv.byPlace[i:])
	switch {
	case o.NewestFirst && o.After == "":
		rest = slices.Backward(sv.byPlace)
	case o.NewestFirst:
		rest = slices.Backward(sv.byPlace[:i])
	case found:
		rest = slices.All(sv.byPlace[i+1:])
	}
	for _, e := range rest {
		if !wanted(e.Sandbox) {
			continue
		}
		if list = append(list, e.Sandbox); len(list) == o.Limit {
			break
		}
	}
	return list
}

func (sv *Service) searchLocked(place string) (int, bool) {
	return slices.BinarySearchFunc(sv.byPlace, place, func(e *entry, place string) int { return strings.Compare(e.place, place) })
}

// elsewhere returns the other nodes' sandboxes of an organization, or with "" of all.
func (sv *Service) elsewhere(ctx context.Context, org string) (all []Sandbox, _ error) {
	others, err := sv.cfg.Machines.SandboxesElsewhere(ctx, org)
	now := time.Now()
	for _, m := range others {
		// One that is on its way from here is among both.
		if _, notHere := sv.Find(m.Sandbox.ID); notHere != nil && !(Sandbox{m}).dead(now) {
			all = append(all, Sandbox{m})
		}
	}
	return all, err
}
