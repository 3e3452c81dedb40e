package auth

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// maxOrgName leaves 31 characters for NAME in the DNS label PORT-NAME--ORG.
const maxOrgName = 24

// Org is an organization.
type Org struct {
	Name string
	// Created is zero for the default one.
	Created time.Time
}

func errNoOrg(name string) error {
	return fault.New(fault.NotFound, "there is no organization %.80q for this token; run: roost org list", name)
}

// isLabel reports whether name has the form of a machine's, whatever its length.
func isLabel(name string) bool {
	return name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == "" &&
		name[0] >= 'a' && !strings.HasSuffix(name, "-") && !strings.Contains(name, "--")
}

// HasOrg reports whether an organization exists.
func (t *Tokens) HasOrg(name string) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	_, ok := t.orgs[name]
	return ok
}

// Orgs returns all the organizations, in order of name.
func (t *Tokens) Orgs() []Org {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.SortedFunc(maps.Values(t.orgs), func(a, b Org) int { return cmp.Compare(a.Name, b.Name) })
}

// CreateOrg makes an empty organization.
func (t *Tokens) CreateOrg(ctx context.Context, name string) (Org, error) {
	if !isLabel(name) || len(name) > maxOrgName {
		return Org{}, invalid("%.80q is not a valid name for an organization: use 1 to %d lowercase letters, digits and hyphens, "+
			"start with a letter, end with a letter or digit, and put no two hyphens in a row", name, maxOrgName)
	}
	if err := t.changing.Lock(ctx); err != nil {
		return Org{}, err
	}
	defer t.changing.Unlock()
	if _, ok := t.orgs[name]; ok {
		return Org{}, fault.New(fault.Conflict, "organization %q already exists; choose another name", name)
	}
	org := Org{Name: name, Created: store.TimeOf(time.Now().UnixMilli())}
	return org, t.change(ctx, func(ctx context.Context, q *store.Queries) error {
		return q.InsertOrganization(ctx, store.InsertOrganizationParams{Name: name, CreatedAt: org.Created.UnixMilli()})
	}, func() { t.orgs[name] = org })
}

// OnOrgDeleted has f called, on every node, after an organization's rows are gone, and before
// CatchUp shows another of its name. f drops what is held in memory, and changes nothing here.
func (t *Tokens) OnOrgDeleted(f func(org string)) {
	t.changing.Locally(func() { t.orgWatchers = append(t.orgWatchers, f) })
}

// tellDeletedLocked needs changing.
func (t *Tokens) tellDeletedLocked(org string) {
	for _, f := range t.orgWatchers {
		f(org)
	}
	t.store.Outdate() // a watcher may have dropped what it had loaded of a namesake
}

// DeleteOrg deletes an organization that has no machine, volume or image, with its
// members, tokens and settings.
func (t *Tokens) DeleteOrg(ctx context.Context, name string) error {
	if err := t.changing.Lock(ctx); err != nil {
		return err
	}
	defer t.changing.Unlock()
	if _, ok := t.orgs[name]; !ok {
		return errNoOrg(name)
	}
	if name == DefaultOrg {
		return fault.New(fault.Conflict, "the organization %q holds the admin token, so it cannot be deleted", name)
	}
	err := t.change(ctx, func(ctx context.Context, q *store.Queries) error {
		held, err := q.CountHoldings(ctx, name)
		if err != nil {
			return err
		}
		if held != (store.CountHoldingsRow{}) {
			return fault.New(fault.Conflict, "organization %q is not empty (machines: %d, volumes: %d, images: %d); delete those first, with --org %[1]s",
				name, held.Machines, held.Volumes, held.Images)
		}
		return cmp.Or(q.DeleteURLGrantsOfOrganization(ctx, name), q.DeleteTokensOfOrganization(ctx, name),
			q.DeleteOrganization(ctx, name), q.DeleteUsersWithoutMembership(ctx))
	}, func() {
		delete(t.orgs, name)
		for _, k := range t.byID {
			if k.Org == name {
				t.dropLocked(k, errRemoved)
			}
		}
		t.dropMembersLocked(func(m membership) bool { return m.org == name })
	})
	if store.IsDangling(err) {
		return fault.New(fault.Conflict, "organization %q is not empty, since something has just been made in it; delete that first, with --org %[1]s", name)
	} else if err == nil {
		t.tellDeletedLocked(name)
	}
	return err
}
