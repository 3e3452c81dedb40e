package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/pressly/goose/v3"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/roostvm/roost/internal/fault"
)

// errFull is for users, since the server's log is likely to be on the same disk.
var errFull = fault.New(fault.NoSpace, "the server cannot record this, because the disk of its data directory is full; free space on the host")

type sqliteEngine struct {
	path                    string // without links, as SQLite names its other files after it
	readers, durable, quick *sql.DB
}

// Open opens the SQLite database at path, and makes or migrates it as needed.
func Open(ctx context.Context, path string) (_ *Store, err error) {
	// SQLite would create the file readable by all. Its journals take this mode.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	file.Close()

	e := &sqliteEngine{}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("open %s: %w", path, err), e.close())
		}
	}()
	if e.path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	if e.durable, err = connect(path, 1, "synchronous(FULL)"); err != nil {
		return nil, err
	}
	if err := migrate(ctx, goose.DialectSQLite3, e.durable); err != nil {
		return nil, err
	}
	if _, err := e.durable.ExecContext(ctx, "PRAGMA wal_checkpoint(FULL)"); err != nil { // for Check
		return nil, err
	}
	if e.quick, err = connect(path, 1, "synchronous(NORMAL)"); err != nil {
		return nil, err
	}
	if e.readers, err = connect(path, 4, "query_only(1)"); err != nil {
		return nil, err
	}
	return &Store{Read: New(e.readers), node: LocalNode, engine: e, readers: e.readers}, nil
}

func connect(path string, conns int, pragma string) (*sql.DB, error) {
	query := url.Values{"_pragma": {"busy_timeout(10000)", "journal_mode(WAL)", "foreign_keys(1)", pragma}}
	db, err := openSQLite(path, query)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(conns)
	db.SetMaxIdleConns(conns)
	return db, nil
}

func openSQLite(path string, query url.Values) (*sql.DB, error) {
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}).String())
}

func (e *sqliteEngine) transact(ctx context.Context, how writeMode, f func(*sql.Tx) error) (err error) {
	defer func() {
		if sqliteCode(err) == sqlite3.SQLITE_FULL {
			err = errFull
		}
	}()
	db := e.durable
	if how == quickly {
		db = e.quick
	}
	return inTransaction(ctx, db, f)
}

func (e *sqliteEngine) sync() error {
	// The transactions are in the log, or SQLite has synced them as it moved them out. It
	// keeps no lock on this file, which closing a descriptor would drop.
	log, err := os.Open(e.path + "-wal")
	if err != nil {
		return err
	}
	defer log.Close()
	return log.Sync()
}

func (e *sqliteEngine) close() (err error) {
	for _, db := range []*sql.DB{e.readers, e.quick, e.durable} {
		if db != nil {
			err = errors.Join(err, db.Close())
		}
	}
	return err
}
