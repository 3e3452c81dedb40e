package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/store"
)

// RecoverOptions are the choices of a recovery.
type RecoverOptions struct {
	// Point names the recovery point to use, in place of the latest.
	Point string
	// Lazy leaves the files in the bucket until their first use.
	Lazy bool
	// Drill writes nothing to the bucket, and makes a server that knows nothing of it.
	Drill        bool
	MergeRegions bool
	// Wait is how long to listen for a server that still uses the bucket.
	Wait time.Duration
	// Step runs a long part of the work, which tells its progress in lines.
	Step func(title string, work func(progress io.Writer) error) error
}

// Recovered is what a recovery brought back.
type Recovered struct {
	Point Point `json:"recovery_point"`
	// Items are the machines, volumes and images, and Lost those that had no usable backup.
	Items  []Item   `json:"recovered"`
	Lost   []Owner  `json:"lost"`
	Damage []Damage `json:"damage"`
}

// Item is something that was recovered.
type Item struct {
	Owner
	// Until is the time after which changes may be missing, and Missing says in words what may be.
	Until   time.Time `json:"complete_until"`
	Missing string    `json:"may_be_missing,omitempty"`
	// Damaged says that it cannot be used, or lacks its memory.
	Damaged bool `json:"damaged"`
}

func (done *Recovered) add(outcomes []machine.Outcome, damage []Damage) {
	done.Items, done.Lost, done.Damage = []Item{}, []Owner{}, append([]Damage{}, damage...)
	for _, o := range outcomes {
		o.Node = store.LocalNode
		owner := Owner(o.Owner)
		if o.Lost {
			done.Lost = append(done.Lost, owner)
			continue
		}
		damaged := slices.ContainsFunc(damage, func(d Damage) bool { return slices.Contains(d.Owners, owner) })
		done.Items = append(done.Items, Item{owner, o.Until, o.Missing, damaged})
	}
}

// Recovery is one whose recovery point has been read.
type Recovery struct {
	RecoverOptions
	bucket *objects.Bucket
	key    archive.Key
	// names are the bucket's points, and point the one to use.
	names pointNames
	point point
}

// Points lists a bucket's recovery points, the oldest first.
func Points(ctx context.Context, bucket *objects.Bucket, key archive.Key) ([]Point, error) {
	names, err := listPoints(ctx, archive.Open(bucket, key, nil))
	return names.points(), err
}

// PlanRecovery changes nothing, in the bucket or on the host.
func PlanRecovery(ctx context.Context, bucket *objects.Bucket, key archive.Key, options RecoverOptions) (_ *Recovery, err error) {
	r, a := &Recovery{RecoverOptions: options, bucket: bucket, key: key}, archive.Open(bucket, key, nil)
	if r.names, err = listPoints(ctx, a); err != nil {
		return nil, err
	}
	name := r.names.newest()
	if name == "" {
		return nil, fault.New(fault.NotFound, "%s holds no backup of a database, so there is nothing to recover from; check the bucket and the prefix", bucket)
	} else if options.Point != "" {
		if name = pointName(strings.TrimSpace(options.Point)); !slices.Contains(r.names, name) {
			return nil, fault.New(fault.NotFound, "there is no recovery point %.80q; to see them, add --list", name)
		}
	}
	// No server has run since a recovery that wrote the newest point. It may have been cut short
	// before it told what was lost, which only the point that it used shows.
	if r.point, err = readPoint(ctx, a, name); err == nil && options.Point == "" && slices.Contains(r.names, r.point.From) {
		r.point, err = readPoint(ctx, a, r.point.From)
	}
	return r, r.explainDamage(err)
}

// explainDamage is for damage to the point itself.
func (r *Recovery) explainDamage(err error) error {
	damage := damageIn(err)
	if damage == nil {
		return err
	}
	way := "no older one is left; put that object back from a copy of the bucket"
	if i := slices.Index(r.names, r.point.name); i > 0 {
		way = fmt.Sprintf("to go back to the one of %s and lose what came after, add: --point %s", r.names[i-1].taken().Format(time.RFC3339), r.names[i-1])
	}
	return fault.New(fault.Conflict, "the recovery point %s cannot be used, since the object %s is missing or corrupt; %s", r.point.name, damage.Object, way)
}

