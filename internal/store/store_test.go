package store

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const web = "d268bec1-6861-4954-9e71-6ff689fd6bfb" // in format1.sql

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(t.Context(), path)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// format1 returns a database as the first release left it, after more statements.
func format1(t *testing.T, more string) string {
	t.Helper()
	dump, err := os.ReadFile("testdata/format1.sql")
	must(t, err)
	path := filepath.Join(t.TempDir(), "a b?c#d%.db")
	db, err := connect(path, 1, "synchronous(OFF)")
	must(t, err)
	_, err = db.Exec(string(dump) + more)
	must(t, err, db.Close())
	return path
}

func TestFormat1Opens(t *testing.T) {
	ctx, path := t.Context(), format1(t, "")
	must(t, Check(ctx, path))
	s := open(t, path)

	machines, err := s.Read.ListMachines(ctx, ListMachinesParams{Org: DefaultOrg, Pattern: "%", MaxRows: 10})
	if must(t, err); len(machines) != 2 || machines[0].Name != "first" || machines[0].State != "stopped" {
		t.Fatalf("the machines are %+v", machines)
	}
	m := machines[1]
	if m.ID != web || m.Node != LocalNode || m.State != "hibernated" || m.MemoryBytes != 512<<20 || m.Source != "v1" ||
		m.Disk != "daaod4ewzp6i67tvrmv4x22nif" || m.Snapshot != "7zb4sh4fp3mrtmfw3ggzez3bpn" ||
		m.Environment != `{"MODE":"test"}` || m.Labels != `["team-a"]` {
		t.Errorf("web is %+v", m)
	}
	c, err := s.Read.ListCheckpoints(ctx, web)
	if err != nil || len(c) != 3 || c[0].Comment != "build passes" || c[1].Snapshot == "" || !c[2].Automatic {
		t.Errorf("the checkpoints are %+v, %v", c, err)
	}
	if m.Family != web || m.URLAuth != "sprite" || m.Creator != "admin" || m.Privileges != "" {
		t.Errorf("web has the settings %+v", m)
	}
	for _, c := range c {
		if c.OnSleep || c.CPUs != m.CPUs || c.MemoryBytes != m.MemoryBytes || c.DiskBytes != m.DiskBytes {
			t.Errorf("%s could be pruned, or lacks its machine's size: %+v", c.ID, c)
		}
	}
	if events, err := s.Read.ListEvents(ctx, web); err != nil || len(events) != 1 || events[0].Type != "snapshot_unusable" {
		t.Errorf("the events are %+v, %v", events, err)
	}
	if token, err := s.Read.GetToken(ctx, "a0003479fc7ca594fff65dbf0cd5ce72e5b8f4b16a998f07a5520dea6fd47aca"); err != nil || token.Name != "admin" {
		t.Errorf("the token is %+v, %v", token, err)
	}

	must(t, s.WriteQuickly(ctx, func(q *Queries) error { return errors.Join(q.SaveMachine(ctx, m), q.DeleteMachine(ctx, web)) }))
	if c, err := s.Read.ListCheckpoints(ctx, web); err != nil || len(c) != 0 {
		t.Errorf("a deleted machine has the checkpoints %+v, %v", c, err)
	}
}

func TestNewerSchemaIsRefused(t *testing.T) {
	path := format1(t, "INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1);")
	_, openErr := Open(t.Context(), path)
	for _, err := range []error{openErr, Check(t.Context(), path)} {
		if err == nil || !strings.Contains(err.Error(), "version 9999") || !strings.Contains(err.Error(), path) {
			t.Errorf("got error %v", err)
		}
	}
}

// An older build's Check ignores the journal, and this server may be killed.
func TestSchemaVersionIsNeverOnlyInTheJournal(t *testing.T) {
	path := filepath.Join(t.TempDir(), "roost.db")
	open(t, path)
	db, err := openSQLite(path, url.Values{"mode": {"ro"}, "immutable": {"1"}})
	must(t, err)
	defer db.Close()
	var version int
	if err := db.QueryRow("SELECT MAX(version_id) FROM goose_db_version").Scan(&version); err != nil || version < 1 {
		t.Errorf("the main file has version %d, %v", version, err)
	}
}

func TestFailedWriteChangesNothing(t *testing.T) {
	ctx, s, failure := t.Context(), open(t, format1(t, "")), errors.New("no")
	if err := s.Write(ctx, func(q *Queries) error { return errors.Join(q.DeleteMachine(ctx, web), failure) }); !errors.Is(err, failure) {
		t.Errorf("got error %v", err)
	}
	func() {
		defer func() { _ = recover() }() // as the HTTP server does
		_ = s.Write(ctx, func(q *Queries) error { panic(q.DeleteMachine(ctx, web)) })
	}()
	if s.engine.(*sqliteEngine).durable.Stats().InUse != 0 {
		t.Fatal("the writing connection is still taken")
	}
	if err := s.Read.DeleteMachine(ctx, web); err == nil {
		t.Error("Read can write")
	}
	if machines, err := s.Read.MachinesOnNode(ctx, LocalNode); err != nil || len(machines) != 2 {
		t.Errorf("the machines are %+v, %v", machines, err)
	}
}
