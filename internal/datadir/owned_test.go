package datadir

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
)

// A new name in the directory fails this test until uninstalling knows of it.
func TestContentsKnowsEveryName(t *testing.T) {
	d := Dir(t.TempDir())
	theirs := []string{d.join(".new-ideas"), d.join("roost.db.backup")}
	paths := append([]string{d.formatFile(), d.join(".new-123")}, theirs...)
	for _, method := range reflect.ValueOf(d).Methods() {
		if name, ok := method.Interface().(func() string); ok && filepath.Dir(name()) == string(d) {
			paths = append(paths, name())
		}
	}
	for _, path := range paths {
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	owned, others, err := d.Contents()
	if err != nil || !slices.Equal(others, theirs) || !slices.Contains(owned, d.Database()) || owned[len(owned)-1] != d.formatFile() {
		t.Errorf("roost's are %v, and others' are %v (%v)", owned, others, err)
	}
}

func TestContentsOwnsARotatedLog(t *testing.T) {
	d := Dir(t.TempDir())
	for _, name := range []string{"server.log", "server.log.1", "server.log.new", "server.log.copy"} {
		if err := os.WriteFile(d.join(name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	owned, others, err := d.Contents()
	if err != nil || len(owned) != 3 || !slices.Equal(others, []string{d.join("server.log.copy")}) {
		t.Errorf("roost's are %v, and others' are %v (%v)", owned, others, err)
	}
}
