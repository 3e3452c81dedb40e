package store

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// queryNames has those of all the generated queries.
func queryNames(t *testing.T) (names []string) {
	t.Helper()
	files, err := filepath.Glob("queries/*.sql")
	must(t, err)
	named := regexp.MustCompile(`(?m)^-- name: (\w+)`)
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		for _, match := range named.FindAllSubmatch(text, -1) {
			names = append(names, string(match[1]))
		}
	}
	return names
}

// fill gives all text one value, so that rows refer to each other, and each number more than
// 32 bits where it has room.
func fill(v reflect.Value) reflect.Value {
	switch v.Kind() {
	case reflect.String:
		v.SetString("x")
	case reflect.Int32:
		v.SetInt(10)
	case reflect.Int64:
		v.SetInt(1 << 40)
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Slice:
		v.Set(reflect.Append(v, fill(reflect.New(v.Type().Elem()).Elem())))
	case reflect.Uint8:
		v.SetUint('x')
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i))
		}
	}
	return v
}

// outcome runs a query in a transaction, and describes its result.
func outcome(t *testing.T, s *Store, name string, commit bool) string {
	t.Helper()
	var rows []string
	undo := errors.New("undo")
	err := s.WriteQuickly(t.Context(), func(q *Queries) error {
		method, args := reflect.ValueOf(q).MethodByName(name), []reflect.Value{reflect.ValueOf(t.Context())}
		for i := 1; i < method.Type().NumIn(); i++ {
			args = append(args, fill(reflect.New(method.Type().In(i)).Elem()))
		}
		results := method.Call(args)
		if err, failed := results[len(results)-1].Interface().(error); failed {
			return err
		}
		if result := results[0]; result.Kind() == reflect.Slice {
			for _, row := range result.Seq2() {
				rows = append(rows, fmt.Sprint(row))
			}
		} else {
			rows = []string{fmt.Sprint(result)}
		}
		if !commit {
			return undo
		}
		return nil
	})
	switch {
	case errors.Is(err, ErrNotFound):
		return "not found"
	case IsDuplicate(err):
		return "duplicate"
	case IsDangling(err):
		return "dangling"
	case err != nil && !errors.Is(err, undo):
		t.Errorf("%s (shared: %v): %v", name, s.Shared(), err)
	}
	slices.Sort(rows)
	return strings.Join(rows, "\n")
}

// testEveryQuery fills the tables in a few rounds, as each needs those that it refers to.
func testEveryQuery(t *testing.T, lite, shared *Store) {
	for _, s := range []*Store{lite, shared} {
		must(t, s.Write(t.Context(), statement(t.Context(), "INSERT INTO nodes (name) VALUES ('x')")))
	}
	names, adding := queryNames(t), regexp.MustCompile(`^(Insert|Save|Put|Add|Set|Advance|Next)`)
	if len(names) < 100 {
		t.Fatalf("the queries are only %q", names)
	}
	for round := range 4 {
		for _, name := range names {
			adds := adding.MatchString(name)
			if !adds && round < 3 {
				continue
			}
			if a, b := outcome(t, lite, name, adds), outcome(t, shared, name, adds); a != b {
				t.Errorf("%s gives\n%s\non SQLite, and on PostgreSQL\n%s", name, a, b)
			} else if name == "ListCheckpoints" && a == "" {
				t.Error("the tables are not filled")
			}
		}
	}
}

func testNamesSortByTheirBytes(t *testing.T, s *Store) {
	ctx, names := t.Context(), []string{"B", "a-c", "a1", "a_a", "ab"}
	for _, name := range names {
		must(t, s.Write(ctx, func(q *Queries) error { return q.InsertNetwork(ctx, InsertNetworkParams{Org: DefaultOrg, Name: name}) }))
	}
	rows, err := s.Read.ListNetworks(ctx, DefaultOrg)
	if err != nil || !slices.EqualFunc(rows, names, func(row Network, name string) bool { return row.Name == name }) {
		t.Errorf("the order is %+v, %v", rows, err)
	}
	if s.Shared() {
		const query = "SELECT table_name || '.' || column_name FROM information_schema.columns " +
			"WHERE table_schema = 'public' AND data_type IN ('text', 'character varying') AND collation_name IS DISTINCT FROM 'C'"
		if loose := column(t, s.readers, query); len(loose) > 0 {
			t.Errorf("%q follow the database's locale", loose)
		}
	}
}

