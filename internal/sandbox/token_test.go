package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/store"
)

func TestTokensStandOnTheKeyThatAsked(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, ctx := t.TempDir(), t.Context()
	db, err := store.Open(ctx, filepath.Join(dir, "roost.db"))
	check(err)
	defer db.Close()
	tokens, err := auth.OpenTokens(ctx, db)
	check(err)
	adminFile := filepath.Join(dir, "admin.token")
	check(tokens.EnsureAdmin(ctx, adminFile))
	admin, err := tokens.Delegated("admin")
	check(err)
	issue := func(action auth.Action) auth.Principal {
		made, _, err := tokens.Issue(ctx, admin, auth.TokenOptions{Name: "key", Limits: auth.Limits{Actions: []auth.Action{action}}})
		check(err)
		p, err := tokens.Delegated(made.TokenID)
		check(err)
		return p
	}
	// Each call has a service of its own, as after a restart.
	service := func() *Service {
		return &Service{cfg: Config{Tokens: tokens, Secrets: secret.At(filepath.Join(dir, "secret.key"))}}
	}
	s, copied := Sandbox{machine.Info{ID: "source", Org: auth.DefaultOrg}}, Sandbox{machine.Info{ID: "copy", Org: auth.DefaultOrg}}
	tokenOf := func(p auth.Principal) string {
		token, err := service().Token(EnvdToken, s, p)
		check(err)
		return token
	}
	refused := func(why string, s Sandbox, kind Kind, token string, want fault.Kind) {
		t.Helper()
		if _, err := service().Admit(s, kind, token); err == nil || fault.KindOf(err) != want {
			t.Errorf("%s: got %v, want %s", why, err, want)
		}
	}

	runner, reader := issue(auth.Exec), issue(auth.Read)
	token, adminToken := tokenOf(runner), tokenOf(admin)
	if p, err := service().Admit(s, EnvdToken, token); err != nil || p.TokenID != runner.TokenID {
		t.Fatalf("a token is %q's: %v", p.TokenID, err)
	}
	refused("none", s, EnvdToken, "", fault.Unauthorized)
	refused("an id alone", s, EnvdToken, "admin_", fault.Unauthorized)
	refused("another sandbox's", copied, EnvdToken, token, fault.Unauthorized)
	refused("another kind", s, TrafficToken, token, fault.Unauthorized)
	refused("another holder's name", s, EnvdToken, strings.Replace(token, runner.TokenID, "admin", 1), fault.Unauthorized)
	refused("no exec", s, EnvdToken, tokenOf(reader), fault.Forbidden)
	check(tokens.Revoke(ctx, admin, runner.TokenID))
	refused("revoked", s, EnvdToken, token, fault.Unauthorized)
	_, err = service().Admit(s, EnvdToken, adminToken)
	check(err)
	check(os.Remove(adminFile))
	check(tokens.EnsureAdmin(ctx, adminFile))
	refused("rotated", s, EnvdToken, adminToken, fault.Unauthorized)
}
