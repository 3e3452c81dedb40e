package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"github.com/roostvm/roost/internal/fault"
)

const (
	// silence is how long either end waits for the other before it gives up a connection. So a
	// node that is stopped or cut off holds its locks for no longer.
	silence = 15 * time.Second
	// The writers are the node's one, and those that do not queue behind it.
	postgresReaders, postgresWriters = 6, 4
	// Each Lock has a connection, with no bound, since the holder of one may need another.
	idleLockers = 2
)

// ErrUnreachable is the error of a read or a write that has no connection, or has lost it.
var ErrUnreachable = fault.New(fault.Unavailable, "the server cannot reach its database; try again shortly")

type postgresEngine struct {
	readers, writers *sql.DB
	lockers          *sql.DB
	node             string
	fence            atomic.Pointer[int64]
	witness          atomic.Pointer[witness]
	closed           chan struct{}
}

// OpenPostgres opens a cluster's database for one of its nodes, and migrates it as needed.
// Only one Store at a time may Write as that node.
func OpenPostgres(ctx context.Context, address, node string) (*Store, error) {
	config, err := connectionConfig(address)
	if err != nil {
		return nil, err
	}
	// As statements, since poolers refuse unknown parameters at the start.
	session := stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "SET default_transaction_isolation = 'read committed'; "+
			"SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'; "+
			"SET idle_in_transaction_session_timeout = "+strconv.FormatInt(silence.Milliseconds(), 10))
		return err
	})
	pool := func(most, idle int) *sql.DB {
		db := sql.OpenDB(connector{stdlib.GetConnector(*config, session)})
		db.SetMaxOpenConns(most)
		db.SetMaxIdleConns(idle)
		return db
	}
	e := &postgresEngine{
		readers: pool(postgresReaders, postgresReaders), writers: pool(postgresWriters, postgresWriters), lockers: pool(0, idleLockers),
		node: node, closed: make(chan struct{}),
	}
	oneAtATime, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 600))
	if err == nil {
		err = migrate(ctx, goose.DialectPostgres, e.writers, goose.WithSessionLocker(oneAtATime))
	}
	if cause, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		err = cause // which trying again may not mend
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the database %q at %s: %w", config.Database, config.Host, err), e.close())
	}
	return &Store{Read: New(e.readers), node: node, engine: e, readers: e.readers}, nil
}

// Shared reports whether other nodes may use the database too.
func (s *Store) Shared() bool {
	_, ok := s.engine.(*postgresEngine)
	return ok
}

// transact always waits for the disk. The database can crash while this server lives on,
// and must not then forget what the server was told.
func (e *postgresEngine) transact(ctx context.Context, how writeMode, f func(*sql.Tx) error) error {
	tx, err := e.writers.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	mark := rand.Text()
	var writes int64
	if how != unfenced {
		if writes, err = e.enter(ctx, tx, how, mark); err != nil {
			return err
		}
	}
	if err := f(tx); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil && (how == unfenced || !e.committed(mark)) {
		return errors.Join(ErrUnreachable, err)
	}
	if how == durably {
		e.witness.Load().note(writes)
	}
	return nil
}

// enter leaves the write's mark, and holds the node's fence in place until the commit. It
// returns the count of the node's durable writes, with this one.
func (e *postgresEngine) enter(ctx context.Context, tx *sql.Tx, how writeMode, mark string) (writes int64, _ error) {
	made, err := e.witness.Load().count()
	if err != nil {
		return 0, err
	}
	var more int64
	if how == durably {
		more = 1
	}
	err = tx.QueryRowContext(ctx, `
		INSERT INTO last_writes (node, mark, writes) SELECT $1, $2, $4::bigint
		WHERE $3::bigint IS NULL OR EXISTS (SELECT FROM nodes WHERE name = $1 AND fence = $3 FOR KEY SHARE)
		ON CONFLICT (node) DO UPDATE SET mark = excluded.mark, writes = last_writes.writes + excluded.writes
		RETURNING writes`, e.node, mark, e.fence.Load(), more).Scan(&writes)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return 0, ErrFenced
	case err == nil && writes < made+more:
		return 0, ErrRewound
	}
	return writes, err
}

// committed finds out what became of a write whose commit got no answer, however long that
// takes. Callers delete files after an error, which a record must not then name.
func (e *postgresEngine) committed(mark string) bool {
	for {
		var latest string
		// Unlike a SELECT, this waits for the write to end, even if that is the node's first.
		err := e.readers.QueryRow(`INSERT INTO last_writes (node, mark) VALUES ($1, '')
			ON CONFLICT (node) DO UPDATE SET node = excluded.node RETURNING mark`, e.node).Scan(&latest)
		if err == nil {
			return latest == mark
		}
		select {
		case <-e.closed:
			return false
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (e *postgresEngine) sync() error { return nil }

func (e *postgresEngine) close() error {
	select {
	case <-e.closed:
	default:
		close(e.closed)
	}
	return errors.Join(e.readers.Close(), e.writers.Close(), e.lockers.Close())
}
