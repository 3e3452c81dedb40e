package auth

import (
	"crypto/ed25519"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/sshkey"
)

func (m *team) newKey() sshkey.Key {
	public, _, err := ed25519.GenerateKey(nil)
	check(m.t, err)
	key, err := ssh.NewPublicKey(public)
	check(m.t, err)
	return sshkey.Key{PublicKey: key, Comment: "laptop"}
}

func (m *team) addKey(by Principal, key sshkey.Key, o SSHKeyOptions) SSHKey {
	m.t.Helper()
	k, added, err := m.AddSSHKey(m.t.Context(), by, key, o)
	if check(m.t, err); !added {
		m.t.Fatal("the key was there already")
	}
	return k
}

// adminOf returns a token of a new organization, or of the default one, that is not the operator's.
func (m *team) adminOf(org string) Principal {
	if org != DefaultOrg {
		_, err := m.CreateOrg(m.t.Context(), org)
		check(m.t, err)
	}
	in, err := m.In(m.operator, org)
	check(m.t, err)
	return m.issue(in, TokenOptions{Role: RoleAdmin})
}

func (m *team) wantKeys(why string, in bool, keys ...SSHKey) {
	m.t.Helper()
	for _, k := range keys {
		if got := slices.ContainsFunc(m.SSHKeysOf(k.Fingerprint), func(o SSHKey) bool { return o.TokenID == k.TokenID }); got != in {
			m.t.Errorf("%s, the key %s is in force: %v", why, k.Name, got)
		}
	}
}

func TestAKeyLastsAsLongAsWhatItStandsOn(t *testing.T) {
	m := newTeam(t)
	dev := m.login("dev@example.com", RoleMember)
	agent := m.issue(dev, TokenOptions{Limits: Limits{Prefix: "ci-", MaxMachines: 2, Actions: []Action{Read, Exec, Issue}}})
	own := m.addKey(dev, m.newKey(), SSHKeyOptions{Name: "own"})
	yearly := m.addKey(dev, m.newKey(), SSHKeyOptions{Name: "yearly", Prefix: "a-", Expires: time.Now().AddDate(1, 0, 0)})
	agents := m.addKey(agent, m.newKey(), SSHKeyOptions{})
	operators := m.addKey(m.operator, m.newKey(), SSHKeyOptions{Name: "operator's"})
	if !own.Expires.IsZero() || own.Email != dev.Email || own.Role != RoleMember || yearly.Prefix != "a-" {
		t.Errorf("a member's keys are %+v and %+v", own, yearly)
	}
	if agents.Name != "laptop" || !agents.Expires.Equal(dev.Expires) || agents.Prefix != "ci-" || agents.MaxMachines != 2 || agents.May(Create) {
		t.Errorf("an agent's key is %+v", agents)
	}
	if operators.Operator || operators.Role != RoleAdmin || operators.Org != "acme" {
		t.Errorf("the operator's key is %+v", operators)
	}
	_, _, err := m.AddSSHKey(t.Context(), agent, m.newKey(), SSHKeyOptions{Prefix: "prod-"})
	wantFault(t, err, fault.Forbidden, "prefix")
	_, _, err = m.AddSSHKey(t.Context(), dev, m.newKey(), SSHKeyOptions{Email: m.member("other@example.com", RoleViewer).Email})
	wantFault(t, err, fault.Forbidden, "admin")
	if slices.ContainsFunc(m.List(m.operator), func(k Token) bool { return k.TokenID == own.TokenID }) {
		t.Error("a key is listed among the tokens")
	}

	check(t, m.Revoke(t.Context(), dev, dev.TokenID))
	check(t, os.Remove(m.path))
	ensureAdmin(t, m.Tokens, m.path)
	m.restart()
	m.operator.valid = nil
	m.wantKeys("after a logout and a rotation", true, own, yearly, operators)
	m.wantKeys("after a logout", false, agents)

	m.setRole(dev.Email, RoleAdmin)
	own = m.SSHKeysOf(own.Fingerprint)[0]
	m.setRole(dev.Email, RoleViewer)
	if now := m.SSHKeysOf(own.Fingerprint)[0]; own.Role != RoleAdmin || own.Valid().Err() == nil || now.Role != RoleViewer {
		t.Errorf("the key's role went from %s to %s", own.Role, now.Role)
	}
	check(t, m.RemoveMember(t.Context(), m.operator, dev.Email))
	m.wantKeys("without its member", false, own, yearly)
	check(t, m.DeleteOrg(t.Context(), "acme"))
	if rows, err := m.store.Read.ListSSHKeys(t.Context()); err != nil || len(rows)+len(m.byFingerprint) != 0 {
		t.Errorf("the organization left %v and %v: %v", rows, m.byFingerprint, err)
	}
}

