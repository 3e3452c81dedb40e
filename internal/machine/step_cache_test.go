package machine

import (
	"testing"

	"github.com/roostvm/roost/internal/store"
)

func TestCachedStepsAreCutFromTheirTips(t *testing.T) {
	steps := map[string]store.CachedStep{}
	for _, s := range []store.CachedStep{
		{Disk: "a", Parent: "image", Owner: "web", UsedAt: 1},
		{Disk: "b", Parent: "a", Owner: "web", UsedAt: 2},
		{Disk: "c", Parent: "b", Owner: "web", UsedAt: 3},
		{Disk: "d", Parent: "a", Owner: "api", UsedAt: 5},
		{Disk: "e", Parent: "image", Owner: "api", UsedAt: 4},
	} {
		steps[s.Disk] = s
	}
	for _, c := range []struct {
		n           int
		owner, want string
	}{{1, "", "c"}, {3, "", "cbe"}, {everyStep, "", "cbeda"}, {everyStep, "web", "cb"}, {everyStep, "api", "ed"}} {
		got := ""
		for _, s := range prunable(steps, c.n, func(s store.CachedStep) bool { return c.owner == "" || s.Owner == c.owner }) {
			got += s.Disk
		}
		if got != c.want {
			t.Errorf("%d of %q gave %q, want %q", c.n, c.owner, got, c.want)
		}
	}
}
