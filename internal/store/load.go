package store

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/pressly/goose/v3"
)

// loader is a dump whose first line has been read.
type loader struct {
	layout
	lines *bufio.Reader
}

func newLoader(ctx context.Context, dump io.Reader) (*loader, error) {
	l := &loader{lines: bufio.NewReader(dump)}
	first, err := l.line()
	if err != nil {
		return nil, err
	}
	var format, version int64
	if _, err := fmt.Sscanf(first, dumpHeader, &format, &version); format > dumpFormat {
		return nil, fmt.Errorf("the dump has format %d and this roost knows up to %d; use the newer roost that wrote it", format, dumpFormat)
	} else if err != nil || version < 1 {
		return nil, errors.New("this is not a dump of roost's database")
	}
	l.layout, err = layoutAt(ctx, version)
	return l, err
}

func (l *loader) line() (string, error) {
	line, err := l.lines.ReadString('\n')
	if errors.Is(err, io.EOF) {
		err = errors.New("the dump ends too soon")
	}
	return line, err
}

// LoadSQLite makes a database of a dump, at a path that has no file or an empty one. It has
// the dump's version of the schema until Open migrates it.
func LoadSQLite(ctx context.Context, path string, dump io.Reader) (err error) {
	l, err := newLoader(ctx, dump)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	} else if info.Size() > 0 {
		return fmt.Errorf("%s holds a database already", path)
	}
	db, err := openSQLite(path, url.Values{}) // which enforces no foreign keys, so rows may come in any order
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if _, err := migrateTo(ctx, goose.DialectSQLite3, db, l.version); err != nil {
		return err
	}
	return inTransaction(ctx, db, func(tx *sql.Tx) error {
		if err := l.replace(ctx, tx, 1); err != nil {
			return err
		}
		var child, parent string
		err := tx.QueryRowContext(ctx, `SELECT "table", parent FROM pragma_foreign_key_check`).Scan(&child, &parent)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		} else if err == nil {
			err = fmt.Errorf("a row of %s in the dump refers to one that %s lacks", child, parent)
		}
		return err
	})
}

// replace puts the dump's rows in place of all that the tables have.
func (l *loader) replace(ctx context.Context, tx *sql.Tx, rowsAtOnce int) error {
	for _, t := range l.tables {
		if _, err := tx.ExecContext(ctx, "DELETE FROM "+identifiers(t.name)); err != nil {
			return err
		}
	}
	for {
		line, err := l.line()
		if err != nil || line == dumpEnd {
			return err
		}
		names := strings.Fields(strings.TrimPrefix(line, dumpTable))
		if !strings.HasPrefix(line, dumpTable) || len(names) < 2 {
			return errors.New("the dump has a line that is neither a table nor a row")
		}
		if err := l.fill(ctx, tx, names[0], names[1:], rowsAtOnce); err != nil {
			return fmt.Errorf("load %s: %w", names[0], err)
		}
	}
}

// fill inserts the rows that come next.
func (l *loader) fill(ctx context.Context, tx *sql.Tx, name string, columns []string, rowsAtOnce int) error {
	whole, err := tx.PrepareContext(ctx, insertion(name, columns, rowsAtOnce))
	if err != nil {
		return err
	}
	defer whole.Close()
	var values []any
	for {
		if next, err := l.lines.Peek(1); err != nil && !errors.Is(err, io.EOF) {
			return err
		} else if string(next) != "\t" {
			break
		}
		line, err := l.line()
		if err != nil {
			return err
		}
		fields := strings.Split(line[1:len(line)-1], "\t")
		if len(fields) != len(columns) {
			return fmt.Errorf("a row has %d values for %d columns", len(fields), len(columns))
		}
		for i, field := range fields {
			value, err := parseValue(field)
			if err != nil { // whose text may quote a secret
				return fmt.Errorf("a row's %s cannot be read", columns[i])
			}
			values = append(values, value)
		}
		if len(values) == rowsAtOnce*len(columns) {
			if _, err := whole.ExecContext(ctx, values...); err != nil {
				return err
			}
			values = values[:0]
		}
	}
	if len(values) > 0 {
		_, err = tx.ExecContext(ctx, insertion(name, columns, len(values)/len(columns)), values...)
	}
	return err
}

func insertion(name string, columns []string, rows int) string {
	tuples, places := make([]string, rows), make([]string, len(columns))
	for row := range tuples {
		for i := range places {
			places[i] = "$" + strconv.Itoa(row*len(columns)+i+1)
		}
		tuples[row] = "(" + strings.Join(places, ", ") + ")"
	}
	return fmt.Sprintf("INSERT INTO %s (%s) VALUES %s", identifiers(name), identifiers(columns...), strings.Join(tuples, ", "))
}
