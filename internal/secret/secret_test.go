package secret

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func seal(t *testing.T, b *Box, secret string) string {
	t.Helper()
	sealed, err := b.Seal("row", []byte(secret))
	if err != nil || strings.Contains(sealed, secret) {
		t.Fatalf("sealed as %q, %v", sealed, err)
	}
	return sealed
}

func wantOpens(t *testing.T, b *Box, sealed, want string) {
	t.Helper()
	if got, err := b.Open("row", sealed); err != nil || string(got) != want {
		t.Errorf("opened %q, %v; want %q", got, err, want)
	}
}

func TestASecretOpensOnlyForItsOwner(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret.key")
	sealed := seal(t, At(path), "hunter2")
	wantOpens(t, At(path), sealed, "hunter2")
	if got, err := At(path).Open("another row", sealed); err == nil {
		t.Errorf("another owner opened %q", got)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the key file: %v, %v", info, err)
	}
}

func TestALostKeyCanBeAddedBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret.key")
	b := At(path)
	before := seal(t, b, "before")
	lost, _ := os.ReadFile(path)
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	after := seal(t, b, "after")
	if _, err := b.Open("row", before); err == nil || !strings.Contains(err.Error(), "secret.key") {
		t.Fatalf("without its key: %v", err)
	}
	fresh, _ := os.ReadFile(path)
	if err := os.WriteFile(path, append(fresh, lost...), 0o600); err != nil {
		t.Fatal(err)
	}
	wantOpens(t, b, before, "before")
	wantOpens(t, b, after, "after")
}

// The value pins the stored form.
func TestAStoredSecretOpens(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret.key")
	if err := os.WriteFile(path, []byte("\ufeff"+strings.Repeat("0A", keyBytes)+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantOpens(t, At(path), "v1:uEnXk7Vpjz3TBM5v1xSGd6nviy6fqYHGtljKPGDlSaHRInI", "hunter2")
}
