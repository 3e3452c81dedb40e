package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/backup"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/setup"
)

const useEmptyDirectory = "choose an empty one with --data, or delete all that this one has with: roost uninstall"

// Recover sets up the host, and makes its data directory from a bucket. After a failure it can be repeated.
func Recover(ctx context.Context, s config.Settings, bucket *objects.Bucket, key archive.Key, options backup.RecoverOptions) (done backup.Recovered, err error) {
	if err := checkEmpty(s.Data, key); err != nil {
		return done, err
	}
	recovery, err := backup.PlanRecovery(ctx, bucket, key, options)
	if err != nil {
		return done, err
	}
	if err := setup.Run(ctx, s); err != nil {
		return done, err
	}
	lock, err := s.Data.Lock()
	if err != nil {
		return done, err
	}
	defer lock.Close()
	if err := checkEmpty(s.Data, key); err != nil { // a server may have run meanwhile
		return done, err
	}
	pool, err := disk.OpenPool(ctx, s.Data.Pool(), s.Data.PoolFile())
	if err != nil {
		return done, fmt.Errorf("open the pool: %w", err)
	}
	defer func() { err = errors.Join(err, unmountUnused(ctx, s.Data, pool)) }()
	if disks, err := pool.List(disk.Disks); err != nil {
		return done, err
	} else if len(disks) > 0 && !s.Data.IsRecovering() {
		return done, fmt.Errorf("%s holds %d disks, which may be newer than their backups and would be deleted; %s", s.Data, len(disks), useEmptyDirectory)
	}
	return recovery.Run(ctx, s.Data, pool)
}

func checkEmpty(data datadir.Dir, key archive.Key) error {
	if _, err := os.Lstat(data.Database()); err == nil || data.IsNode() {
		return fmt.Errorf("the data directory %s is in use; %s", data, useEmptyDirectory)
	}
	switch there, err := archive.ReadKey(data.BackupKey()); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case there.Text() != key.Text():
		return fmt.Errorf("%s is the key of other backups; move it to a safe place first", data.BackupKey())
	}
	return nil
}
