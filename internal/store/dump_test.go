package store

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

// awkward has text that a format of lines could trip on, a row that refers to a later one of
// its own table, and more rows than go in one statement.
const awkward = `
INSERT INTO url_grants VALUES ('z', 'z', 'session', 'default', NULL, NULL, NULL, 0, -1, 9223372036854775807);
INSERT INTO url_grants VALUES ('a', 'a', 'pass', 'default', NULL, 'z', NULL, 0, 1, 2);
UPDATE checkpoints SET comment = 'tab' || char(9) || 'line' || char(10) || 'end' || char(10) || '"\ é' || CAST(x'ff00fe' AS TEXT) WHERE id = 'v1';
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 450) INSERT INTO creations SELECT 'default', i / 2 FROM n;`

func dumpOf(t *testing.T, s *Store) string {
	t.Helper()
	var dump bytes.Buffer
	must(t, s.View(t.Context(), func(q *Queries) error { return q.Dump(t.Context(), func(string) io.Writer { return &dump }) }))
	return dump.String()
}

func loadedSQLite(t *testing.T, dump string) *Store {
	t.Helper()
	file := filepath.Join(t.TempDir(), "roost.db")
	must(t, LoadSQLite(t.Context(), file, strings.NewReader(dump)))
	return open(t, file)
}

func TestDump(t *testing.T) {
	ctx, source := t.Context(), open(t, format1(t, ""))
	must(t, source.Write(ctx, statement(ctx, awkward)))
	dump := dumpOf(t, source)
	want, err := source.Digest(ctx)
	must(t, err)
	server, _ := newPostgres(t)
	load := func(t *testing.T, address, dump string, replace bool) error {
		target, err := OpenTarget(ctx, address, func(*Queries) bool { return replace })
		if err != nil {
			return err
		}
		defer func() { must(t, target.Close()) }()
		return target.Load(ctx, strings.NewReader(dump))
	}
	newDatabase := func(t *testing.T) string {
		address, err := server.NewDatabase()
		must(t, err)
		return address
	}

	t.Run("SQLite keeps every byte", func(t *testing.T) {
		checkpoints, err := loadedSQLite(t, dump).Read.ListCheckpoints(ctx, web)
		if err != nil || len(checkpoints) != 3 || checkpoints[0].Comment != "tab\tline\nend\n\"\\ é\xff\x00\xfe" || !checkpoints[2].Automatic {
			t.Errorf("the checkpoints are %+v, %v", checkpoints, err)
		}
	})
	t.Run("through PostgreSQL and back", func(t *testing.T) {
		address := newDatabase(t)
		must(t, server.Exec(path.Base(address), "CREATE TABLE theirs (n BIGINT); INSERT INTO theirs VALUES (1); GRANT SELECT ON theirs TO PUBLIC"))
		if err := load(t, address, dump[:len(dump)-len(dumpEnd)], false); err == nil {
			t.Error("a dump without its end was loaded")
		}
		must(t, load(t, address, dump, false))
		if err := load(t, address, dump, false); !errors.Is(err, ErrOccupied) {
			t.Errorf("a second load: %v", err)
		}
		must(t, load(t, address, dump, true))
		shared := openPostgres(t, address, LocalNode)
		for _, s := range []*Store{shared, loadedSQLite(t, dumpOf(t, shared))} {
			if got, err := s.Digest(ctx); err != nil || got != want {
				t.Errorf("the copy differs (%v):\n%s", err, dumpOf(t, s))
			}
		}
		if err := shared.Write(ctx, statement(ctx, "DELETE FROM organizations")); !IsDangling(err) {
			t.Errorf("the foreign keys are not back: %v", err)
		}
		must(t, shared.readers.QueryRow("SELECT n FROM theirs").Scan(new(int)))
	})
	t.Run("an old one is migrated", func(t *testing.T) {
		old, err := os.ReadFile("testdata/schema1.dump")
		address := newDatabase(t)
		must(t, err, load(t, address, string(old), false))
		for _, s := range []*Store{loadedSQLite(t, string(old)), openPostgres(t, address, LocalNode)} {
			if got, want := dumpOf(t, s), dumpOf(t, open(t, format1(t, ""))); got != want {
				t.Errorf("got:\n%s\nwant:\n%s", got, want)
			}
		}
	})
	t.Run("a bad one is refused", func(t *testing.T) {
		_, rest, _ := strings.Cut(dump, "\n")
		for bad, why := range map[string]string{
			"roost dump 1, schema 9999\n" + rest:             "use the newer roost",
			"roost dump 2\n":                                 "use the newer roost",
			"SQLite format 3\n":                              "not a dump",
			dump[:len(dump)/2]:                               "ends too soon",
			strings.Replace(dump, "table nodes", "nodes", 1): "neither a table nor a row",
			strings.Replace(dump, "\t\"default\"\t\"local\"", "\t\"x\"\t\"local\"", 1): "organizations lacks",
		} {
			if err := LoadSQLite(ctx, filepath.Join(t.TempDir(), "db"), strings.NewReader(bad)); err == nil || !strings.Contains(err.Error(), why) {
				t.Errorf("want %q, got %v", why, err)
			}
		}
	})
}

func TestBecomeSingleHost(t *testing.T) {
	ctx, s := t.Context(), open(t, format1(t, ""))
	must(t, s.Write(ctx, statement(ctx, `
		INSERT INTO nodes (name) VALUES ('a'), ('b');
		INSERT INTO stranded_checkpoints SELECT id, 9, 'a', '{}' FROM machines;
		INSERT INTO arrivals SELECT id, 'running', '' FROM machines;
		UPDATE machines SET node = CASE name WHEN 'web' THEN 'a' ELSE 'b' END, uid = 5000;
		INSERT INTO usage_subjects VALUES ('default', 'm', 'a', 'machine', 'web', '[]', 1, 0, 7, 1), ('default', 'm', 'b', 'machine', 'web', '[]', 1, 2, 0, 1);`)))
	must(t, s.Write(ctx, func(q *Queries) error { return q.BecomeSingleHost(ctx) }))
	if machines, err := s.Read.MachinesOnNode(ctx, LocalNode); err != nil || len(machines) != 2 {
		t.Errorf("the machines are %+v, %v", machines, err)
	}
	if subjects, err := s.Read.PresentUsageSubjects(ctx, LocalNode); err != nil || len(subjects) != 1 || subjects[0].StoredBytes != 7 {
		t.Errorf("the subjects are %+v, %v", subjects, err)
	}
	stranded, strandedErr := s.Read.StrandedCheckpointsOnNode(ctx, LocalNode)
	arrivals, err := s.Read.ArrivalsOnNode(ctx, LocalNode)
	if must(t, strandedErr, err); len(stranded)+len(arrivals) > 0 {
		t.Errorf("the host is taken to have %+v, and to await %+v", stranded, arrivals)
	}
	if _, err := s.Read.GetNode(ctx, "a"); !errors.Is(err, ErrNotFound) {
		t.Errorf("the node a: %v", err)
	}
}
