package store

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/pressly/goose/v3"
)

// layout is what the migrations make, up to a version. It is found by running them, so it
// leaves out whatever else shares a PostgreSQL database.
type layout struct {
	version int64
	// tables are in the order of their names.
	tables []table
}

type table struct {
	name    string
	columns []string
	boolean []bool
	// key is the primary key, or else all the columns.
	key []string
}

var latestLayout = sync.OnceValues(func() (layout, error) { return layoutAt(context.Background(), 0) })

// layoutAt takes 0 for the latest version, and refuses one that this build does not know.
func layoutAt(ctx context.Context, version int64) (l layout, _ error) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return l, err
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection has a memory of its own
	if l.version, err = migrateTo(ctx, goose.DialectSQLite3, db, version); err != nil {
		return l, err
	}
	rows, err := db.QueryContext(ctx, `
		SELECT t.name,
			(SELECT group_concat(name, ' ' ORDER BY cid) FROM pragma_table_info(t.name)),
			(SELECT group_concat(UPPER(type) = 'BOOLEAN', ' ' ORDER BY cid) FROM pragma_table_info(t.name)),
			(SELECT COALESCE(group_concat(name, ' ' ORDER BY pk), '') FROM pragma_table_info(t.name) WHERE pk > 0)
		FROM sqlite_schema t WHERE t.type = 'table' AND t.name NOT GLOB 'sqlite_*' AND t.name <> $1 ORDER BY 1`, goose.DefaultTablename)
	if err != nil {
		return l, err
	}
	defer rows.Close()
	for rows.Next() {
		var t table
		var columns, booleans, key string
		if err := rows.Scan(&t.name, &columns, &booleans, &key); err != nil {
			return l, err
		}
		if t.columns, t.key = strings.Fields(columns), strings.Fields(key); key == "" {
			t.key = t.columns
		}
		for flag := range strings.FieldsSeq(booleans) {
			t.boolean = append(t.boolean, flag == "1")
		}
		l.tables = append(l.tables, t)
	}
	return l, rows.Err()
}

// migrateTo takes 0 for the latest version, and returns the one that the database then has.
func migrateTo(ctx context.Context, dialect goose.Dialect, db *sql.DB, version int64) (int64, error) {
	provider, err := newProvider(dialect, db)
	if err != nil {
		return 0, err
	}
	if err := checkVersion(provider, version); err != nil {
		return 0, err
	}
	if version == 0 {
		_, err = provider.Up(ctx)
	} else {
		_, err = provider.UpTo(ctx, version)
	}
	reached, versionErr := provider.GetDBVersion(ctx)
	return reached, errors.Join(err, versionErr)
}

// identifiers quotes names for either database, with commas between.
func identifiers(names ...string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = pgx.Identifier{name}.Sanitize()
	}
	return strings.Join(quoted, ", ")
}
