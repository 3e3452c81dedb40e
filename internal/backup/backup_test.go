package backup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/devhost/seaweed"
	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/store"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestPointsExpire(t *testing.T) {
	now := time.Date(2027, 3, 1, 12, 30, 0, 0, time.UTC)
	var names, want pointNames
	for _, p := range []struct {
		generation int
		age        time.Duration
		kept       bool
	}{
		{1, 31 * 24 * time.Hour, false}, {2, 9 * 24 * time.Hour, false}, {2, 8 * 24 * time.Hour, true},
		{3, 5 * time.Hour, false}, {3, 140 * time.Minute, true}, {3, 130 * time.Minute, false},
		{3, 20 * time.Minute, true}, {3, 3 * time.Minute, false}, {3, 2 * time.Minute, true}, {3, time.Minute, true},
	} {
		if names = append(names, names.newest().next(p.generation, now.Add(-p.age))); !p.kept {
			want = append(want, names.newest())
		}
	}
	if got := names.expired(now); !slices.Equal(got, want) || !slices.IsSorted(names) {
		t.Errorf("of %q, %q expire, want %q", names, got, want)
	}
	if late := names.expired(now.AddDate(1, 0, 0)); len(late) != len(names)-2 {
		t.Errorf("a year later, only %q expire", late)
	}
	if next := names.newest().next(3, now.Add(-time.Hour)); next <= names.newest() {
		t.Errorf("after the clock went back, %s follows %s", next, names.newest())
	}
}

func TestAPointKeepsTheKeysAndTheAccountForCertificates(t *testing.T) {
	from, into := datadir.Dir(t.TempDir()), datadir.Dir(t.TempDir())
	kept := map[string]bool{
		"secret.key": true, "certificates/acme/ca/users/ops/ops.key": true,
		"backup.key": false, "certificates/acme/ca/challenge_tokens/web.json": false, "certificates/certificates/ca/web/web.key": false,
	}
	for name := range kept {
		path := filepath.Join(string(from), name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(name), 0o600))
	}
	files, err := source{data: from}.files()
	must(t, err, (&Recovery{point: point{Files: files}}).writeFiles(into))
	for name, want := range kept {
		if content, _ := os.ReadFile(filepath.Join(string(into), name)); (string(content) == name) != want {
			t.Errorf("%s came back as %q", name, content)
		}
	}
}

func TestPoints(t *testing.T) {
	ctx, data := t.Context(), datadir.Dir(t.TempDir())
	weed, err := seaweed.Start(seaweed.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, weed.Close()) })
	proxy, err := weed.NewProxy(nil)
	must(t, err)
	defer proxy.Close()
	newBucket := func() *objects.Bucket {
		bucket, err := objects.Open(proxy.URL(weed.NewURL()))
		must(t, err)
		t.Cleanup(bucket.Close)
		return bucket
	}
	db, err := store.Open(ctx, data.Database())
	must(t, err)
	defer db.Close()
	raw, err := sql.Open("sqlite", data.Database())
	must(t, err)
	defer raw.Close()
	change := func(statements string) {
		_, err := raw.Exec(statements)
		must(t, err)
	}

	t.Run("send only what has changed", func(t *testing.T) {
		change("INSERT INTO recovery_state (one) VALUES (1)")
		k := &Keeper{source: source{db, data}, taking: make(turn, 1), cfg: Config{
			Archive: archive.Open(newBucket(), archive.NewKey(), db), Log: slog.Default(), Claim: func(context.Context) error { return nil },
		}}
		var sent atomic.Int64
		proxy.SetHook(func(r *http.Request) { sent.Add(max(r.ContentLength, 0)) })
		sends := func(how care) int64 {
			_, err := k.catchUp(ctx, how)
			must(t, err)
			return sent.Swap(0)
		}
		const entries = `WITH RECURSIVE n (i) AS (SELECT %d UNION ALL SELECT i + 1 FROM n WHERE i < %d) INSERT INTO audit_entries
			SELECT 'default', i, i, '', '', '', '', '', FALSE, '', '', '', '', '', '', '', '', 0, HEX(RANDOMBLOB(500)) FROM n;`
		change(fmt.Sprintf(entries, 1, 16000))
		first := sends(always)
		if again := sends(everything); again != 0 {
			t.Errorf("with no change, %d bytes were sent", again)
		}
		change(fmt.Sprintf(entries, 16001, 16010) + "DELETE FROM audit_entries WHERE id < 10")
		if early := sends(records); early != 0 {
			t.Errorf("the log alone had %d bytes sent at once", early)
		}
		// A part is longer than a fifth of all this with a chance of 1 in 10^10.
		if later := sends(everything); later == 0 || later > 2*first/5 {
			t.Errorf("after %d bytes, a change of the log at both ends sent %d", first, later)
		}
		change("INSERT INTO organizations (name) VALUES ('acme')")
		if sends(records) == 0 {
			t.Error("a new organization was not sent")
		}
		if must(t, os.WriteFile(data.SecretKey(), []byte("new"), 0o600)); sends(records) == 0 {
			t.Error("a new key was not sent")
		}
	})

	t.Run("of format 1 are recovered", func(t *testing.T) {
		bucket, fixture := newBucket(), os.DirFS("testdata/format1")
		must(t, fs.WalkDir(fixture, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := fs.ReadFile(fixture, name)
			return errors.Join(err, bucket.Put(ctx, name, content))
		}))
		key, err := archive.ParseKey(strings.Repeat("5a", 32))
		must(t, err)
		options := RecoverOptions{Lazy: true, Step: func(_ string, work func(io.Writer) error) error { return work(io.Discard) }}
		r, err := PlanRecovery(ctx, bucket, key, options)
		must(t, err)
		into := datadir.Dir(t.TempDir())
		done, err := r.Run(ctx, into, nil)
		if secret, _ := os.ReadFile(into.SecretKey()); err != nil || len(done.Lost) != 2 || done.Lost[1].Name != "web" || string(secret) != "kept\n" {
			t.Fatalf("the recovery reports %+v, %v, and the key %q", done, err, secret)
		}

		// Until a server has run, a repeat tells the same.
		r, err = PlanRecovery(ctx, bucket, key, options)
		if err != nil || len(r.names) != 2 || string(r.point.name) != done.Point.Name {
			t.Errorf("a repeat would use %+v, %v", r, err)
		}
		writer := archive.Open(bucket, key, db)
		must(t, writer.PutNamed(ctx, pointName("").next(9, time.Now()).object(), []byte(`{"format": 2, "database": "another kind"}`)))
		if _, err := PlanRecovery(ctx, bucket, key, options); err == nil || !strings.Contains(err.Error(), "use the newer roost") {
			t.Errorf("with a newer point: %v", err)
		}
	})
}
