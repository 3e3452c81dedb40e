package auth

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// team is a server's tokens with the organization acme, in which operator acts.
type team struct {
	*Tokens
	t        *testing.T
	path     string
	operator Principal
	secrets  map[string]string
}

func newTeam(t *testing.T) *team {
	t.Helper()
	tokens, path := newTokens(t)
	m := &team{Tokens: tokens, t: t, path: path, secrets: map[string]string{}}
	m.secrets[adminID] = ensureAdmin(t, tokens, path)
	_, err := m.CreateOrg(t.Context(), "acme")
	check(t, err)
	m.operator, err = m.In(m.now(Principal{TokenID: adminID}), "acme")
	check(t, err)
	return m
}

func (m *team) issue(by Principal, o TokenOptions) Principal {
	m.t.Helper()
	o.Name = "test"
	made, secret, err := m.Issue(m.t.Context(), by, o)
	check(m.t, err)
	m.secrets[made.TokenID] = secret
	return m.now(made.Principal)
}

// member returns a new member's own token.
func (m *team) member(email string, role Role) Principal {
	m.t.Helper()
	_, err := m.AddMember(m.t.Context(), m.operator, email, role)
	check(m.t, err)
	return m.issue(m.operator, TokenOptions{Email: email})
}

// now checks a principal's token again.
func (m *team) now(p Principal) Principal {
	m.t.Helper()
	p, err := m.Check(m.t.Context(), m.secrets[p.TokenID])
	check(m.t, err)
	return p
}

func (m *team) setRole(email string, role Role) {
	m.t.Helper()
	_, err := m.SetRole(m.t.Context(), m.operator, email, role)
	check(m.t, err)
}

func (m *team) restart() {
	m.t.Helper()
	var err error
	m.Tokens, err = OpenTokens(m.t.Context(), m.store)
	check(m.t, err)
}

func (m *team) wantEnded(why string, holders ...Principal) {
	m.t.Helper()
	for _, p := range holders {
		wantRefused(m.t, m.Tokens, m.secrets[p.TokenID])
		wantFault(m.t, context.Cause(p.Valid()), fault.Unauthorized, why)
		wantFault(m.t, p.Authorize(Identify, Target{}), fault.Unauthorized, why)
	}
}

func wantFault(t *testing.T, err error, kind fault.Kind, words string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v (%s), want %s with %q", err, fault.KindOf(err), kind, words)
	}
}

func TestATokenMakesNoneThatDoesMore(t *testing.T) {
	m := newTeam(t)
	m.member("dev@example.com", RoleMember)
	parent := m.issue(m.operator, TokenOptions{
		Limits:  Limits{Actions: []Action{Read, Create, Issue}, Prefix: "ci-", Labels: []string{"a"}, MaxMachines: 2},
		Expires: time.Now().Add(time.Hour),
	})
	for words, o := range map[string]TokenOptions{
		`lacks the action "exec"`:    {Limits: Limits{Actions: []Action{Read, Exec}}},
		`lacks the action "metrics"`: {Limits: Limits{Actions: []Action{Metrics}}},
		"must start with":            {Limits: Limits{Prefix: "ci"}},
		"cannot have 3":              {Limits: Limits{MaxMachines: 3}},
		"outlive":                    {Expires: time.Now().Add(2 * time.Hour)},
		"the role admin":             {Role: RoleAdmin},
		"operator":                   {Operator: true},
		`"admin"`:                    {Email: "dev@example.com"},
	} {
		o.Name = "more"
		_, _, err := m.Issue(t.Context(), parent, o)
		wantFault(t, err, fault.Forbidden, words)
	}

	child := m.issue(parent, TokenOptions{Limits: Limits{Labels: []string{"b"}}})
	viewer := m.issue(child, TokenOptions{Role: RoleViewer})
	m.restart()
	if c := m.now(child); !slices.Equal(c.Actions, parent.Actions) || c.Prefix != "ci-" || !slices.Equal(c.Labels, []string{"a", "b"}) ||
		c.MaxMachines != 2 || !c.Expires.Equal(parent.Expires) || c.Role != RoleMember {
		t.Errorf("the child is %+v", c)
	}
	if got := m.now(viewer).Actions; !slices.Equal(got, []Action{Read, Issue}) {
		t.Errorf("a viewer below it has %v", got)
	}
	sibling := m.issue(m.now(parent), TokenOptions{})
	wantFault(t, m.Revoke(t.Context(), sibling, parent.TokenID), fault.NotFound, "no token")
	wantFault(t, m.Revoke(t.Context(), sibling, child.TokenID), fault.NotFound, "no token")
	parent, child, viewer = m.now(parent), m.now(child), m.now(viewer)
	check(t, m.Revoke(t.Context(), parent, parent.TokenID))
	m.wantEnded("revoked", parent, child, viewer, sibling)
	m.restart()
	wantRefused(t, m.Tokens, m.secrets[viewer.TokenID])
}

