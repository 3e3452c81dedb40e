package blob

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestCollect(t *testing.T) {
	s, digests := Open(t.TempDir()), map[string]Digest{}
	for _, text := range []string{"current", "stale", "stale but used", "unnamed", "not yet current"} {
		digests[text], _ = add(t, s, text)
	}
	elsewhere := filepath.Join(t.TempDir(), "link")
	err := errors.Join(
		s.Name("base", digests["current"]), s.Name("base@3", digests["current"]),
		s.Name("base@2", digests["stale"]), s.Name("base@1", digests["stale but used"]),
		s.Name("dev@1", digests["not yet current"]), s.Name("dangling", "0123"),
		os.WriteFile(s.Path(".new-1"), nil, 0o600), os.Link(s.Path(digests["stale"]), elsewhere),
		s.Collect(func(d Digest) (bool, error) { return d == digests["stale but used"], nil }))
	if err != nil {
		t.Fatal(err)
	}
	sizes, err := s.Sizes()
	want := map[Digest]int64{digests["current"]: 7, digests["stale but used"]: 14, digests["not yet current"]: 15}
	if err != nil || !maps.Equal(sizes, want) {
		t.Errorf("the blobs are %v, %v; want %v", sizes, err, want)
	}
	wantNames := func(want ...string) {
		t.Helper()
		entries, err := os.ReadDir(s.namePath(""))
		if err != nil || !slices.EqualFunc(entries, want, func(e os.DirEntry, name string) bool { return e.Name() == name }) {
			t.Errorf("the names are %v, %v; want %v", entries, err, want)
		}
	}
	wantNames("base", "base@3", "dev@1")
	if text, err := os.ReadFile(elsewhere); string(text) != "stale" {
		t.Errorf("another link to a collected blob holds %q, %v", text, err)
	}
	if err := s.Unname("base"); err != nil {
		t.Fatal(err)
	}
	wantNames("dev@1")
}

func TestMoveNeverReplaces(t *testing.T) {
	s := Open(t.TempDir())
	digest, first := add(t, s, "abc")
	path := filepath.Join(s.dir, "again")
	if err := os.WriteFile(path, []byte("abc"), 0o600); err != nil {
		t.Fatal(err)
	}
	sealed, err := Seal(path)
	if err := errors.Join(err, s.Move(sealed)); err != nil || sealed.Digest != digest {
		t.Fatalf("moved %s, %v", sealed.Digest, err)
	}
	if now, err := os.Stat(s.Path(digest)); err != nil || !os.SameFile(first, now) {
		t.Errorf("the blob is another file, %v", err)
	}
	if _, err := os.Stat(path); err == nil {
		t.Error("the moved file is still there")
	}
}

func TestCollectKeepsWhatIsInDoubt(t *testing.T) {
	s, doubt := Open(t.TempDir()), errors.New("the database is away")
	digest, _ := add(t, s, "perhaps needed")
	err := s.Collect(func(Digest) (bool, error) { return false, doubt })
	if _, gone := os.Stat(s.Path(digest)); gone != nil || !errors.Is(err, doubt) {
		t.Errorf("the collection gave %v, and the blob %v", err, gone)
	}
}
