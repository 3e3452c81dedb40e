package backup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

// stateTable is about the points, and is in none.
const stateTable = "recovery_state"

// These start the names of tables. A change of any other calls for a point at once.
var (
	// logTables change with each request, and can wait.
	logTables = []string{"audit_", "journal_", "usage_", "egress_records"}
	// busyTables change on an idle server too, or with each point, and call for none.
	busyTables = []string{"archive_", "clusters", "last_writes", "nodes", "running_claims", "topic_versions", "usage_readings"}
)

func among(starts []string, table string) bool {
	return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(table, start) })
}

// digests tell whether anything has changed since a point.
type digests struct {
	Records string `json:"records"`
	Logs    string `json:"logs"`
}

// source is what a point is taken of.
type source struct {
	db   *store.Store
	data datadir.Dir
}

// now is by the database's clock, which all nodes share.
func (s source) now(ctx context.Context) (int64, error) {
	if s.db.Shared() {
		return s.db.Read.Clock(ctx)
	}
	return time.Now().UnixMilli(), nil
}

// files reads the keys that the records depend on, and the account for certificates.
func (s source) files() (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, root := range []string{s.data.SecretKey(), s.data.AdminToken(), s.data.SSHHostKey(), filepath.Join(s.data.Certificates(), "acme")} {
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			var content []byte
			if err == nil && !entry.IsDir() && !strings.Contains(strings.TrimPrefix(path, root), "/challenge_tokens/") {
				if content, err = os.ReadFile(path); err == nil {
					files[strings.TrimPrefix(path, string(s.data)+"/")] = content
				}
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// read returns a point without its contents. With a dump, it writes the database there and
// the Refs to needs. Without one, it reads the logs only if asked to.
func (s source) read(ctx context.Context, withLogs bool, dump, needs io.Writer) (p point, err error) {
	records, logs := sha256.New(), sha256.New()
	into := func(table string) io.Writer {
		var sum io.Writer = records
		switch {
		case table == stateTable:
			return nil
		case among(busyTables, table), among(logTables, table) && !withLogs:
			return dump
		case among(logTables, table):
			sum = logs
		}
		if dump == nil {
			return sum
		}
		return io.MultiWriter(sum, dump)
	}
	err = s.db.View(ctx, func(q *store.Queries) error {
		if err := q.Dump(ctx, into); err != nil || dump == nil {
			return err
		}
		needed, err := machine.Needed(ctx, q)
		for _, ref := range refsOf(needed) {
			if err == nil {
				_, err = fmt.Fprintln(needs, ref)
			}
		}
		return err
	})
	if err != nil {
		return p, err
	}
	// A key is made before any record that needs it.
	if p.Files, err = s.files(); err == nil {
		err = json.NewEncoder(records).Encode(p.Files)
	}
	p.Digests = digests{hex.EncodeToString(records.Sum(nil)), hex.EncodeToString(logs.Sum(nil))}
	return p, err
}

// refsOf is in order, and has none twice.
func refsOf(files []machine.Archived) (refs []archive.Ref) {
	for _, f := range files {
		refs = append(refs, archive.Ref(f.Ref))
	}
	slices.Sort(refs)
	return slices.Compact(refs)
}

// taking says how a point is to be taken.
type taking struct {
	// name is the new point's, and latest the one that the database has recorded.
	name, latest, from pointName
	// known are parts of the bucket's newest point, which need not be sent again.
	known []part
}

// take stores a point, and returns it with the time for which it read the database. No
// collection of this node's may read its roots meanwhile, and those of others wait for the hold.
func (s source) take(ctx context.Context, a *archive.Archive, how taking) (p point, reading time.Duration, _ error) {
	hold, err := a.Begin(ctx)
	if err != nil {
		return p, 0, err
	}
	defer hold.Release()
	covers, err := s.now(ctx)
	if err != nil {
		return p, 0, err
	}
	if p, reading, err = s.put(ctx, hold, how.known); err != nil {
		return p, reading, err
	}
	p.name, p.Format, p.From = how.name, pointFormat, how.from
	if err := s.record(ctx, a, hold, p, how.latest); err != nil {
		return p, reading, err
	}
	text, _ := json.Marshal(p) // which cannot fail
	if err := a.PutNamed(ctx, p.name.object(), text); err != nil {
		return p, reading, err
	}
	return p, reading, s.cover(ctx, p.name, covers)
}

func (s source) put(ctx context.Context, hold *archive.Hold, known []part) (p point, reading time.Duration, _ error) {
	var dump, needs *spool
	for _, each := range []**spool{&dump, &needs} {
		made, err := newSpool(string(s.data))
		if err != nil {
			return p, 0, err
		}
		defer made.close()
		*each = made
	}
	began := time.Now()
	p, err := s.read(ctx, true, dump, needs)
	if reading = time.Since(began); err == nil {
		p.Database, err = dump.put(ctx, hold, known)
	}
	if err == nil {
		p.Needs, err = needs.put(ctx, hold, known)
	}
	return p, reading, err
}

// record comes before the bucket names a point. So collections keep its chunks, and no point
// of this database's is later than the one that it has recorded.
func (s source) record(ctx context.Context, a *archive.Archive, hold *archive.Hold, p point, latest pointName) error {
	id, err := a.ID(ctx)
	if err != nil {
		return err
	}
	pending, _ := json.Marshal(p.contents) // which cannot fail
	return s.db.Write(ctx, func(q *store.Queries) error {
		if err := hold.Confirm(ctx, q); err != nil {
			return err
		}
		rows, err := q.BeginRecoveryPoint(ctx, store.BeginRecoveryPointParams{Archive: id, Name: string(p.name), Pending: string(pending), Previous: string(latest)})
		if err == nil && rows == 0 {
			return fault.New(fault.Unavailable, "another node has begun to back up the database; try again")
		}
		return err
	})
}

// cover records that a point has all that was committed before a time.
func (s source) cover(ctx context.Context, name pointName, until int64) error {
	return s.db.Write(ctx, func(q *store.Queries) error {
		return q.CoverWithRecoveryPoint(ctx, store.CoverWithRecoveryPointParams{CoversAt: until, Latest: string(name)})
	})
}
