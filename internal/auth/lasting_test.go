package auth

import (
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// login returns the holder of a new member's token from roost login.
func (m *team) login(email string, role Role) Principal {
	m.t.Helper()
	made, secret, err := m.IssueFor(m.t.Context(), "acme", m.member(email, role).UserID, "login", time.Now().Add(time.Hour))
	check(m.t, err)
	m.secrets[made.TokenID] = secret
	return made.Principal
}

func TestAStandaloneTokenOutlastsItsMaker(t *testing.T) {
	m := newTeam(t)
	boss := m.login("boss@example.com", RoleAdmin)
	ci := m.issue(boss, TokenOptions{Standalone: true, Limits: Limits{Prefix: "ci-"}})
	yearly := m.issue(boss, TokenOptions{Standalone: true, Role: RoleAdmin, Expires: time.Now().AddDate(1, 0, 0)})
	for name, by := range map[string]Principal{
		"a member":              m.login("dev@example.com", RoleMember),
		"a login's child":       m.issue(boss, TokenOptions{}),
		"a standalone token":    m.issue(m.operator, TokenOptions{Standalone: true, Role: RoleAdmin}),
		"nobody's admin":        m.issue(m.operator, TokenOptions{Role: RoleAdmin}),
		"a brief operator":      m.issue(m.operator, TokenOptions{Operator: true, Expires: time.Now().Add(time.Hour)}),
		"an admin with a scope": m.issue(m.operator, TokenOptions{Email: boss.Email, Limits: Limits{Prefix: "a"}}),
		"an admin with a count": m.issue(m.operator, TokenOptions{Email: boss.Email, Limits: Limits{MaxMachines: 1}}),
		"an admin with actions": m.issue(m.operator, TokenOptions{Email: boss.Email, Limits: Limits{Actions: []Action{Admin, Issue}}}),
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := m.Issue(t.Context(), by, TokenOptions{Name: "no", Standalone: true})
			wantFault(t, err, fault.Forbidden, "a standalone token is made by")
		})
	}
	_, _, err := m.Issue(t.Context(), boss, TokenOptions{Name: "no", Standalone: true, Email: boss.Email})
	wantFault(t, err, fault.Invalid, "no user")

	check(t, m.RemoveMember(t.Context(), m.operator, boss.Email))
	m.restart()
	if p := m.now(ci); p.Role != RoleMember || p.UserID != "" || !p.Expires.IsZero() || p.Prefix != "ci-" {
		t.Errorf("without its maker the token is %+v", p)
	}
	ci = m.now(ci)
	check(t, m.Revoke(t.Context(), m.now(yearly), ci.TokenID))
	m.wantEnded("revoked", ci)
}

func TestAMachineCopiesItselfAfterItsMakersLoginHasExpired(t *testing.T) {
	m := newTeam(t)
	dev := m.login("dev@example.com", RoleMember)
	agent := m.issue(dev, TokenOptions{})
	fork := func(maker Principal) error {
		self := m.Inside(Self{Org: "acme", Name: "web", CreatorToken: maker.TokenID, CreatorUser: maker.UserID})
		return self.Authorize(Create, Target{Kind: OnNewMachine, Org: "acme", Name: "web-2"})
	}
	m.byID[dev.TokenID].ExpiresAt, m.byID[agent.TokenID].ExpiresAt = time.Now().UnixMilli(), time.Now().UnixMilli()
	m.wantEnded("expired", dev, agent)
	check(t, fork(dev))
	wantFault(t, fork(agent), fault.Forbidden, "expired")
	m.setRole(dev.Email, RoleViewer)
	wantFault(t, fork(dev), fault.Forbidden, "may no longer")
	m.setRole(dev.Email, RoleMember)
	check(t, m.RemoveMember(t.Context(), m.operator, dev.Email))
	wantFault(t, fork(dev), fault.Forbidden, "revoked")
}

func TestATokenHoldsSoManySessionsAndPasses(t *testing.T) {
	tokens, path := withMachine(t)
	token, grants := ensureAdmin(t, tokens, path), openGrants(t, tokens)
	grants.maxHeld = 2
	var session *Grant
	var err error
	for range 4 {
		session, _, err = grants.SignIn(t.Context(), token)
		check(t, err)
	}
	for range 4 {
		_, _, err = grants.NewPass(t.Context(), session, web)
		check(t, err)
	}
	for _, gs := range []*Grants{grants, openGrants(t, tokens)} {
		if held := gs.where(func(*Grant) bool { return true }); len(held) != 4 {
			t.Errorf("the token holds %d grants, want two of each kind", len(held))
		}
	}
}

func TestGrantsOfSchema7GoOn(t *testing.T) {
	dump, err := os.ReadFile("../store/testdata/schema7.sql")
	check(t, err)
	// The fixture's secrets are not known, so others take their places.
	known := strings.NewReplacer(
		"19b6b81b15942a02207928ac2447363486163f6a0f88207892cd6c55a912d00b", hash("token"),
		"6f43cece0e5df6f0c8aa0224addb7850a76424768cf59529f0ba7ad899aaf298", hash("session"),
		"fb2edd7d65b52a3c1370fcc6e91001d8f67b45d0f8151b6fb41df1f1841f64cb", hash("pass"),
		"6257d3a8140c4d9caddcca21db363ec227cbd7af44a005a80d19543716170672", hash("share"),
	).Replace(string(dump))
	dir := t.TempDir()
	old, err := sql.Open("sqlite", filepath.Join(dir, "roost.db")+"?_pragma=synchronous(OFF)")
	check(t, err)
	_, err = old.ExecContext(t.Context(), known)
	check(t, err)
	_, err = old.ExecContext(t.Context(), "UPDATE url_grants SET expires_at = $1", time.Now().Add(time.Hour).UnixMilli())
	check(t, err)
	check(t, old.Close())
	check(t, os.WriteFile(filepath.Join(dir, "admin.token"), []byte("token\n"), 0o600))

	s, err := store.Open(t.Context(), filepath.Join(dir, "roost.db"))
	check(t, err)
	t.Cleanup(func() { s.Close() })
	tokens, err := OpenTokens(t.Context(), s)
	check(t, err)
	if got := ensureAdmin(t, tokens, filepath.Join(dir, "admin.token")); got != "token" {
		t.Fatal("the admin token was replaced")
	}
	grants := openGrants(t, tokens)
	for _, secret := range []string{"session", "pass", "share"} {
		g := grants.Find(secret, GrantKind(secret))
		if g == nil {
			t.Fatalf("the %s has ended", secret)
		}
		if secret != "share" {
			holder, err := grants.Holder(g)
			check(t, err)
			check(t, holder.Authorize(Visit, Target{Kind: OnMachine, Org: DefaultOrg, Name: "web", PrivateAccess: accessAdmins, Port: 8080}))
		}
	}
}
