package store

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Clock is PostgreSQL's time in Unix milliseconds, by which leases are judged.
func (q *Queries) Clock(ctx context.Context) (now int64, err error) {
	err = q.db.QueryRowContext(ctx, "SELECT (EXTRACT(EPOCH FROM clock_timestamp()) * 1000)::bigint").Scan(&now)
	return now, err
}

// RenameLocalNode gives a node every record that came to PostgreSQL from a single host.
func (q *Queries) RenameLocalNode(ctx context.Context, node string) error {
	var tables string
	err := q.db.QueryRowContext(ctx, `SELECT string_agg(table_name, ' ') FROM information_schema.columns
		WHERE table_schema = current_schema() AND column_name = 'node' AND table_name <> 'last_writes'`).Scan(&tables)
	if err != nil {
		return err
	}
	for table := range strings.FieldsSeq(tables) {
		if _, err := q.db.ExecContext(ctx, "UPDATE "+pgx.Identifier{table}.Sanitize()+" SET node = $1 WHERE node = $2", node, LocalNode); err != nil {
			return err
		}
	}
	return nil
}

// PeekAuthority returns the authority of the cluster in a PostgreSQL database, or "" if it has
// none. Unlike OpenPostgres it migrates nothing, so it may look into a stranger's.
func PeekAuthority(ctx context.Context, address string) (authority string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	conn, err := pgx.Connect(ctx, address)
	if _, invalid := errors.AsType[*pgconn.ParseConfigError](err); invalid { // whose text may hold the password
		return "", errors.New("the database's address is not valid, or names a file that cannot be read; write it like postgres://USER:PASSWORD@HOST/DATABASE")
	} else if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, "SELECT authority FROM clusters").Scan(&authority)
	if postgresCode(err) == undefinedTable || errors.Is(err, pgx.ErrNoRows) {
		return "", nil
	}
	return authority, err
}
