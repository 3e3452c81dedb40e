// Package store keeps the server's records in a SQL database.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/roostvm/roost/internal/fault"
)

// The organization and the node that every database starts with.
const (
	DefaultOrg = "default"
	LocalNode  = "local"
)

// ErrNotFound is the error of a query for one row that finds none.
var ErrNotFound = sql.ErrNoRows

// errFull is for users, since the server's log is likely to be on the same disk.
var errFull = fault.New(fault.NoSpace, "the server cannot record this, because the disk of its data directory is full; free space on the host")

// Store is an open database.
type Store struct {
	// Read is for queries that change nothing.
	Read *Queries

	path    string // without links, as SQLite names its other files after it
	readers *sql.DB
	writing sync.Mutex // SQLite has one writer, and would make the others poll
	durable *sql.DB
	quick   *sql.DB
}

// Open opens the SQLite database at path, and makes or migrates it as needed.
func Open(ctx context.Context, path string) (_ *Store, err error) {
	// SQLite would create the file readable by all. Its journals take this mode.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	file.Close()

	s := &Store{}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("open %s: %w", path, err), s.Close())
		}
	}()
	if s.path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	if s.durable, err = connect(path, 1, "synchronous(FULL)"); err != nil {
		return nil, err
	}
	if err := migrate(ctx, s.durable); err != nil {
		return nil, err
	}
	if s.quick, err = connect(path, 1, "synchronous(NORMAL)"); err != nil {
		return nil, err
	}
	if s.readers, err = connect(path, 4, "query_only(1)"); err != nil {
		return nil, err
	}
	s.Read = New(s.readers)
	return s, nil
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

// Write runs f in a transaction that survives a power cut once Write returns.
func (s *Store) Write(ctx context.Context, f func(*Queries) error) error {
	return s.transact(ctx, s.durable, f)
}

// WriteQuickly is Write without the wait for the disk. The transaction survives
// the server's death, but a power cut may undo it.
func (s *Store) WriteQuickly(ctx context.Context, f func(*Queries) error) error {
	return s.transact(ctx, s.quick, f)
}

func (s *Store) transact(ctx context.Context, db *sql.DB, f func(*Queries) error) (err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	defer func() {
		if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code() == sqlite3.SQLITE_FULL {
			err = errFull
		}
	}()
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	// Deferred, so that a panic in f does not keep the only writing connection.
	defer func() { _ = tx.Rollback() }()
	if err := f(New(tx)); err != nil {
		return err
	}
	return tx.Commit()
}

// Close closes the database.
func (s *Store) Close() error {
	var err error
	for _, db := range []*sql.DB{s.readers, s.quick, s.durable} {
		if db != nil {
			err = errors.Join(err, db.Close())
		}
	}
	return err
}

// SaveMachine writes the columns of m that can change.
func (q *Queries) SaveMachine(ctx context.Context, m Machine) error {
	return q.UpdateMachine(ctx, UpdateMachineParams{
		ID: m.ID, Labels: m.Labels, State: m.State, Intent: m.Intent, Disk: m.Disk, Snapshot: m.Snapshot,
		Run: m.Run, Agent: m.Agent, Runtime: m.Runtime, BootID: m.BootID, Source: m.Source,
		Checkpoints: m.Checkpoints, AutoCheckpoints: m.AutoCheckpoints,
		UpdatedAt: m.UpdatedAt, LastRunningAt: m.LastRunningAt, LastPausedAt: m.LastPausedAt,
		URLAuth: m.URLAuth, URLPrivateAccess: m.URLPrivateAccess, SelfForks: m.SelfForks, SelfCheckpoints: m.SelfCheckpoints,
		Privileges: m.Privileges, Resources: m.Resources, CPUs: m.CPUs, MemoryBytes: m.MemoryBytes, DiskBytes: m.DiskBytes,
		NextCPUs: m.NextCPUs, NextMemoryBytes: m.NextMemoryBytes, NextDiskBytes: m.NextDiskBytes,
		WakeAt: m.WakeAt, SavedStamp: m.SavedStamp, Volumes: m.Volumes, NextVolumes: m.NextVolumes,
		Egress: m.Egress, Networks: m.Networks, Head: m.Head, Branch: m.Branch,
		Sandbox: m.Sandbox, Deadline: m.Deadline, Held: m.Held, ImageConfig: m.ImageConfig,
	})
}
