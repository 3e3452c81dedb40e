package machine

import (
	"fmt"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// testListing lists through mg what add has recorded in an organization.
func testListing(t *testing.T, mg *Manager, org string, add func(store.Machine)) {
	states := []State{Running, Paused, Hibernated, Stopped}
	for i := range 20 {
		i = i * 7 % 20
		add(store.Machine{Name: fmt.Sprintf("m%02d", i), Image: "base", State: string(states[i%4]), Labels: encode([]string{fmt.Sprint("Team-", i%5), "all"})})
	}
	add(store.Machine{Name: "m00-unborn", State: string(Running), Intent: intentCreate})
	add(store.Machine{Name: "m01-dying", State: string(Paused), Intent: intentDestroy})
	paused := func(at StateOnNode) bool { return at.State == Paused }
	teens := func(name string, _ []string) bool { return strings.HasPrefix(name, "m1") }
	sum := func(counts map[StateOnNode]int) (total int) {
		for _, n := range counts {
			total += n
		}
		return total
	}
	for want, opts := range map[string]ListOptions{
		"m00 m01 m02 and more; 0 of 20": {Limit: 3},
		"m18 m19; 20 of 20":             {After: "m17", Limit: 2, Count: true},
		"m10 m11 and more; 0 of 20":     {Prefix: "m1", After: "m03", Limit: 2},
		"m09; 10 of 20":                 {Prefix: "m0", After: "m08", Count: true},
		"m08 m09; 0 of 20":              {Prefix: "m0", Skip: 8},
		"; 0 of 20":                     {Prefix: "m%"},
		"m09 m13 and more; 20 of 20":    {In: paused, Skip: 2, Limit: 2, Count: true},
		"m12 m17; 2 of 20":              {Search: " tEAM-2  M1 bas", Count: true},
		"m13; 4 of 20":                  {Labels: []string{"all", "Team-3"}, In: paused, Count: true},
		"; 20 of 20":                    {Skip: 20, Count: true},
		"m14 m15 and more; 0 of 10":     {Only: teens, After: "m13", Limit: 2},
		"m11 m16; 2 of 10":              {Only: teens, Search: "team-1", Count: true},
	} {
		page, err := mg.List(t.Context(), org, opts)
		var names []string
		for _, m := range page.Machines {
			names = append(names, m.Name)
		}
		if page.More {
			names = append(names, "and more")
		}
		if got := fmt.Sprintf("%s; %d of %d", strings.Join(names, " "), sum(page.Matching), sum(page.Counts)); err != nil || got != want {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
	if page, err := mg.List(t.Context(), "nobody", ListOptions{Count: true}); err != nil || len(page.Machines)+sum(page.Counts) > 0 {
		t.Errorf("another organization has %+v, %v", page, err)
	}
	if _, err := mg.List(t.Context(), org, ListOptions{Search: strings.Repeat("a ", maxSearchBytes)}); fault.KindOf(err) != fault.Invalid {
		t.Errorf("an endless search gave %v", err)
	}
}

func TestListingOnOneHost(t *testing.T) {
	mg := newRecordKeeper(t)
	testListing(t, mg, "acme", func(row store.Machine) {
		row.Org = "acme"
		enrol(mg, row)
	})
}
