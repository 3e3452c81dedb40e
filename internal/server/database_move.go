package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/backup"
	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/setup"
	"github.com/roostvm/roost/internal/store"
)

// CheckDatabaseMove finds what would make MoveDatabase fail, as far as it can beside a server.
func CheckDatabaseMove(ctx context.Context, s config.Settings) error {
	if err := errors.Join(setup.CheckData(ctx, s.Data), s.Data.CheckWhole()); err != nil {
		return err
	}
	if s.Data.IsNode() {
		id, err := cluster.LoadIdentity(s.Data)
		if err != nil {
			return err
		}
		return id.CheckDatabase(ctx, s.Cluster.Database)
	}
	if _, err := os.Stat(s.Data.Database()); err != nil {
		return fmt.Errorf("%s has no records to move; to found a cluster, run: roost up --database URL --object-store URL", s.Data)
	}
	if s.Cluster.Role == config.RoleAPI {
		return errors.New("the first node keeps this host's machines, which an api node cannot run; leave out --role")
	}
	if _, err := s.Cluster.NewName(); err != nil {
		return err
	}
	if _, err := archiveID(ctx, s, nil); err != nil {
		return err
	}
	return backup.CheckTarget(ctx, s.Cluster.Database)
}

// archiveID is empty for a bucket that holds no backups. With an owner, it refuses another server's.
func archiveID(ctx context.Context, s config.Settings, owner *store.Store) (string, error) {
	bucket, err := objects.Open(s.Backup.ObjectStore)
	if err != nil {
		return "", err
	}
	defer bucket.Close()
	key, err := archive.ReadKey(s.Data.BackupKey())
	if errors.Is(err, fs.ErrNotExist) {
		key = archive.NewKey() // as the node's start will
	} else if err != nil {
		return "", err
	}
	a := archive.Open(bucket, key, nil)
	id, err := a.ID(ctx)
	if errors.Is(err, archive.ErrEmpty) {
		return "", nil
	} else if err == nil && owner != nil {
		err = backup.CheckOwner(ctx, a, owner)
	}
	return id, err
}

// MoveDatabase copies the records of a single host that has no server to s.Cluster.Database,
// and makes it the first node there. Until that last step the host is as it was, and after a
// failure it can be repeated.
func MoveDatabase(ctx context.Context, s config.Settings) error {
	lock, err := s.Data.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if !s.Data.IsNode() {
		db, err := store.Open(ctx, s.Data.Database())
		if err != nil {
			return err
		}
		if err = checkSameBucket(ctx, s, db); err == nil {
			err = backup.CopyDatabase(ctx, db, s.Cluster.Database)
		}
		if err := errors.Join(err, db.Close()); err != nil {
			return err
		}
	}
	if err := MakeFirstNode(ctx, s); err != nil {
		return err
	}
	return s.Data.SetDatabaseAside()
}

// checkSameBucket is needed because a cluster cannot change its bucket.
func checkSameBucket(ctx context.Context, s config.Settings, db *store.Store) error {
	id, err := archiveID(ctx, s, db)
	if err != nil {
		return err
	}
	row, err := db.Read.GetBucket(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err == nil && id != row.Archive {
		err = fmt.Errorf("this host's backups are in %s; give --object-store that, or first start the server once with the new one", row.URL)
	}
	return err
}
