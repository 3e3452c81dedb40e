package auth

import (
	"os"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/fault"
)

func TestASecretIsFoundOnlyAsItsKind(t *testing.T) {
	tokens, path := withMachine(t)
	admin, err := tokens.Check(t.Context(), ensureAdmin(t, tokens, path))
	check(t, err)
	grants, secrets := openGrants(t, tokens), map[GrantKind]string{}
	keep := func(g *Grant, secret string, err error) *Grant {
		check(t, err)
		secrets[g.Kind] = secret
		return g
	}
	console := keep(grants.OpenConsole(t.Context(), admin))
	keep(grants.NewPass(t.Context(), keep(grants.SessionWithin(t.Context(), console)), web))
	keep(grants.ShareAs(t.Context(), admin, web, time.Hour))
	shell := keep(grants.ShareShell(t.Context(), admin, web.MachineID, time.Now().Add(time.Hour)))
	if _, _, err := grants.NewPass(t.Context(), shell, web); err == nil || len(grants.Shares(web.MachineID)) != 1 || len(grants.ShellLinks(web.MachineID)) != 1 {
		t.Error("a shell link passes for a session or a share, or the reverse")
	}
	grants = openGrants(t, tokens)
	for kind, secret := range secrets {
		for wanted := range secrets {
			if found := grants.Find(secret, wanted) != nil; found != (kind == wanted) {
				t.Errorf("a %s is found as a %s: %v", kind, wanted, found)
			}
		}
	}

	check(t, os.Remove(path))
	ensureAdmin(t, tokens, path)
	grants = openGrants(t, tokens)
	for kind, secret := range secrets {
		if found := grants.Find(secret, kind) != nil; found != (kind == Share) {
			t.Errorf("a %s outlasts the admin token: %v", kind, found)
		}
	}
}

func TestShellLinksAreBounded(t *testing.T) {
	tokens, path := withMachine(t)
	admin, err := tokens.Check(t.Context(), ensureAdmin(t, tokens, path))
	check(t, err)
	grants := openGrants(t, tokens)
	share := func(lifetime time.Duration) error {
		_, _, err := grants.ShareShell(t.Context(), admin, web.MachineID, time.Now().Add(lifetime))
		return err
	}
	for _, lifetime := range []time.Duration{-time.Hour, 0, maxShellTime + time.Hour} {
		if err := share(lifetime); fault.KindOf(err) != fault.Invalid {
			t.Errorf("a link of %s: %v", lifetime, err)
		}
	}
	for range maxShares {
		check(t, share(maxShellTime))
	}
	if err := share(time.Hour); fault.KindOf(err) != fault.Conflict {
		t.Errorf("one link too many: %v", err)
	}
}
