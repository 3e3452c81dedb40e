package namespace_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/internal/network/namespace"
)

func current() (string, error) { return os.Readlink("/proc/thread-self/ns/net") }

func TestThreadsComeBack(t *testing.T) {
	home, err := current()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "net")
	t.Cleanup(func() {
		if err := namespace.Remove(path); err != nil {
			t.Error(err)
		}
	})
	var made string
	if err := namespace.Create(path, func() (err error) { made, err = current(); return err }); err != nil || made == home {
		t.Fatalf("set up in %s, from %s: %v", made, home, err)
	}

	var visits errgroup.Group
	for range 100 {
		visits.Go(func() error {
			return namespace.Do(path, func() error {
				inside, _ := current()
				process, _ := os.Readlink("/proc/self/ns/net")
				if inside != made || process != home {
					t.Errorf("the thread is in %s and the process in %s, want %s and %s", inside, process, made, home)
				}
				return nil
			})
		})
	}
	if err := visits.Wait(); err != nil {
		t.Fatal(err)
	}
	threads, _ := filepath.Glob("/proc/self/task/*/ns/net")
	for _, thread := range threads {
		if in, err := os.Readlink(thread); err == nil && in != home {
			t.Errorf("%s is still in %s", thread, in)
		}
	}
}

func TestFileWithoutAMount(t *testing.T) {
	path := filepath.Join(t.TempDir(), "net")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if namespace.Do(path, func() error { return nil }) == nil {
		t.Error("entered a plain file")
	}
	if err := errors.Join(namespace.Remove(path), namespace.Remove(path)); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("after Remove: %v", err)
	}
}
