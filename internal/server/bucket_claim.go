package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/backup"
	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/store"
)

// claim ties the database to the one bucket in which its references mean anything.
type claim struct {
	bucket  *objects.Bucket
	archive *archive.Archive
	db      *store.Store
	pool    *disk.Pool
	blobs   *blob.Store
	log     *slog.Logger

	// claiming holds a value during settle.
	claiming chan struct{}
	// id is the archive's, once the database is known to refer to that one.
	id atomic.Pointer[string]
}

// atStart may change to another bucket, since nothing yet relies on the old one.
func (c *claim) atStart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	return c.settle(ctx, true)
}

// open returns the archive, if the bucket answers and is still the database's.
func (c *claim) open(ctx context.Context) (*archive.Archive, error) {
	if known := c.id.Load(); known != nil {
		if id, err := c.archive.ID(ctx); err != nil {
			return c.archive, err
		} else if id == *known {
			return c.archive, backup.CheckOwner(ctx, c.archive, c.db)
		}
	}
	return c.archive, c.settle(ctx, false)
}

func (c *claim) settle(ctx context.Context, mayChange bool) error {
	// This comes first, so that callers do not queue for a store that is down.
	checked := c.archive.Check(ctx)
	if checked != nil && !errors.Is(checked, archive.ErrEmpty) {
		return checked
	}
	select {
	case c.claiming <- struct{}{}:
		defer func() { <-c.claiming }()
	case <-ctx.Done():
		return ctx.Err()
	}
	steady := context.WithoutCancel(ctx)
	row, err := c.db.Read.GetBucket(ctx)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	var id string
	if checked == nil {
		if err := backup.CheckOwner(ctx, c.archive, c.db); err != nil {
			return err
		}
		if id, err = c.archive.ID(ctx); err != nil {
			return err
		}
	}
	changing := row.Archive != "" && row.Archive != id
	if changing && !mayChange {
		return fault.New(fault.Conflict, "%s does not hold this server's backups, which were in %s; restart the server", c.bucket, row.URL)
	} else if changing {
		if err := c.mayLeave(steady, row); err != nil {
			return err
		}
	}
	if id == "" {
		if id, err = c.archive.ID(ctx); err != nil {
			return err
		}
	}
	err = c.db.Write(steady, func(q *store.Queries) error {
		if changing {
			if err := machine.ForgetBucket(steady, q); err != nil {
				return err
			}
		}
		return q.SetBucket(steady, store.SetBucketParams{Archive: id, URL: c.bucket.String()})
	})
	if err != nil {
		return err
	}
	if c.id.Store(&id); changing {
		c.log.Warn("the object store does not hold the earlier backups, so everything is backed up again", "from", row.URL, "to", c.bucket.String())
	}
	return nil
}

// mayLeave refuses a change of bucket that would lose anything.
func (c *claim) mayLeave(ctx context.Context, row store.Bucket) error {
	if c.db.Shared() {
		return fault.New(fault.Conflict, "%s does not hold the cluster's backups, which were in %s; give --object-store that bucket, or a whole copy of it", c.bucket, row.URL)
	}
	lost, err := onlyInBucket(ctx, c.db, c.pool, c.blobs)
	if err != nil || lost == "" {
		return err
	}
	return fault.New(fault.Conflict, "%s does not hold this server's backups, and only those in %s have %s; give --object-store that bucket, or a whole "+
		"copy of it; to change buckets, first use or delete what is only there", c.bucket, row.URL, lost)
}

// onlyInBucket names some of what the host has no copy of, if there is any.
func onlyInBucket(ctx context.Context, db *store.Store, pool *disk.Pool, blobs *blob.Store) (names string, _ error) {
	const most = 5
	err := db.View(ctx, func(q *store.Queries) error {
		lost, err := machine.OnlyInBucket(ctx, q, pool, blobs)
		for i, owner := range lost[:min(len(lost), most)] {
			if i > 0 {
				names += ", "
			}
			names += owner.String()
		}
		if len(lost) > most {
			names += fmt.Sprintf(" and %d more", len(lost)-most)
		}
		return err
	})
	return names, err
}

// warnOfNoStore is for a server that has lost its setting. It keeps the records, which hold
// again once the setting is back.
func (n *node) warnOfNoStore(ctx context.Context, s config.Settings) error {
	log := n.backups.log
	if s.Backup.OffloadAfter > 0 {
		log.Warn("--offload-after does nothing without --object-store")
	}
	row, err := n.store.Read.GetBucket(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	log.Warn("--object-store is no longer set, so nothing is backed up", "was", row.URL)
	lost, err := onlyInBucket(ctx, n.store, n.pool, blob.Open(s.Data.Blobs()))
	if lost != "" {
		log.Error("until --object-store is set again, what is only there cannot be used: " + lost)
	}
	return err
}
