package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/pressly/goose/v3"

	"github.com/roostvm/roost/internal/fault"
)

// A dump is lines of text, and equal records give an equal dump on both databases:
//
//	roost dump 1, schema 22
//	table members org user_id role created_at
//		"default"	"u1"	"admin"	1798182287873
//	end
//
// Each value follows a tab. It is null, true, false, a number, a Go string, or x and bytes in hex.
const (
	dumpFormat = 1
	dumpHeader = "roost dump %d, schema %d\n"
	dumpTable  = "table "
	dumpEnd    = "end\n"
)

// Dump writes out the records, in the order of their keys and one whole line at a time. q must
// see one instant, as in Store.View, which a slow writer would hold open. into returns the writer
// for a table, or nil to leave it out, and for "" that of the first and the last line.
func (q *Queries) Dump(ctx context.Context, into func(table string) io.Writer) error {
	return q.dump(ctx, into, func(text string) string { return text })
}

// Digest is a hash of all the records, which a copy in either database has too.
func (s *Store) Digest(ctx context.Context) (string, error) {
	sum := sha256.New()
	err := s.View(ctx, func(q *Queries) error { return q.dump(ctx, func(string) io.Writer { return sum }, storable) })
	return hex.EncodeToString(sum.Sum(nil)), err
}

func (q *Queries) dump(ctx context.Context, into func(string) io.Writer, clean func(string) string) error {
	l, err := latestLayout()
	if err != nil {
		return err
	}
	var version int64
	if err := q.db.QueryRowContext(ctx, "SELECT MAX(version_id) FROM "+goose.DefaultTablename).Scan(&version); err != nil {
		return err
	} else if version != l.version {
		return fault.New(fault.Conflict, "the database's schema has version %d and this roost knows up to %d, so it cannot read all of it; upgrade this node", version, l.version)
	}
	if _, err := fmt.Fprintf(into(""), dumpHeader, dumpFormat, l.version); err != nil {
		return err
	}
	for _, t := range l.tables {
		if w := into(t.name); w != nil {
			if err := q.dumpTable(ctx, t, w, clean); err != nil {
				return fmt.Errorf("dump %s: %w", t.name, err)
			}
		}
	}
	_, err = io.WriteString(into(""), dumpEnd)
	return err
}

func (q *Queries) dumpTable(ctx context.Context, t table, w io.Writer, clean func(string) string) error {
	if _, err := fmt.Fprintf(w, "%s%s %s\n", dumpTable, t.name, strings.Join(t.columns, " ")); err != nil {
		return err
	}
	rows, err := q.db.QueryContext(ctx, fmt.Sprintf("SELECT %s FROM %s ORDER BY %s", identifiers(t.columns...), identifiers(t.name), identifiers(t.key...)))
	if err != nil {
		return err
	}
	defer rows.Close()
	values, targets := make([]any, len(t.columns)), make([]any, len(t.columns))
	for i := range values {
		targets[i] = &values[i]
	}
	for line := []byte(nil); rows.Next(); line = line[:0] {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for i, value := range values {
			if line, err = appendValue(append(line, '\t'), value, t.boolean[i], clean); err != nil {
				return err
			}
		}
		line = append(line, '\n')
		if _, err := w.Write(line); err != nil {
			return err
		}
	}
	return rows.Err()
}

func appendValue(line []byte, value any, boolean bool, clean func(string) string) ([]byte, error) {
	switch v := value.(type) {
	case nil:
		return append(line, "null"...), nil
	case bool:
		return strconv.AppendBool(line, v), nil
	case int64:
		if boolean { // in SQLite
			return strconv.AppendBool(line, v != 0), nil
		}
		return strconv.AppendInt(line, v, 10), nil
	case float64:
		return strconv.AppendFloat(line, v, 'e', -1, 64), nil
	case string:
		return strconv.AppendQuote(line, clean(v)), nil
	case []byte:
		return hex.AppendEncode(append(line, 'x'), v), nil
	}
	return nil, fmt.Errorf("a dump cannot hold a %T", value)
}

func parseValue(text string) (any, error) {
	switch {
	case text == "null":
		return nil, nil
	case text == "true" || text == "false":
		return text == "true", nil
	case strings.HasPrefix(text, `"`):
		return strconv.Unquote(text)
	case strings.HasPrefix(text, "x"):
		return hex.DecodeString(text[1:])
	case strings.Contains(text, "e"):
		return strconv.ParseFloat(text, 64)
	}
	return strconv.ParseInt(text, 10, 64)
}
