package store

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pressly/goose/v3"
)

// column returns the first column of a query's rows.
func column(t *testing.T, db *sql.DB, query string) (values []string) {
	t.Helper()
	rows, err := db.QueryContext(t.Context(), query)
	must(t, err)
	defer rows.Close()
	for rows.Next() {
		var value string
		must(t, rows.Scan(&value))
		values = append(values, value)
	}
	must(t, rows.Err())
	return values
}

func TestSchema7OpensWhole(t *testing.T) {
	dump, err := os.ReadFile("testdata/schema7.sql")
	must(t, err)
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "roost.db")
	old, err := connect(path, 1, "synchronous(OFF)")
	must(t, err)
	_, err = old.ExecContext(ctx, string(dump))
	must(t, err)

	// Each query prints every value that one table has in this schema.
	before := map[string][]string{}
	for _, table := range column(t, old, "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('goose_db_version', 'sqlite_sequence')") {
		values := column(t, old, fmt.Sprintf(`SELECT group_concat('quote(' || name || ')', ' || '' '' || ') FROM pragma_table_info('%s')`, table))[0]
		query := fmt.Sprintf("SELECT %s FROM %s ORDER BY 1", values, table)
		if before[query] = column(t, old, query); len(before[query]) == 0 {
			t.Errorf("the fixture has nothing in %s", table)
		}
	}
	if must(t, old.Close(), Check(ctx, path)); len(before) != 11 {
		t.Fatalf("the fixture has %d tables", len(before))
	}

	s := open(t, path)
	for query, want := range before {
		if got := column(t, s.readers, query); !slices.Equal(got, want) {
			t.Errorf("%s:\ngot  %q\nwant %q", query, got, want)
		}
	}
	if broken := column(t, s.readers, `SELECT "table" FROM pragma_foreign_key_check`); len(broken) > 0 {
		t.Errorf("rows of %q refer to nothing", broken)
	}

	machines, err := s.Read.ListMachines(ctx, ListMachinesParams{Org: DefaultOrg, Pattern: "%", MaxRows: 10})
	if must(t, err); len(machines) != 3 {
		t.Fatalf("the machines are %+v", machines)
	}
	m := machines[2]
	if m.Name != "web" || m.State != "hibernated" || m.SelfForks != 2 || m.Egress != "" || m.Networks != "" {
		t.Errorf("web is %+v", m)
	}
	if img, err := s.Read.GetImage(ctx, GetImageParams{Org: DefaultOrg, Name: "starter"}); err != nil || img.Base != "base" || img.Snapshot == "" {
		t.Errorf("the template is %+v, %v", img, err)
	}
	if v, err := s.Read.GetVolume(ctx, GetVolumeParams{Org: DefaultOrg, Name: "data"}); err != nil || v.SizeBytes != 1<<30 {
		t.Errorf("the volume is %+v, %v", v, err)
	}

	// A table that a migration has made anew must still follow its machine.
	must(t, s.WriteQuickly(ctx, func(q *Queries) error { return q.DeleteMachine(ctx, m.ID) }))
	for _, table := range []string{"checkpoints", "tasks", "url_grants", "published_ports"} {
		if left := column(t, s.readers, fmt.Sprintf("SELECT machine FROM %s WHERE machine = '%s'", table, m.ID)); len(left) > 0 {
			t.Errorf("a deleted machine has %d rows in %s", len(left), table)
		}
	}
}

func TestUsageSubjectsOutlastTheirNewKey(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "roost.db")
	old, err := connect(path, 1, "synchronous(OFF)")
	must(t, err)
	provider, err := newProvider(goose.DialectSQLite3, old)
	must(t, err)
	_, err = provider.UpTo(ctx, 22)
	must(t, err)
	_, err = old.ExecContext(ctx, `INSERT INTO usage_subjects VALUES ('default', 'id', 'local', 'machine', 'web', '["a"]', 1, 0, 3, 4)`)
	must(t, err, old.Close())
	want := UsageSubject{Org: DefaultOrg, ID: "id", Node: LocalNode, Kind: "machine", Name: "web", Labels: `["a"]`, CreatedAt: 1, StoredBytes: 3, StoredAt: 4}
	if got, err := open(t, path).Read.PresentUsageSubjects(ctx, LocalNode); err != nil || !slices.Equal(got, []UsageSubject{want}) {
		t.Errorf("the subjects are %+v, %v", got, err)
	}
}