func TestWhoSeesRepeatsAndDeletesAKey(t *testing.T) {
	m := newTeam(t)
	dev, other, boss := m.login("dev@example.com", RoleMember), m.login("other@example.com", RoleMember), m.login("boss@example.com", RoleAdmin)
	agent, key := m.issue(dev, TokenOptions{Limits: Limits{Prefix: "ci-"}}), m.newKey()
	k := m.addKey(dev, key, SSHKeyOptions{})
	if again, added, err := m.AddSSHKey(t.Context(), dev, key, SSHKeyOptions{Name: "again"}); err != nil || added || again.TokenID != k.TokenID {
		t.Errorf("adding it again gave %+v, %v, %v", again, added, err)
	}
	_, _, err := m.AddSSHKey(t.Context(), dev, key, SSHKeyOptions{Prefix: "ci-"})
	wantFault(t, err, fault.Conflict, "other limits")
	_, _, err = m.AddSSHKey(t.Context(), other, key, SSHKeyOptions{})
	wantFault(t, err, fault.Conflict, "whoever has the private key")
	for _, by := range []Principal{other, agent, m.adminOf("rival")} {
		_, err := m.DeleteSSHKey(t.Context(), by, k.TokenID)
		if wantFault(t, err, fault.NotFound, "no SSH key"); len(m.ListSSHKeys(by)) != 0 {
			t.Errorf("%+v sees the key", by)
		}
	}
	_, err = m.DeleteSSHKey(t.Context(), boss, dev.TokenID)
	wantFault(t, err, fault.NotFound, "no SSH key")
	for _, by := range []func() Principal{func() Principal { return dev }, func() Principal { return boss }, func() Principal { return k.Principal }} {
		if len(m.ListSSHKeys(by())) != 1 {
			t.Errorf("%+v does not see the key", by())
		}
		_, err := m.DeleteSSHKey(t.Context(), by(), k.TokenID)
		if check(t, err); k.Valid().Err() == nil {
			t.Error("the key's connections go on")
		}
		k = m.addKey(dev, key, SSHKeyOptions{})
	}
}

func TestAddingAStrangersKeyDivertsNobody(t *testing.T) {
	m := newTeam(t)
	dev, rival, inDefault := m.login("dev@example.com", RoleMember), m.adminOf("rival"), m.adminOf(DefaultOrg)
	use := func(key sshkey.Key, org, wantOrg, wantNotice string) {
		t.Helper()
		k, notice, err := m.UseSSHKey(key.Fingerprint(), org)
		if err != nil || k.Org != wantOrg || !strings.Contains(notice, wantNotice) || wantNotice == "" && notice != "" {
			t.Errorf("with %q the key acts in %q, with %q and %v; want %s and %q", org, k.Org, notice, err, wantOrg, wantNotice)
		}
	}

	later := m.newKey()
	m.addKey(dev, later, SSHKeyOptions{})
	use(later, "", "acme", "acts as dev@example.com in the organization acme")
	use(later, "", "acme", "")
	m.addKey(inDefault, later, SSHKeyOptions{})
	use(later, "", "acme", "also been added to default")
	use(later, "acme", "acme", "")
	use(later, DefaultOrg, DefaultOrg, "new here")
	check(t, m.SaveSSHKeyUses(t.Context()))
	m.restart()
	if m.SSHKeysOf(later.Fingerprint())[0].LastUsed.IsZero() {
		t.Error("the key's use was not kept")
	}
	use(later, "", "acme", "also been added to default")

	earlier := m.newKey()
	m.addKey(rival, earlier, SSHKeyOptions{})
	m.addKey(dev, earlier, SSHKeyOptions{})
	_, _, err := m.UseSSHKey(earlier.Fingerprint(), "")
	wantFault(t, err, fault.Conflict, "(acme, rival)")
	use(earlier, "acme", "acme", "new here")
	use(earlier, "", "acme", "also been added to rival")
	_, _, err = m.UseSSHKey(earlier.Fingerprint(), DefaultOrg)
	wantFault(t, err, fault.NotFound, "is in acme, rival")

	// Its holder tries it before adding it, and a stranger has added it in the holder's name.
	tried := m.newKey()
	_, err = m.AddMember(t.Context(), rival, dev.Email, RoleMember)
	check(t, err)
	m.addKey(rival, tried, SSHKeyOptions{Email: dev.Email})
	use(tried, "", "rival", "new here")
	m.addKey(dev, tried, SSHKeyOptions{})
	use(tried, "acme", "acme", "new here")
	use(tried, "", "rival", "also been added to acme")

	both := m.newKey()
	devAsRival, _, err := m.IssueFor(t.Context(), "rival", dev.UserID, "login", time.Time{})
	check(t, err)
	m.addKey(dev, both, SSHKeyOptions{})
	m.addKey(devAsRival.Principal, both, SSHKeyOptions{})
	use(both, "acme", "acme", "new here")
	use(both, "rival", "rival", "new here")
	use(both, "", "acme", "")

	operators := m.newKey()
	m.addKey(m.operator, operators, SSHKeyOptions{})
	m.addKey(m.now(Principal{TokenID: adminID}), operators, SSHKeyOptions{})
	use(operators, "acme", "acme", "")
	use(operators, "", DefaultOrg, "")
}