func TestBadTokenOptions(t *testing.T) {
	m := newTeam(t)
	for words, o := range map[string]TokenOptions{
		"needs a name":         {Name: "a\x1b[2J"},
		"no role":              {Name: "a", Role: "owner"},
		"without a wildcard":   {Name: "a", Limits: Limits{Prefix: "ci-*"}},
		"labels":               {Name: "a", Limits: Limits{Labels: []string{""}}},
		"expired already":      {Name: "a", Expires: time.Unix(1, 0)},
		"the actions are":      {Name: "a", Limits: Limits{Actions: []Action{Operate}}},
		"no other limit":       {Name: "a", Operator: true, Limits: Limits{Prefix: "a"}},
		"whole organization":   {Name: "a", Limits: Limits{Prefix: "a", Actions: []Action{Admin}}},
		"viewer does not have": {Name: "a", Role: RoleViewer, Limits: Limits{Actions: []Action{Exec}}},
	} {
		_, _, err := m.Issue(t.Context(), m.operator, o)
		wantFault(t, err, fault.Invalid, words)
	}
}

func TestTokensFollowTheirUser(t *testing.T) {
	m := newTeam(t)
	boss, dev := m.member("boss@example.com", RoleAdmin), m.member("Dev@Example.com", RoleViewer)
	capped, given := m.issue(dev, TokenOptions{Role: RoleViewer}), m.issue(boss, TokenOptions{Email: "dev@example.com"})
	wantRoles := func(want ...Role) {
		t.Helper()
		if got := []Role{m.now(dev).Role, m.now(capped).Role, m.now(given).Role}; !slices.Equal(got, want) {
			t.Errorf("the roles are %v, want %v", got, want)
		}
	}
	m.setRole("DEV@example.com", RoleAdmin)
	wantRoles(RoleAdmin, RoleViewer, RoleAdmin)
	check(t, dev.Valid().Err())

	m.setRole("boss@example.com", RoleMember)
	wantRoles(RoleAdmin, RoleViewer, RoleMember)
	for _, p := range []Principal{boss, given} {
		wantFault(t, context.Cause(p.Valid()), fault.Forbidden, "lowered")
		check(t, m.now(p).Valid().Err())
	}
	check(t, dev.Valid().Err())
	_, _, err := m.Issue(t.Context(), boss, TokenOptions{Name: "late", Role: RoleAdmin})
	wantFault(t, err, fault.Forbidden, "lowered")

	m.restart()
	wantRoles(RoleAdmin, RoleViewer, RoleMember)
	dev, capped, given = m.now(dev), m.now(capped), m.now(given)
	if own, all := m.List(capped), m.List(dev); len(own) != 1 || len(all) != 4 {
		t.Errorf("a viewer's token lists %d tokens, and an admin's %d", len(own), len(all))
	}
	check(t, m.RemoveMember(t.Context(), m.operator, "dev@example.com"))
	m.wantEnded("membership", dev, capped, given)
	m.member("dev@example.com", RoleAdmin)
	m.restart()
	wantRefused(t, m.Tokens, m.secrets[dev.TokenID])
	m.now(boss)
}

func TestALimitedAdminCannotMakeAMemberWhoDoesMore(t *testing.T) {
	m := newTeam(t)
	m.member("boss@example.com", RoleAdmin)
	inviter := m.issue(m.operator, TokenOptions{Limits: Limits{Actions: append([]Action{Admin}, viewerActions...)}})
	_, err := m.AddMember(t.Context(), inviter, "dev@example.com", RoleMember)
	wantFault(t, err, fault.Forbidden, "exec")
	_, err = m.AddMember(t.Context(), inviter, "dev@example.com", RoleViewer)
	check(t, err)
	_, err = m.SetRole(t.Context(), inviter, "dev@example.com", RoleAdmin)
	wantFault(t, err, fault.Forbidden, "exec")
	wantFault(t, m.RemoveMember(t.Context(), inviter, "boss@example.com"), fault.Forbidden, "exec")
}

func TestExpiryEndsRequestsUnasked(t *testing.T) {
	m := newTeam(t)
	made, secret, err := m.Issue(t.Context(), m.operator, TokenOptions{Name: "brief", Expires: time.Now().Add(300 * time.Millisecond)})
	check(t, err)
	m.secrets[made.TokenID] = secret
	select {
	case <-made.Valid().Done():
	case <-time.After(time.Minute):
		t.Fatal("the context goes on")
	}
	m.wantEnded("expired", made.Principal)
}

