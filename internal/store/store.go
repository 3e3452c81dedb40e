// Package store keeps the server's records in a SQL database: SQLite for one host, and
// PostgreSQL for a cluster. Both take the same queries and migrations.
package store

import (
	"context"
	"database/sql"
	"sync"
	"time"
)

// The organization and the node that every database starts with.
const (
	DefaultOrg = "default"
	LocalNode  = "local"
)

// ErrNotFound is the error of a query for one row that finds none.
var ErrNotFound = sql.ErrNoRows

// TimeOf reads a column of Unix milliseconds, in which 0 stands for no time.
func TimeOf(milliseconds int64) time.Time {
	if milliseconds == 0 {
		return time.Time{}
	}
	return time.UnixMilli(milliseconds).UTC()
}

// Store is an open database, as one node uses it.
type Store struct {
	// Read is for queries that change nothing.
	Read *Queries

	node    string
	engine  engine
	readers *sql.DB
	// writing gives a node one writer. SQLite would make the others poll.
	writing   sync.Mutex
	following following
}

// engine is what differs between the databases.
type engine interface {
	transact(ctx context.Context, how writeMode, f func(*sql.Tx) error) error
	sync() error
	close() error
}

type writeMode int

const (
	durably writeMode = iota
	quickly
	unfenced
)

// Node names the node that has opened the database.
func (s *Store) Node() string { return s.node }

// View runs f on the records as they are at one instant. It holds up no writer.
func (s *Store) View(ctx context.Context, f func(*Queries) error) error {
	tx, err := s.readers.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // there is nothing to undo
	return f(New(tx))
}

// Write runs f in a transaction that survives a power cut once Write returns. After an
// error, the transaction has not happened. Other nodes write at the same time, and each
// statement sees what they have committed.
func (s *Store) Write(ctx context.Context, f func(*Queries) error) error {
	return s.write(ctx, durably, f)
}

// WriteQuickly is Write without the wait for the disk, on SQLite. The transaction survives
// the server's death, but a power cut may undo it.
func (s *Store) WriteQuickly(ctx context.Context, f func(*Queries) error) error {
	return s.write(ctx, quickly, f)
}

func (s *Store) write(ctx context.Context, how writeMode, f func(*Queries) error) error {
	if how != unfenced || !s.Shared() {
		s.writing.Lock()
		defer s.writing.Unlock()
	}
	return s.engine.transact(ctx, how, func(tx *sql.Tx) error { return f(New(tx)) })
}

func inTransaction(ctx context.Context, db *sql.DB, f func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	// Deferred, so that a panic in f does not keep SQLite's only writing connection.
	defer func() { _ = tx.Rollback() }()
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// Sync makes the transactions of WriteQuickly so far survive a power cut. Unlike
// Write, it holds up no other writer while it waits for the disk.
func (s *Store) Sync() error { return s.engine.sync() }

// Close closes the database.
func (s *Store) Close() error { return s.engine.close() }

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
