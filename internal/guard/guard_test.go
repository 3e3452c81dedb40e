package guard

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/machine"
)

// relabeller puts a change of source's labels to the guard.
type relabeller struct {
	Machines
	source machine.Info
}

func (relabeller) DefaultImage() string { return "base" }

func (r relabeller) Update(_ context.Context, _ machine.Ref, u machine.Update) (machine.Info, error) {
	after := r.source
	after.Labels = u.Labels
	return after, u.Admit(r.source, after)
}

// One connector goes to the label github, and one to the names that start with ci-deploy.
func connectors(_, name string, labels []string) (ids []string) {
	if slices.Contains(labels, "github") {
		ids = append(ids, "by label")
	}
	if strings.HasPrefix(name, "ci-deploy") {
		ids = append(ids, "by name")
	}
	return ids
}

func TestALimitedTokenCannotNameOrLabelItsWayToAConnector(t *testing.T) {
	all := []auth.Action{auth.Create, auth.Configure, auth.Policy}
	for _, c := range []struct {
		limits auth.Limits
		// Each is a name and then labels. With a source, it is forked or relabelled.
		source, made string
		allowed      bool
	}{
		{auth.Limits{Actions: all}, "", "ci-deploy github", true},
		{auth.Limits{Actions: all[:2]}, "", "ci-1 github", false},
		{auth.Limits{Actions: all, Prefix: "ci-"}, "", "ci-1 other", true},
		{auth.Limits{Actions: all, Prefix: "ci-"}, "", "ci-1 github", false},
		{auth.Limits{Actions: all, Prefix: "ci-"}, "", "ci-deploy", false},
		{auth.Limits{Actions: all, Prefix: "ci-deploy-"}, "", "ci-deploy-1", true},
		{auth.Limits{Actions: all, Labels: []string{"github"}}, "", "web", true},
		{auth.Limits{Actions: all, Labels: []string{"github"}}, "", "ci-deploy", false},
		{auth.Limits{Actions: all, Prefix: "ci-"}, "ci-1", "ci-deploy", false},
		{auth.Limits{Actions: all, Prefix: "ci-"}, "ci-deploy github", "ci-deploy-2", true},
		{auth.Limits{Actions: all, Prefix: "ci-"}, "ci-1", "ci-1 github", false},
		{auth.Limits{Actions: all, Prefix: "ci-"}, "ci-1 github", "ci-1 github other", true},
	} {
		p, made, g := auth.Principal{Org: "acme", Role: auth.RoleMember, Limits: c.limits}, strings.Fields(c.made), Guard{relabeller{}, connectors}
		_, err := g.Create(p, made[0], machine.Options{Labels: made[1:]})
		if from := strings.Fields(c.source); len(from) > 0 {
			source := machine.Info{ID: "id", Org: "acme", Name: from[0], Labels: from[1:]}
			if g.Machines = (relabeller{source: source}); made[0] == source.Name {
				_, err = g.Update(t.Context(), p, source.Ref(), machine.Update{Labels: made[1:]})
			} else {
				err = g.Fork(p, machine.ForkOptions{}).Admit(source, made[0])
			}
		}
		if (err == nil) != c.allowed || err != nil && !strings.Contains(err.Error(), "connector") {
			t.Errorf("%+v, from %q to %q: %v", c.limits, c.source, c.made, err)
		}
	}
}
