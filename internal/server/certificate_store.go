package server

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/store"
)

// certificateStorage is shared by the nodes of a cluster. So each certificate is obtained once,
// and any node can answer the authority's challenge for it.
func (n *node) certificateStorage() certmagic.Storage {
	if n.cluster == nil {
		return &certmagic.FileStorage{Path: n.data.Certificates()}
	}
	return &certificateTable{db: n.store, secrets: n.secrets}
}

// certificateTable is a certmagic.Storage in PostgreSQL. A name is a path, and a directory is
// there while a file is under it.
type certificateTable struct {
	db      *store.Store
	secrets *secret.Box
	unlocks sync.Map // of func(), by name
}

func certificateOwner(name string) string { return "certificate file " + name }

// namesUnder returns the range of the names in a directory: "0" comes next after "/".
func namesUnder(dir string) (first, beyond string) { return dir + "/", dir + "0" }

func (t *certificateTable) Lock(ctx context.Context, name string) error {
	unlock, err := t.db.Lock(ctx, certificateOwner(name))
	if err != nil {
		return err
	}
	t.unlocks.Store(name, unlock)
	return nil
}

func (t *certificateTable) Unlock(_ context.Context, name string) error {
	if unlock, held := t.unlocks.LoadAndDelete(name); held {
		unlock.(func())()
	}
	return nil
}

func (t *certificateTable) Store(ctx context.Context, name string, content []byte) error {
	sealed, err := t.secrets.Seal(certificateOwner(name), content)
	if err != nil {
		return err
	}
	return t.db.Write(ctx, func(q *store.Queries) error {
		return q.SaveCertificateFile(ctx, store.SaveCertificateFileParams{Name: name, Content: sealed, ModifiedAt: time.Now().UnixMilli()})
	})
}

func (t *certificateTable) read(ctx context.Context, name string) (content []byte, modified time.Time, _ error) {
	row, err := t.db.Read.GetCertificateFile(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		return nil, modified, fs.ErrNotExist
	} else if err != nil {
		return nil, modified, err
	}
	content, err = t.secrets.Open(certificateOwner(name), row.Content)
	return content, time.UnixMilli(row.ModifiedAt), err
}

func (t *certificateTable) Load(ctx context.Context, name string) ([]byte, error) {
	content, _, err := t.read(ctx, name)
	return content, err
}

func (t *certificateTable) Stat(ctx context.Context, name string) (certmagic.KeyInfo, error) {
	content, modified, err := t.read(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = t.List(ctx, name, false)
		return certmagic.KeyInfo{Key: name}, err
	}
	return certmagic.KeyInfo{Key: name, Modified: modified, Size: int64(len(content)), IsTerminal: true}, err
}

func (t *certificateTable) Exists(ctx context.Context, name string) bool {
	_, err := t.Stat(ctx, name)
	return err == nil
}

func (t *certificateTable) Delete(ctx context.Context, name string) error {
	first, beyond := namesUnder(name)
	return t.db.Write(ctx, func(q *store.Queries) error {
		return q.DeleteCertificateFiles(ctx, store.DeleteCertificateFilesParams{Name: name, First: first, Beyond: beyond})
	})
}

func (t *certificateTable) List(ctx context.Context, dir string, recursive bool) ([]string, error) {
	first, beyond := namesUnder(dir)
	names, err := t.db.Read.ListCertificateFiles(ctx, store.ListCertificateFilesParams{First: first, Beyond: beyond})
	if err == nil && len(names) == 0 {
		return nil, fs.ErrNotExist
	}
	if !recursive {
		for i, name := range names {
			child, _, _ := strings.Cut(name[len(first):], "/")
			names[i] = first + child
		}
	}
	return slices.Compact(names), err
}
