// Package archive keeps files, directories and streams in a bucket, as compressed,
// encrypted chunks that are named by their content. docs/backup-format.md describes the
// format, and why collection is safe.
package archive

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/store"
)

const (
	format      = 1
	headerName  = "roost.json"
	namedPrefix = "named/"

	// regionsAtOnce and chunksAtOnce bound the memory of all puts together, and again of all gets.
	regionsAtOnce, chunksAtOnce = 4, 8
)

// ErrEmpty is the error of reading where nothing was ever put.
var ErrEmpty = fault.New(fault.NotFound, "the object store holds no backups at this URL; check the bucket and the prefix")

// Ref names a file or a directory in an archive.
type Ref string

// Base is a local file or directory that holds exactly what Ref names. One that is gone,
// from the disk or the bucket, is ignored, as is the zero value.
type Base struct {
	Path string
	Ref  Ref
}

// Stats counts bytes. A put reads from the disk, and a get from the bucket.
type Stats struct{ Read, Sent int64 }

// Add returns the sum.
func (s Stats) Add(other Stats) Stats { return Stats{s.Read + other.Read, s.Sent + other.Sent} }

// Archive is a bucket, as one node uses it.
type Archive struct {
	bucket *objects.Bucket
	key    Key
	db     *store.Store
	// checked is the header, once that has been found right.
	checked atomic.Pointer[header]
	// Gets have their own turns, so that a backlog of backups delays no wake.
	putting, sending, fetching turns
	// holdLife is how long a collection waits for a hold that is not renewed.
	holdLife time.Duration
}

// Open sends no request. Without a database, the archive can only be read and verified.
func Open(bucket *objects.Bucket, key Key, db *store.Store) *Archive {
	return &Archive{
		bucket: bucket, key: key, db: db, holdLife: 5 * time.Minute,
		putting: make(turns, regionsAtOnce), sending: make(turns, chunksAtOnce), fetching: make(turns, chunksAtOnce),
	}
}

type header struct {
	Format   int    `json:"format"`
	ID       string `json:"id"`
	KeyCheck string `json:"key_check"`
}

func (a *Archive) newHeader() header {
	return header{Format: format, ID: rand.Text(), KeyCheck: fmt.Sprintf("%x", a.key.sum("check", nil))}
}

// Check reports whether the bucket answers, and has a known format and this key. It
// writes nothing, and returns ErrEmpty if nothing was ever put.
func (a *Archive) Check(ctx context.Context) error {
	text, err := a.bucket.Get(ctx, headerName, nil, maxSealed)
	if errors.Is(err, objects.ErrNotFound) {
		used := false
		if err := a.bucket.List(ctx, chunkPrefix, func(objects.Info) bool { used = true; return false }); err != nil {
			return err
		} else if !used {
			return ErrEmpty
		}
		// Another node may have made its first put in between.
		if text, err = a.bucket.Get(ctx, headerName, nil, maxSealed); errors.Is(err, objects.ErrNotFound) {
			err = nil
		}
	}
	if err != nil {
		return err
	}
	return a.checkHeader(text)
}

// ID is a random name that the archive got when it was made. If the bucket is empty and
// there is a database, this makes the archive.
func (a *Archive) ID(ctx context.Context) (string, error) {
	check := a.writable
	if a.db == nil {
		check = a.Check
	}
	if err := check(ctx); err != nil {
		return "", err
	}
	return a.checked.Load().ID, nil
}

func (a *Archive) checkHeader(text []byte) error {
	var found header
	switch err := json.Unmarshal(text, &found); {
	case found.Format > format:
		return fault.New(fault.Conflict, "the backups in %s have format %d and this roost knows up to %d; use the newer roost that wrote them", a.bucket, found.Format, format)
	case err != nil || found.Format < 1:
		right, _ := json.Marshal(a.newHeader()) // which cannot fail
		return fault.New(fault.Conflict, "%s/%s is missing or corrupt; if you are sure that these backups were made with this key, store this in it: %s", a.bucket, headerName, right)
	case found.KeyCheck != a.newHeader().KeyCheck:
		return fault.New(fault.Conflict, "the backups in %s were made with another key; use their backup.key, or another prefix for new backups", a.bucket)
	}
	a.checked.Store(&found)
	return nil
}

// readable is Check, until that has once succeeded.
func (a *Archive) readable(ctx context.Context) error {
	if a.checked.Load() != nil {
		return nil
	}
	return a.Check(ctx)
}

// writable is Check, but gives an empty bucket its header.
func (a *Archive) writable(ctx context.Context) error {
	if a.db == nil {
		return errors.New("the archive is open only for reading")
	}
	if err := a.Check(ctx); !errors.Is(err, ErrEmpty) {
		return err
	}
	text, _ := json.Marshal(a.newHeader()) // which cannot fail
	if err := a.bucket.Create(ctx, headerName, text); err != nil && !errors.Is(err, objects.ErrExists) {
		return err
	}
	return a.Check(ctx)
}

// PutNamed stores a small object, and replaces any of that name. The name is not encrypted.
func (a *Archive) PutNamed(ctx context.Context, name string, data []byte) error {
	if len(data) > maxPlain {
		return fmt.Errorf("%s has %d bytes, and may have %d", name, len(data), maxPlain)
	}
	if err := a.writable(ctx); err != nil {
		return err
	}
	return a.bucket.Put(ctx, namedPrefix+name, a.key.seal(nil, namedPrefix+name, data))
}

// GetNamed returns what PutNamed was given, or objects.ErrNotFound.
func (a *Archive) GetNamed(ctx context.Context, name string) ([]byte, error) {
	if err := a.readable(ctx); err != nil {
		return nil, err
	}
	data, err := a.bucket.Get(ctx, namedPrefix+name, nil, maxSealed)
	if err == nil {
		data, err = a.key.open(nil, namedPrefix+name, data)
	}
	if errors.Is(err, errCorrupt) || errors.Is(err, objects.ErrTooLarge) {
		return nil, &Damage{Object: namedPrefix + name}
	}
	return data, err
}

// ListNamed returns the names that start with prefix, in order.
func (a *Archive) ListNamed(ctx context.Context, prefix string) (names []string, _ error) {
	if err := a.readable(ctx); err != nil {
		return nil, err
	}
	err := a.bucket.List(ctx, namedPrefix+prefix, func(object objects.Info) bool {
		names = append(names, strings.TrimPrefix(object.Name, namedPrefix))
		return true
	})
	slices.Sort(names)
	return names, err
}

// DeleteNamed removes a named object. One that is gone is fine.
func (a *Archive) DeleteNamed(ctx context.Context, name string) error {
	if err := a.writable(ctx); err != nil {
		return err
	}
	return a.bucket.Delete(ctx, namedPrefix+name)
}
