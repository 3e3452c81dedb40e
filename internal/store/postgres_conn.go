package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/roostvm/roost/internal/fault"
)

var errDeadlock = fault.New(fault.Unavailable, "another node was changing the same records, so nothing was changed; try again")

// connector makes connections that take any text, as SQLite does, and whose loss is a fault.
type connector struct{ driver.Connector }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	made, err := c.Connector.Connect(ctx)
	switch {
	case err == nil:
		return conn{made.(*stdlib.Conn)}, nil
	case ctx.Err() == nil:
		err = errors.Join(ErrUnreachable, err)
	}
	return nil, err
}

type conn struct{ *stdlib.Conn }

// explain calls a lost connection bad, so that database/sql tries another, unless it was in a
// transaction. That is safe, since every change is made in one.
func (c conn) explain(ctx context.Context, err error) error {
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case c.Conn.Conn().IsClosed() || errors.Is(err, driver.ErrBadConn):
		return errors.Join(ErrUnreachable, driver.ErrBadConn, err)
	case postgresCode(err) == deadlockDetected:
		return errors.Join(errDeadlock, err)
	}
	return err
}

func (c conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx, err := c.Conn.BeginTx(ctx, options)
	return tx, c.explain(ctx, err)
}

func (c conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	result, err := c.Conn.ExecContext(ctx, query, args)
	return result, c.explain(ctx, err)
}

func (c conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	found, err := c.Conn.QueryContext(ctx, query, args)
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	return explainedRows{found, func(err error) error { return c.explain(ctx, err) }}, nil
}

type explainedRows struct {
	driver.Rows
	explain func(error) error
}

func (r explainedRows) Next(into []driver.Value) error { return r.explain(r.Rows.Next(into)) }

// CheckNamedValue replaces what PostgreSQL refuses in text. A name that has any then finds
// nothing, and a message that quotes a guest is stored.
func (conn) CheckNamedValue(arg *driver.NamedValue) error {
	switch value := arg.Value.(type) {
	case string:
		arg.Value = storable(value)
	case sql.NullString:
		arg.Value = sql.NullString{String: storable(value.String), Valid: value.Valid}
	}
	return nil
}

func storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\ufffd"), "\x00", "\ufffd")
}