func TestRotationEndsOperatorTokensOnly(t *testing.T) {
	m := newTeam(t)
	deputy, ci := m.issue(m.operator, TokenOptions{Operator: true}), m.issue(m.operator, TokenOptions{})
	byDeputy := m.issue(deputy, TokenOptions{})
	admin := m.issue(m.now(Principal{TokenID: adminID}), TokenOptions{Role: RoleAdmin})
	wantFault(t, m.Revoke(t.Context(), admin, deputy.TokenID), fault.NotFound, "no token")
	wantFault(t, m.Revoke(t.Context(), m.operator, adminID), fault.Conflict, "rotate")

	// Another valid token in the file does not pass for the admin token.
	check(t, os.WriteFile(m.path, []byte(m.secrets[admin.TokenID]), 0o600))
	ensureAdmin(t, m.Tokens, m.path)
	m.wantEnded("", m.operator, deputy, byDeputy)
	m.restart()
	if p := m.now(ci); p.Role != RoleMember || p.Org != "acme" {
		t.Errorf("after the rotation the token is %+v", p)
	}
}

func TestMachinesCountAgainstEveryMaker(t *testing.T) {
	m := newTeam(t)
	parent := m.issue(m.operator, TokenOptions{Limits: Limits{MaxMachines: 3}})
	gone, child := m.issue(parent, TokenOptions{}), m.issue(parent, TokenOptions{Limits: Limits{MaxMachines: 2}})
	idle := m.issue(parent, TokenOptions{})
	check(t, m.store.Write(t.Context(), func(q *store.Queries) error {
		return q.InsertMachine(t.Context(), store.InsertMachineParams{ID: "a", Org: "acme", Node: store.LocalNode, Name: "a", CreatorToken: gone.TokenID})
	}))
	check(t, errors.Join(m.Revoke(t.Context(), parent, gone.TokenID), m.Revoke(t.Context(), parent, idle.TokenID)))
	check(t, m.sweepLocked(t.Context(), time.Now().Add(2*keepEnded)))
	m.restart()
	if m.byID[idle.TokenID] != nil {
		t.Error("a revoked token without a machine is still kept")
	}

	made := maps.All(map[string]int{gone.TokenID: 1, child.TokenID: 1, adminID: 1, "": 1})
	check(t, m.CheckCount(child.TokenID, 1, made))
	check(t, m.CheckCount(adminID, 100, made))
	wantFault(t, m.CheckCount(child.TokenID, 2, made), fault.OverLimit, "may have 2")
	wantFault(t, m.CheckCount(parent.TokenID, 2, made), fault.OverLimit, "may have 3 machines")
	wantFault(t, m.CheckCount(m.issue(m.now(parent), TokenOptions{}).TokenID, 2, made), fault.OverLimit, "may have 3 machines")
	wantFault(t, m.DeleteOrg(t.Context(), "acme"), fault.Conflict, "machines: 1")
}

func TestADeletedOrganizationLeavesNothingToItsNamesake(t *testing.T) {
	m := newTeam(t)
	dev := m.member("dev@example.com", RoleAdmin)
	var told []string
	m.OnOrgDeleted(func(org string) { told = append(told, org) })
	wantFault(t, m.DeleteOrg(t.Context(), DefaultOrg), fault.Conflict, "admin token")
	check(t, m.DeleteOrg(t.Context(), "acme"))
	m.wantEnded("organization", dev)
	_, err := m.CreateOrg(t.Context(), "acme")
	check(t, err)
	for range 2 {
		if _, known := m.UserByEmail("dev@example.com"); known || len(m.Members("acme")) > 0 || len(m.List(m.operator)) > 0 || len(told) != 1 {
			t.Errorf("there are %v and %v, and the watcher heard of %v", m.Members("acme"), m.List(m.operator), told)
		}
		m.restart()
	}
	for _, name := range []string{"", "Acme", "1a", "a--b", "a-", "-a", "a.b", "é", strings.Repeat("a", 25)} {
		_, err := m.CreateOrg(t.Context(), name)
		wantFault(t, err, fault.Invalid, "not a valid name")
	}
}

func TestEmailsAndIdentities(t *testing.T) {
	for _, text := range []string{"", "dev", "Dev <dev@example.com>", "a@example.com,b@example.com", "\u212aey@example.com", "a\n@example.com"} {
		_, err := ParseEmail(text)
		wantFault(t, err, fault.Invalid, "not an email address")
	}
	m := newTeam(t)
	dev, ops := m.member(" dev@example.com\r\n", RoleMember), m.member("ops@example.com", RoleMember)
	check(t, m.Link(t.Context(), dev.UserID, "issuer", "1"))
	m.restart()
	wantFault(t, m.Link(t.Context(), dev.UserID, "issuer", "2"), fault.Forbidden, "another account")
	wantFault(t, m.Link(t.Context(), ops.UserID, "issuer", "1"), fault.Forbidden, "another account")
	if user, _ := m.UserByIdentity("issuer", "1"); user.Email != "dev@example.com" {
		t.Errorf("the identity is that of %+v", user)
	}
}