// Run fills a data directory that has no database, and whose lock the caller holds. The
// database gets its name last of all, and no server starts while it has the other.
func (r *Recovery) Run(ctx context.Context, data datadir.Dir, pool *disk.Pool) (Recovered, error) {
	done := Recovered{Point: Point{string(r.point.name), r.point.name.taken()}}
	if err := data.BeginRecovery(); err != nil {
		return done, err
	}
	err := r.Step("Reading the database of "+done.Point.Taken.Format(time.RFC3339), func(io.Writer) error {
		return r.explainDamage(piped(
			func(w io.Writer) error {
				return copyParts(ctx, archive.Open(r.bucket, r.key, nil), w, r.point.Database)
			},
			func(dump io.Reader) error { return store.LoadSQLite(ctx, data.Recovering(), dump) }))
	})
	if err != nil {
		return done, err
	}
	db, err := store.Open(ctx, data.Recovering())
	if err != nil {
		return done, err
	}
	if err := errors.Join(r.fill(ctx, source{db, data}, pool, &done), db.Close()); err != nil {
		return done, err
	}
	return done, data.EndRecovery()
}

func (r *Recovery) fill(ctx context.Context, s source, pool *disk.Pool, done *Recovered) (err error) {
	if err := s.db.Write(ctx, func(q *store.Queries) error { return r.gather(ctx, q) }); err != nil {
		return err
	}
	a := archive.Open(r.bucket, r.key, s.db)
	if r.Drill {
		a = archive.Open(r.bucket, r.key, nil)
	} else if err := r.Step("Making sure that no server uses these backups", func(io.Writer) error { return checkDeserted(ctx, a, r.Wait) }); err != nil {
		return err
	}
	f := &fetcher{archive: a, source: s, pool: pool, forgetDamaged: r.Drill}
	if !r.Lazy {
		if err := r.Step("Fetching", func(progress io.Writer) error { return f.fetchAll(ctx, progress) }); err != nil {
			return err
		}
	}
	err = s.db.Write(ctx, func(q *store.Queries) error {
		outcomes, err := machine.RewindAll(ctx, q, done.Point.Taken)
		done.add(outcomes, f.damage)
		return err
	})
	if err == nil && !r.Lazy {
		err = f.takeBack(ctx)
	}
	if err := errors.Join(err, r.writeFiles(s.data)); err != nil {
		return err
	}
	if r.Drill {
		return s.db.Write(ctx, func(q *store.Queries) error {
			return errors.Join(machine.ForgetBucket(ctx, q), q.DeleteBucket(ctx), q.DeleteAllWebhooks(ctx))
		})
	}
	return r.Step("Taking over the backups", func(io.Writer) error { return r.takeOver(ctx, s, a) })
}

// gather makes the records those of one host, on which nothing is in progress.
func (r *Recovery) gather(ctx context.Context, q *store.Queries) error {
	if regions, err := q.RegionsInUse(ctx); err != nil {
		return err
	} else if len(regions) > 1 && !r.MergeRegions {
		return fault.New(fault.Conflict, "the machines were in the regions %q, which they must not leave; to bring them all to this host, add --merge-regions", regions)
	}
	// What a collection has deleted since the point is unknown, as after one that broke off.
	state, err := q.TickArchiveClock(ctx, time.Now().UnixMicro())
	if err != nil {
		return err
	}
	_, err = q.SwapArchiveCollection(ctx, store.SwapArchiveCollectionParams{Present: state.Collection, Next: state.Clock})
	return errors.Join(err,
		q.RevokeArchiveHolds(ctx, store.RevokeArchiveHoldsParams{Number: math.MaxInt64, RenewedAt: math.MaxInt64}),
		q.BecomeSingleHost(ctx), q.EnsureRecoveryState(ctx))
}

func (r *Recovery) writeFiles(data datadir.Dir) error {
	for name, content := range r.point.Files {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("the recovery point has a file %q outside the data directory", name)
		}
		path := filepath.Join(string(data), name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := atomicfile.Write(path, content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// takeOver begins a generation of points, by which any earlier server knows to leave the bucket alone.
func (r *Recovery) takeOver(ctx context.Context, s source, a *archive.Archive) error {
	if err := r.key.Write(s.data.BackupKey()); err != nil {
		return err
	}
	names, err := listPoints(ctx, a)
	if err != nil {
		return err
	} else if names.newest() != r.names.newest() && r.Wait > 0 {
		return fault.New(fault.Conflict, "a server has backed up here since this recovery began; stop that server and repeat this, or to leave it alone, add --drill")
	}
	newest := names.newest()
	_, _, err = s.take(ctx, a, taking{name: newest.next(newest.generation()+1, time.Now()), from: r.point.name, known: r.point.Database})
	return err
}
