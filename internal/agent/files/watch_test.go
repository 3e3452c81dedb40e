package files

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

func TestWatchesAreBoundedTogether(t *testing.T) {
	top := t.TempDir()
	mkdir := func(name string) {
		if err := os.MkdirAll(filepath.Join(top, name), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	limits := NewWatches(2, 4)
	watch := func(recursive bool, wantCode string) *Watcher {
		t.Helper()
		w, err := limits.Watch([]string{top}, recursive)
		if e, _ := errors.AsType[*wire.Error](err); (err == nil) != (wantCode == "") || err != nil && e.Code != wantCode {
			t.Fatalf("got %v, want the code %q", err, wantCode)
		}
		return w
	}
	mkdir("a/b")
	first := watch(true, "")
	watch(true, "E2BIG")
	second := watch(false, "") // so the refusal gave back what it took
	watch(false, "EAGAIN")
	second.Close()

	mkdir("c/d")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var missed string
	_ = first.Run(ctx, func(e wire.FileEvent) {
		if e.Kind == wire.FileMissed {
			missed = e.Message
			cancel()
		}
	})
	if want := "too many directories are watched to take in " + top + "/c/d; watch a smaller tree"; missed != want {
		t.Errorf("got %q, want %q", missed, want)
	}
	first.Close()
	if !limits.dirs.TryAcquire(4) || !limits.watchers.TryAcquire(2) {
		t.Error("closing did not give everything back")
	}
}
