// Package archive keeps files, directories and streams in a bucket, as compressed,
// encrypted chunks that are named by their content. docs/backup-format.md describes the
// format, and why collection is safe.
package archive

import (
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/store"
)

// regionsAtOnce and chunksAtOnce bound the memory of all puts together, and again of all gets.
const regionsAtOnce, chunksAtOnce = 4, 8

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
