package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"net/url"
	"os"

	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

// Check refuses the database at path if a newer build wrote it. Unlike Open it
// changes no file, and it may run beside a server. Any other trouble with the
// database is left for Open to report.
func Check(ctx context.Context, path string) error {
	if _, err := os.Stat(path); err != nil {
		return nil
	}
	// A reader that is merely read-only would still make journal files. This one
	// ignores the journal, so Open leaves nothing in it.
	db, err := openSQLite(path, url.Values{"mode": {"ro"}, "immutable": {"1"}})
	if err != nil {
		return err
	}
	defer db.Close()
	provider, err := newProvider(goose.DialectSQLite3, db)
	if err != nil {
		return err
	}
	var current int64
	_ = db.QueryRowContext(ctx, "SELECT MAX(version_id) FROM "+goose.DefaultTablename).Scan(&current)
	if err := checkVersion(provider, current); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func newProvider(dialect goose.Dialect, db *sql.DB, options ...goose.ProviderOption) (*goose.Provider, error) {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return nil, err
	}
	if dialect == goose.DialectPostgres {
		files = bytewise{files}
	}
	return goose.NewProvider(dialect, db, files, options...)
}

func checkVersion(provider *goose.Provider, current int64) error {
	sources := provider.ListSources()
	if known := sources[len(sources)-1].Version; current > known {
		return fmt.Errorf("its schema has version %d and this roost knows up to %d; use the newer roost that wrote it", current, known)
	}
	return nil
}

func migrate(ctx context.Context, dialect goose.Dialect, db *sql.DB, options ...goose.ProviderOption) error {
	provider, err := newProvider(dialect, db, options...)
	if err != nil {
		return err
	}
	current, err := provider.GetDBVersion(ctx)
	if err != nil {
		return err
	}
	if err := checkVersion(provider, current); err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}