func testAnyTextIsTaken(t *testing.T, s *Store) {
	const odd = "a\x00b\xff"
	ctx := t.Context()
	if _, err := s.Read.GetVolume(ctx, GetVolumeParams{Org: DefaultOrg, Name: odd}); !errors.Is(err, ErrNotFound) {
		t.Errorf("a lookup gave %v", err)
	}
	must(t, s.Write(ctx, func(q *Queries) error {
		must(t, q.InsertMachine(ctx, InsertMachineParams{ID: "odd", Org: DefaultOrg, Node: LocalNode, Name: "odd"}))
		_, err := q.InsertEvent(ctx, InsertEventParams{Machine: "odd", Message: odd})
		return err
	}))
	if events, err := s.Read.ListEvents(ctx, "odd"); err != nil || len(events) != 1 || storable(events[0].Message) != "a\ufffdb\ufffd" {
		t.Errorf("the events are %+v, %v", events, err)
	}
	err := s.Write(ctx, func(q *Queries) error {
		return q.InsertURLGrant(ctx, InsertURLGrantParams{Hash: "odd", Org: DefaultOrg, Machine: sql.NullString{String: odd, Valid: true}})
	})
	if !IsDangling(err) || IsDuplicate(err) {
		t.Errorf("a grant of no machine gave %v", err)
	}
}

func testADuplicateUndoesItsWrite(t *testing.T, s *Store) {
	ctx := t.Context()
	err := s.Write(ctx, func(q *Queries) error {
		return errors.Join(
			q.InsertOrganization(ctx, InsertOrganizationParams{Name: "undone"}),
			q.InsertMachine(ctx, InsertMachineParams{ID: "one", Org: "undone", Node: LocalNode, Name: "twin", UID: 1}),
			q.InsertMachine(ctx, InsertMachineParams{ID: "two", Org: "undone", Node: LocalNode, Name: "twin", UID: 2}))
	})
	if !IsDuplicate(err) || IsDangling(err) || hasOrg(t, s, "undone") {
		t.Errorf("the write gave %v", err)
	}
}

func testAViewStandsStill(t *testing.T, s *Store) {
	ctx := t.Context()
	must(t, s.View(ctx, func(q *Queries) error {
		before, err := q.ListOrganizations(ctx)
		must(t, err, s.Write(ctx, statement(ctx, "INSERT INTO organizations (name) VALUES ('meanwhile')")))
		after, err := q.ListOrganizations(ctx)
		if len(after) != len(before) {
			t.Errorf("%v became %v", before, after)
		}
		return err
	}))
}

func TestBothDatabases(t *testing.T) {
	t.Parallel()
	server, address := newPostgres(t)
	// In this locale a hyphen counts for nothing, and case for little.
	must(t, server.Exec("postgres", "CREATE DATABASE english TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-u-ka-shifted'"))
	address = address[:strings.LastIndex(address, "/")] + "/english"
	lite, shared := open(t, filepath.Join(t.TempDir(), "roost.db")), openPostgres(t, address, LocalNode)
	t.Run("every query", func(t *testing.T) { testEveryQuery(t, lite, shared) })
	for database, s := range map[string]*Store{"sqlite": lite, "postgres": shared} {
		for name, test := range map[string]func(*testing.T, *Store){
			"order": testNamesSortByTheirBytes, "text": testAnyTextIsTaken, "duplicate": testADuplicateUndoesItsWrite, "view": testAViewStandsStill,
		} {
			t.Run(database+"/"+name, func(t *testing.T) { test(t, s) })
		}
	}
}
