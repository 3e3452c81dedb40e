package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/roostvm/roost/internal/fault"
)

// ErrRewound is the error of every write of a node whose database has forgotten an earlier one.
var ErrRewound = fault.New(fault.Unavailable, "the database lacks changes that this node has made, as an older backup or a lagging replica would, "+
	"so its machines are frozen; bring back the newer database, or give up those changes, with the machines and checkpoints that they made, "+
	"by deleting cluster/writes in the node's data directory")

// witness is a file with the count of a node's durable writes, which the database has too. It
// is not synced, since a count that is too low accuses no database. A nil one counts none.
type witness struct {
	mu   sync.Mutex
	path string
}

// KeepWitness has the file at path count the node's Writes, which fail from then on if the
// database has fewer. By such records, the node's newest disks would be orphans.
func (s *Store) KeepWitness(path string) {
	if e, ok := s.engine.(*postgresEngine); ok {
		e.witness.Store(&witness{path: path})
	}
}

// CheckWitness returns ErrRewound if a Write would.
func (s *Store) CheckWitness(ctx context.Context, q *Queries) error {
	e, ok := s.engine.(*postgresEngine)
	if !ok {
		return nil
	}
	made, err := e.witness.Load().count() // first, since a write may commit meanwhile
	if err != nil {
		return err
	}
	var has int64
	err = q.db.QueryRowContext(ctx, "SELECT COALESCE(MAX(writes), 0) FROM last_writes WHERE node = $1", e.node).Scan(&has)
	if err == nil && has < made {
		return ErrRewound
	}
	return err
}

func (w *witness) count() (int64, error) {
	if w == nil {
		return 0, nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	text, err := os.ReadFile(w.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	count, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64) // a power cut may leave it empty
	return count, nil
}

// note writes in place, which a full disk allows. After a failure the count is only too low.
func (w *witness) note(count int64) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if file, err := os.OpenFile(w.path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = fmt.Fprintf(file, "%019d\n", count)
		file.Close()
	}
}
