package store

import (
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// PostgreSQL's codes of errors.
const (
	foreignKeyViolation = "23503"
	uniqueViolation     = "23505"
	readOnly            = "25006"
	deadlockDetected    = "40P01"
	undefinedTable      = "42P01"
)

// IsDuplicate reports whether a write has failed because a unique value is taken. On
// PostgreSQL, no later statement of that transaction works.
func IsDuplicate(err error) bool {
	code := sqliteCode(err)
	return code == sqlite3.SQLITE_CONSTRAINT_UNIQUE || code == sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY || postgresCode(err) == uniqueViolation
}

// IsDangling reports whether a write has failed because a row would refer to one that is gone.
func IsDangling(err error) bool {
	return sqliteCode(err) == sqlite3.SQLITE_CONSTRAINT_FOREIGNKEY || postgresCode(err) == foreignKeyViolation
}

// IsDown reports whether err says that PostgreSQL is away, which waiting may mend. A wrong
// password or a newer schema does not.
func IsDown(err error) bool {
	if said, ok := errors.AsType[*pgconn.PgError](err); ok {
		// A standby that is yet to be promoted, and the classes of connections, of resources, and of shutdown and start-up.
		return said.Code == readOnly || strings.HasPrefix(said.Code, "08") || strings.HasPrefix(said.Code, "53") || strings.HasPrefix(said.Code, "57")
	}
	_, network := errors.AsType[net.Error](err)
	return network || pgconn.SafeToRetry(err) || errors.Is(err, ErrUnreachable) || errors.Is(err, driver.ErrBadConn) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func sqliteCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code()
	}
	return sqlite3.SQLITE_OK
}

func postgresCode(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}
