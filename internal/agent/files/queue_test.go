package files

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantCode(t *testing.T, err error, code string) {
	t.Helper()
	if e, ok := errors.AsType[*wire.Error](err); !ok || e.Code != code {
		t.Errorf("got %v, want the code %s", err, code)
	}
}

func second[T any](_ T, err error) error { return err }

// opener returns what starts a recursive queue, which ends with the test.
func opener(t *testing.T, limits *Watches, dir string) func() (*Queue, error) {
	return func() (*Queue, error) {
		q, err := Agency{}.Queue(limits, dir, wire.UserWatch{Recursive: true})
		if err == nil {
			t.Cleanup(q.Close)
		}
		return q, err
	}
}

func wantChanges(t *testing.T, changes []wire.DirChange, want string) {
	t.Helper()
	var got []string
	for _, c := range changes {
		got = append(got, c.Kind+" "+c.Name)
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAQueueGivesEachChangeOnceAndThenAllItHeld(t *testing.T) {
	dir, limits := t.TempDir(), NewWatches(1, 2)
	q, err := opener(t, limits, dir)()
	check(t, err)
	take := func(want string) {
		t.Helper()
		changes, err := q.Take()
		check(t, err)
		wantChanges(t, changes, want)
	}
	check(t, os.Mkdir(dir+"/sub", 0o755))
	take(wire.FileCreated + " sub")
	f, err := os.Create(dir + "/sub/log")
	check(t, err)
	for range 1000 {
		check(t, second(f.WriteString("line")))
	}
	check(t, f.Close())
	take(wire.FileCreated + " sub/log, " + wire.FileWritten + " sub/log")
	take("")

	check(t, os.Mkdir(dir+"/third", 0o755))
	changes, err := q.Take()
	wantChanges(t, changes, wire.FileCreated+" third")
	wantCode(t, err, "ENOBUFS")
	q.Close()
	if !limits.watchers.TryAcquire(1) || !limits.dirs.TryAcquire(2) || !limits.queued.TryAcquire(sharedQueueBytes) {
		t.Error("closing did not give everything back")
	}
}

func TestUnreadQueuesEndNoOther(t *testing.T) {
	dir, limits := t.TempDir(), NewWatches(2, 2)
	check(t, limits.queued.Acquire(t.Context(), sharedQueueBytes-1000)) // as they do
	p := NewPolled(1, time.Hour)
	id, err := p.Add(opener(t, limits, dir))
	check(t, err, os.Mkdir(dir+"/a", 0o755))
	changes, err := p.Take(id)
	check(t, err)
	wantChanges(t, changes, wire.FileCreated+" a")

	long := strings.Repeat("x", 240)
	for i := range ownQueueBytes / len(long) {
		check(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(long, i)), nil, 0o600))
	}
	changes, err = p.Take(id)
	check(t, err)
	for i, c := range changes {
		if c.Name != fmt.Sprint(long, i) {
			t.Fatalf("change %d is %v", i, c)
		}
	}
	wantCode(t, second(p.Take(id)), "ENOBUFS")
	check(t, p.Remove(id))
	wantCode(t, p.Remove(id), "ENOENT")
	if !limits.queued.TryAcquire(1000) {
		t.Error("the memory was not given back")
	}
}

func TestAbandonedWatchersMakeRoom(t *testing.T) {
	for code, c := range map[string]struct{ polled, watchers, dirs int }{"ENOBUFS": {2, 9, 9}, "EAGAIN": {9, 2, 9}, "E2BIG": {9, 9, 2}} {
		p, open := NewPolled(c.polled, time.Hour), opener(t, NewWatches(int64(c.watchers), int64(c.dirs)), t.TempDir())
		left, err := p.Add(open)
		check(t, err)
		used, err := p.Add(open)
		check(t, err)
		wantCode(t, second(p.Add(open)), code)
		for _, q := range p.queues {
			q.asked = q.asked.Add(-2 * time.Hour)
		}
		check(t, second(p.Take(used)), second(p.Add(open)), second(p.Take(used)))
		wantCode(t, second(p.Take(left)), "ENOENT")
	}
}
