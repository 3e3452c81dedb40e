package blob

import (
	"os"
	"path/filepath"
	"testing"
)

func add(t *testing.T, s *Store, text string) (Digest, os.FileInfo) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	digest, err := s.Add(path)
	if stored, _ := os.ReadFile(s.Path(digest)); err != nil || string(stored) != text {
		t.Fatalf("stored %q, %v", stored, err)
	}
	info, _ := os.Stat(s.Path(digest)) // it was just read
	return digest, info
}

func TestBlobIsNeverReplaced(t *testing.T) {
	s := Open(t.TempDir())
	digest, first := add(t, s, "abc")
	if digest != "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" {
		t.Errorf("the digest is %s", digest)
	}
	if _, second := add(t, s, "abc"); !os.SameFile(first, second) {
		t.Error("adding it again made another file")
	}
}

func TestNamePointsOnlyAtWhatIsStored(t *testing.T) {
	s := Open(t.TempDir())
	want := func(digest Digest) {
		t.Helper()
		if got, err := s.Lookup("agent"); err != nil || got != digest {
			t.Errorf("got %q, %v; want %q", got, err, digest)
		}
	}
	want("")
	var digest Digest
	for _, text := range []string{"old", "new"} {
		digest, _ = add(t, s, text)
		if err := s.Name("agent", digest); err != nil {
			t.Fatal(err)
		}
		want(digest)
	}
	if err := os.Remove(s.Path(digest)); err != nil {
		t.Fatal(err)
	}
	want("")
}
