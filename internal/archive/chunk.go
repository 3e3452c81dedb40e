package archive

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/objects"
)

const (
	chunkPrefix = "chunks/"
	// maxPlain bounds any object. Only the map of a file with terabytes of data comes near it.
	maxPlain  = 64 << 20
	maxSealed = maxPlain + 1<<20
)

type hash [sha256.Size]byte

func (h hash) String() string { return hex.EncodeToString(h[:]) }

// objectPrefix starts the name of every copy of a chunk.
func (h hash) objectPrefix() string { return fmt.Sprintf("%s%02x/%s", chunkPrefix, h[0], h) }

// chunkID names one copy of a chunk: its content, and the hold that sent it. So a chunk
// that is deleted and put again has another name, which no late delete can hit.
type chunkID struct {
	hash hash
	hold int64
}

func (id chunkID) ref() Ref { return Ref(fmt.Sprintf("%s-%016x", id.hash, id.hold)) }

func (id chunkID) object() string { return fmt.Sprintf("%s-%016x", id.hash.objectPrefix(), id.hold) }

func (r Ref) id() (id chunkID, _ error) {
	content, hold, _ := strings.Cut(string(r), "-")
	sum, _ := hex.DecodeString(content) // any failure shows in the comparison
	copy(id.hash[:], sum)
	id.hold, _ = strconv.ParseInt(hold, 16, 64)
	if id.hold < 0 || id.ref() != r {
		return id, fmt.Errorf("%.100q names nothing in an archive", r)
	}
	return id, nil
}

// chunkAt reports which chunk an object is, if it is one.
func chunkAt(object string) (chunkID, bool) {
	id, err := Ref(path.Base(object)).id()
	return id, err == nil && id.object() == object
}

// Damage is an object that is missing or corrupt. As an error it is also a fault.
type Damage struct {
	Object  string
	Missing bool
	// Refs are those that need it, as far as they were looked at.
	Refs []Ref
}

func (d *Damage) Error() string {
	state := "corrupt"
	if d.Missing {
		state = "missing"
	}
	return fmt.Sprintf("the backup's object %s is %s; \"roost backup verify\" lists what needs it", d.Object, state)
}

// Unwrap returns the fault.
func (d *Damage) Unwrap() error { return fault.New(fault.Conflict, "%s", d.Error()) }

func isDamage(err error) bool {
	_, ok := errors.AsType[*Damage](err)
	return ok
}

// fetch returns a chunk's checked content, in into if that is large enough, and its stored size.
func (a *Archive) fetch(ctx context.Context, id chunkID, into []byte) (plain []byte, stored int64, _ error) {
	scratch := newBuffer()
	defer scratch.free()
	sealed, err := a.bucket.Get(ctx, id.object(), scratch[:], maxSealed)
	if err == nil {
		plain, err = a.key.open(into, id.hash.String(), sealed)
	}
	switch {
	case errors.Is(err, objects.ErrNotFound):
		return nil, 0, &Damage{Object: id.object(), Missing: true}
	case errors.Is(err, errCorrupt), errors.Is(err, objects.ErrTooLarge), err == nil && a.key.sum("chunk", plain) != id.hash:
		return nil, 0, &Damage{Object: id.object()}
	}
	return plain, int64(len(sealed)), err
}

// Neither can fail, as the options are valid.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(regionsAtOnce), zstd.WithWindowSize(chunkSize), zstd.WithEncoderCRC(false))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxPlain))
		return d
	})
)

// buffer holds a chunk of data, sealed or not. Go puts one of this size at the start of a
// page, as direct reads need.
type buffer [chunkSize + 2*blockSize]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func newBuffer() *buffer { return buffers.Get().(*buffer) }

func (b *buffer) free() { buffers.Put(b) }
