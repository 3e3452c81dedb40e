package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/roostvm/roost/internal/atomicfile"
)

// Recovering is the database while a recovery is incomplete.
func (d Dir) Recovering() string { return d.Database() + ".recovering" }

// MovedDatabase is the SQLite file of a host whose records have gone to PostgreSQL.
func (d Dir) MovedDatabase() string { return d.Database() + ".moved" }

// journals are the files that SQLite keeps beside a database.
func journals(database string) []string {
	return []string{database + "-wal", database + "-shm", database + "-journal"}
}

// IsRecovering reports whether a recovery has begun and not ended.
func (d Dir) IsRecovering() bool {
	_, err := os.Stat(d.Recovering())
	return err == nil
}

// CheckWhole refuses a directory whose recovery is incomplete.
func (d Dir) CheckWhole() error {
	if d.IsRecovering() {
		return fmt.Errorf("the recovery of %s is incomplete; repeat \"roost recover\", which keeps what it has fetched, or give it up with: roost uninstall", d)
	}
	return nil
}

// BeginRecovery leaves Recovering an empty file.
func (d Dir) BeginRecovery() error {
	if err := removeAll(journals(d.Recovering())); err != nil {
		return err
	}
	return atomicfile.Write(d.Recovering(), nil, 0o600)
}

// EndRecovery makes Recovering, which must be closed, the database.
func (d Dir) EndRecovery() error {
	// SQLite would apply those of a database that was deleted.
	if err := removeAll(journals(d.Database())); err != nil {
		return err
	}
	return d.renameDatabase(d.Recovering(), d.Database())
}

// SetDatabaseAside makes the database, which must be closed, MovedDatabase. One that is gone is fine.
func (d Dir) SetDatabaseAside() error {
	if err := d.renameDatabase(d.Database(), d.MovedDatabase()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (d Dir) renameDatabase(from, to string) error {
	if log, err := os.Stat(journals(from)[0]); err == nil && log.Size() > 0 {
		return fmt.Errorf("another program has %s open; end it, and repeat this", from)
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return atomicfile.Sync(string(d))
}

func removeAll(paths []string) (err error) {
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}
