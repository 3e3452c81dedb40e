package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/frontend/ssh"
	"github.com/roostvm/roost/internal/setup"
	"github.com/roostvm/roost/internal/store"
)

func applicant(s config.Settings) (cluster.Applicant, error) {
	name, err := s.Cluster.NewName()
	return cluster.Applicant{Name: name, Role: cluster.Role(s.Cluster.Role), Region: s.Cluster.Region}, err
}

// MakeFirstNode founds a cluster in s.Cluster.Database, to which a single host's records have
// been copied, and makes that host's data directory its first node. The caller holds the
// directory's lock. After a failure it can be repeated.
func MakeFirstNode(ctx context.Context, s config.Settings) error {
	if s.Data.IsNode() {
		return s.Data.MarkNode()
	}
	return found(ctx, s, true)
}

func found(ctx context.Context, s config.Settings, adopt bool) error {
	first, err := applicant(s)
	if err != nil {
		return err
	}
	db, err := store.OpenPostgres(ctx, s.Cluster.Database, first.Name)
	if err != nil {
		return err
	}
	id, err := cluster.Found(ctx, s.Data, db, first, adopt)
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := config.Remember(s.Data, s.OfNode()); err != nil {
		return err
	}
	return id.Save(s.Data)
}

// checkUnused refuses a single host's directory that holds anything, since a node's start-up
// would delete what the cluster's records do not name.
func checkUnused(ctx context.Context, data datadir.Dir, pool *disk.Pool, way string) error {
	var has store.NodeHoldingsRow
	if _, err := os.Stat(data.Database()); err == nil {
		db, err := store.Open(ctx, data.Database())
		if err != nil {
			return err
		}
		has, err = db.Read.NodeHoldings(ctx, store.LocalNode)
		if err := errors.Join(err, db.Close()); err != nil {
			return err
		}
	} else if pool != nil {
		if err := checkDatabase(data, pool); err != nil {
			return err
		}
	}
	if has != (store.NodeHoldingsRow{}) {
		return fmt.Errorf("%s holds a single host's machines, volumes or images; %s", data, way)
	}
	return nil
}

// Join makes a data directory a node of the token's cluster. It does nothing to one that is.
// chosen tells the settings that were given here, which those of the cluster do not replace.
func Join(ctx context.Context, s config.Settings, token cluster.Token, chosen func(setting string) bool) error {
	if s.Data.IsNode() {
		id, err := cluster.LoadIdentity(s.Data)
		if err == nil && !token.IsFor(id) {
			err = fmt.Errorf("%s is the node %s of another cluster; choose another directory with --data", s.Data, id.Name)
		}
		return err
	}
	as, err := applicant(s)
	if err := errors.Join(err, setup.CheckData(ctx, s.Data)); err != nil {
		return err
	}
	if err := s.Data.Init(); err != nil {
		return err
	}
	lock, err := s.Data.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := checkFitToJoin(ctx, s.Data); err != nil {
		return err
	}
	id, welcome, err := cluster.Join(ctx, s.Data, token, as)
	if err != nil {
		return err
	}
	if err := settleIn(s, welcome, chosen); err != nil {
		return err
	}
	return id.Save(s.Data)
}

func checkFitToJoin(ctx context.Context, data datadir.Dir) (err error) {
	var pool *disk.Pool
	_, noDatabase := os.Stat(data.Database())
	if _, noPool := os.Stat(data.Pool()); noDatabase != nil && noPool == nil {
		if pool, err = disk.OpenPool(ctx, data.Pool(), data.PoolFile()); err != nil {
			return fmt.Errorf("open the pool: %w", err)
		}
		defer func() { err = errors.Join(err, unmountUnused(ctx, data, pool)) }()
	}
	return checkUnused(ctx, data, pool, "choose another directory with --data, or first export and destroy them")
}

// commonFiles pairs the files that every node has alike with their places in a welcome.
func commonFiles(data datadir.Dir, w *cluster.Welcome) map[string]*[]byte {
	return map[string]*[]byte{
		data.SecretKey(): &w.SecretKey, data.BackupKey(): &w.BackupKey, data.SSHHostKey(): &w.SSHHostKey, data.AdminToken(): &w.AdminToken,
	}
}

func welcome(s config.Settings) (cluster.Welcome, error) {
	secret, err := s.SignIn.ClientSecret()
	_, _, keyErr := ssh.LoadHostKey(s.Data.SSHHostKey()) // made now if this node has no SSH
	w := cluster.Welcome{Settings: s.Common(), ClientSecret: []byte(secret)}
	for path, content := range commonFiles(s.Data, &w) {
		var unread error
		if *content, unread = os.ReadFile(path); !errors.Is(unread, fs.ErrNotExist) {
			err = errors.Join(err, unread)
		}
	}
	return w, errors.Join(err, keyErr)
}

func settleIn(s config.Settings, w cluster.Welcome, chosen func(string) bool) error {
	files, settings := commonFiles(s.Data, &w), s.OfNode()
	for name, text := range w.Settings {
		if _, own := settings[name]; !own || !chosen(name) {
			settings[name] = text
		}
	}
	if len(w.ClientSecret) > 0 {
		files[s.Data.NodeClientSecret()], settings[config.ClientSecretSetting] = &w.ClientSecret, s.Data.NodeClientSecret()
	}
	for path, content := range files {
		if err := setAside(s.Data, path, *content); err != nil {
			return err
		}
		if len(*content) > 0 {
			if err := atomicfile.Write(path, *content, 0o600); err != nil {
				return err
			}
		}
	}
	return config.Remember(s.Data, settings)
}

// setAside keeps a file that differs from the cluster's, as an old key may yet open old backups.
func setAside(data datadir.Dir, path string, want []byte) error {
	have, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && bytes.Equal(have, want) {
		return nil
	} else if err != nil {
		return err
	}
	return os.Rename(path, filepath.Join(data.Cluster(), fmt.Sprintf("%s.until-%d", filepath.Base(path), time.Now().Unix())))
}
