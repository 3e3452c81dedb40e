package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/roostvm/roost/internal/fault"
)

// loadedAtOnce saves round trips, and keeps the widest table within a statement's parameters.
const loadedAtOnce = 200

// ErrOccupied is the error of loading a dump over another server's records.
var ErrOccupied = fault.New(fault.Conflict, "this database holds another server's records; use an empty one")

// Target is a PostgreSQL database that is to get a dump.
type Target struct {
	db *sql.DB
	// replaceable reports whether the records that are there may go.
	replaceable func(*Queries) bool
}

// OpenTarget changes nothing. It fails with ErrOccupied if the database has records, unless
// replaceable says that they may go. Call Close.
func OpenTarget(ctx context.Context, address string, replaceable func(*Queries) bool) (*Target, error) {
	config, err := connectionConfig(address)
	if err != nil {
		return nil, err
	}
	// The first connection shows why there is none, as connector would not.
	conn, err := pgx.ConnectConfig(ctx, config)
	if err == nil {
		t := &Target{db: sql.OpenDB(connector{stdlib.GetConnector(*config)}), replaceable: replaceable}
		if err = errors.Join(conn.Close(ctx), t.checkVacant(ctx, New(t.db))); err == nil {
			return t, nil
		}
		err = errors.Join(err, t.Close())
	}
	return nil, fmt.Errorf("open the database %q at %s: %w", config.Database, config.Host, err)
}

// Close closes the database.
func (t *Target) Close() error { return t.db.Close() }

func (t *Target) checkVacant(ctx context.Context, q *Queries) error {
	for _, name := range []string{"tokens", "clusters"} { // a server has one of these before all else
		var exists, used bool
		err := q.db.QueryRowContext(ctx, "SELECT to_regclass($1) IS NOT NULL", name).Scan(&exists)
		if exists {
			err = q.db.QueryRowContext(ctx, "SELECT EXISTS (SELECT FROM "+name+")").Scan(&used)
		}
		if err != nil {
			return err
		} else if used && !t.replaceable(q) {
			return ErrOccupied
		}
	}
	return nil
}

// Load commits all of a dump or none. The database has the dump's version of the schema until
// OpenPostgres migrates it.
func (t *Target) Load(ctx context.Context, dump io.Reader) error {
	l, err := newLoader(ctx, dump)
	if err != nil {
		return err
	}
	if version, err := migrateTo(ctx, goose.DialectPostgres, t.db, l.version); err != nil {
		return err
	} else if version != l.version {
		return fmt.Errorf("the database has the tables of a newer roost, of version %d; use an empty one", version)
	}
	var names []string
	for _, each := range l.tables {
		names = append(names, each.name)
	}
	return inTransaction(ctx, t.db, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, "LOCK TABLE "+identifiers(names...)); err != nil {
			return err
		}
		if err := t.checkVacant(ctx, New(tx)); err != nil {
			return err
		}
		// Without the foreign keys, rows may come in any order. Adding one checks it.
		var drop, add string
		err := tx.QueryRowContext(ctx, `
			SELECT string_agg(format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname), ';'),
				string_agg(format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid)), ';')
			FROM pg_constraint WHERE contype = 'f' AND conrelid = ANY ($1::text[]::regclass[])`, names).Scan(&drop, &add)
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, drop); err != nil {
			return err
		}
		if err := l.replace(ctx, tx, loadedAtOnce); err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, add+"; ANALYZE "+identifiers(names...))
		return err
	})
}
