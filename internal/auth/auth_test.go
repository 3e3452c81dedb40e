package auth

import (
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// newTokens also returns the path for the admin token, beside the database.
func newTokens(t *testing.T) (*Tokens, string) {
	t.Helper()
	dir := t.TempDir()
	s, err := store.Open(t.Context(), filepath.Join(dir, "roost.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	tokens, err := OpenTokens(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	return tokens, filepath.Join(dir, "admin.token")
}

func ensureAdmin(t *testing.T, tokens *Tokens, path string) string {
	t.Helper()
	if err := tokens.EnsureAdmin(t.Context(), path); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(path) // the check fails too
	token := strings.TrimSpace(string(text))
	if holder, err := tokens.Check(t.Context(), token); err != nil || holder.Org != store.DefaultOrg {
		t.Fatalf("the admin token belongs to %+v, %v", holder, err)
	}
	return token
}

func wantRefused(t *testing.T, tokens *Tokens, token string) {
	t.Helper()
	if holder, err := tokens.Check(t.Context(), token); fault.KindOf(err) != fault.Unauthorized || holder.May(Identify) {
		t.Errorf("%q belongs to %+v, %v", token, holder, err)
	}
}

func TestOnlyTheHashIsStored(t *testing.T) {
	tokens, path := newTokens(t)
	token := ensureAdmin(t, tokens, path)
	secret, sum := filepath.Base(token), fmt.Sprintf("%x", sha256.Sum256([]byte(token)))

	var database string
	files, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "*")) // the pattern is well formed
	for _, file := range files {
		if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s is %v, %v", file, info, err)
		}
		if text, _ := os.ReadFile(file); file != path {
			database += string(text)
		}
	}
	if strings.Contains(database, secret) || !strings.Contains(database, sum) {
		t.Error("the database should hold the token's SHA-256, and not the token")
	}
	for _, wrong := range []string{"", sum, secret, token[:len(token)-1], token + "a"} {
		wantRefused(t, tokens, wrong)
	}
}

func TestAdminTokenLastsAsLongAsItsFile(t *testing.T) {
	tokens, path := newTokens(t)
	for name, spoil := range map[string]func() error{
		"deleted": func() error { return os.Remove(path) },
		"emptied": func() error { return os.Truncate(path, 0) },
		"edited":  func() error { return os.WriteFile(path, []byte("password\n"), 0o600) },
	} {
		old := ensureAdmin(t, tokens, path)
		if ensureAdmin(t, tokens, path) != old {
			t.Error("a restart changed the token")
		}
		if err := spoil(); err != nil {
			t.Fatal(err)
		}
		if ensureAdmin(t, tokens, path) == old {
			t.Errorf("%s: the token is the same", name)
		}
		wantRefused(t, tokens, old)
		wantRefused(t, tokens, "password")
	}
}

func TestTheFirstReleasesTokenIsTheOperators(t *testing.T) {
	dump, err := os.ReadFile("../store/testdata/format1.sql")
	check(t, err)
	dir, token := t.TempDir(), "default/roost/old/secret"
	db, err := sql.Open("sqlite", filepath.Join(dir, "roost.db"))
	check(t, err)
	_, err = db.ExecContext(t.Context(), string(dump)+"UPDATE tokens SET hash = '"+hash(token)+"';")
	check(t, errors.Join(err, db.Close(), os.WriteFile(filepath.Join(dir, "admin.token"), []byte(token), 0o600)))

	s, err := store.Open(t.Context(), filepath.Join(dir, "roost.db"))
	check(t, err)
	defer s.Close()
	tokens, err := OpenTokens(t.Context(), s)
	check(t, err)
	if kept := ensureAdmin(t, tokens, filepath.Join(dir, "admin.token")); kept != token {
		t.Error("the upgrade replaced the token")
	}
	if p, err := tokens.Check(t.Context(), token); !p.May(Operate) || !p.May(Exec) {
		t.Errorf("its holder is %+v, %v", p, err)
	}
}
