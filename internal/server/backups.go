package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"time"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/store"
)

// storePatience is how long a start waits for the object store, before it goes on without.
const storePatience = 5 * time.Second

// backups is a node's part of the object store.
type backups struct {
	// claim is nil without a store.
	claim *claim
	log   *slog.Logger
}

// storeAddresses are those that machines are refused.
func storeAddresses(ctx context.Context, s config.Settings, log *slog.Logger) (refused []netip.Prefix) {
	bucket, err := objects.Open(s.Backup.ObjectStore)
	if err != nil {
		return nil // there is none, or openBackups reports it
	}
	defer bucket.Close()
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	addresses, err := bucket.Addresses(ctx)
	if err != nil {
		log.Warn("cannot look up the object store, so machines are not refused its public addresses", "error", err)
	}
	for _, a := range addresses {
		refused = append(refused, netip.PrefixFrom(a, a.BitLen()))
	}
	return refused
}

// openBackups comes before the machines, and needs no closing. A store that does not answer
// keeps no server from starting, but one that must not be used does.
func (n *node) openBackups(ctx context.Context, s config.Settings, cfg *machine.Config) error {
	if n.backups.log = cfg.Log; s.Backup.ObjectStore == "" {
		return nil
	}
	bucket, err := objects.Open(s.Backup.ObjectStore)
	if err != nil {
		return err
	}
	c := &claim{bucket: bucket, db: n.store, pool: n.pool, blobs: cfg.Blobs, log: cfg.Log, claiming: make(chan struct{}, 1)}
	key, err := c.key(ctx, s.Data.BackupKey())
	if err != nil {
		return err
	}
	c.archive = archive.Open(bucket, key, n.store)
	if err := c.atStart(ctx); isRefusal(err) {
		return err
	} else if err != nil {
		cfg.Log.Warn("the object store cannot be used for now; machines work, and backups catch up once it can", "error", err)
	}
	n.backups.claim = c
	cfg.Backups = machine.BackupConfig{Archive: c.open, Interval: s.Backup.Interval, OffloadAfter: s.Backup.OffloadAfter}
	return nil
}

// isRefusal tells a bucket that is the wrong one from a bucket that does not answer.
func isRefusal(err error) bool { return fault.KindOf(err) == fault.Conflict }

// key reads the key of the backups, or makes one if no backups need another.
func (c *claim) key(ctx context.Context, path string) (archive.Key, error) {
	key, err := archive.ReadKey(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	row, err := c.db.Read.GetBucket(ctx)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return key, err
	}
	key = archive.NewKey()
	asking, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	switch err := archive.Open(c.bucket, key, nil).Check(asking); {
	case isRefusal(err), row.Archive != "" && !errors.Is(err, archive.ErrEmpty):
		return key, fmt.Errorf("%s is missing, and the backups in %s cannot be read without it; put your copy of it there, "+
			"or give --object-store an empty prefix to begin new backups", path, c.bucket)
	case row.Archive != "":
		if err := c.mayLeave(ctx, row); err != nil {
			return key, fmt.Errorf("%s is missing, and %w", path, err)
		}
	}
	if err := key.Write(path); err != nil {
		return key, fmt.Errorf("write the key of the backups: %w", err)
	}
	c.log.Warn("made the key of the backups: copy this file to a safe place off this host now, since no backup can be read without it", "file", path)
	return key, nil
}
