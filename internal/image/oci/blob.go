package oci

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/roostvm/roost/internal/fault"
)

// maxDocument bounds an index, a manifest or a configuration, as registries do.
const maxDocument = 4 << 20

// blob is data that a manifest names.
type blob struct {
	size int64
	// digest is zero where an archive states none.
	digest v1.Hash
	open   func(ctx context.Context) (io.ReadCloser, error)
}

// read returns the blob's data, which ends in an error if its size or digest is wrong.
func (b blob) read(ctx context.Context) (io.ReadCloser, error) {
	source, err := b.open(ctx)
	if err != nil {
		return nil, err
	}
	var r io.Reader = &sized{ctx: ctx, r: source, size: b.size}
	if b.digest != (v1.Hash{}) {
		if r, err = verify(r, b.digest, "digest"); err != nil {
			source.Close()
			return nil, err
		}
	}
	return struct {
		io.Reader
		io.Closer
	}{r, source}, nil
}

// decode reads a blob of JSON into v.
func (b blob) decode(ctx context.Context, v any) error {
	if b.size > maxDocument {
		return errLargeDocument
	}
	r, err := b.read(ctx)
	if err != nil {
		return err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	return decodeJSON(data, v)
}

var errLargeDocument = fault.New(fault.TooLarge, "it is over the limit of %d MiB", maxDocument>>20)

func decodeJSON(data []byte, v any) error {
	if err := json.Unmarshal(data, v); err != nil {
		return fault.New(fault.Invalid, "it is malformed: %s", printable(err.Error()))
	}
	return nil
}

// sized holds a reader to the size that was stated for it. Its first error lasts.
type sized struct {
	ctx        context.Context
	r          io.Reader
	size, done int64
	err        error
}

func (s *sized) Read(p []byte) (n int, _ error) {
	if s.err == nil {
		s.err = s.ctx.Err()
	}
	if s.err != nil {
		return 0, s.err
	}
	n, s.err = s.r.Read(p)
	if s.done += int64(n); s.done > s.size {
		n, s.err = 0, fault.New(fault.Invalid, "it has more than the %d bytes that the image states, so it does not match its digest", s.size)
	} else if errors.Is(s.err, io.EOF) && s.done < s.size {
		s.err = fault.New(fault.Invalid, "it is truncated: it has %d of its %d bytes", s.done, s.size)
	}
	return n, s.err
}

// verified holds a reader to a digest.
type verified struct {
	r    io.Reader
	hash hash.Hash
	want v1.Hash
	kind string
}

func verify(r io.Reader, want v1.Hash, kind string) (io.Reader, error) {
	hash, err := v1.Hasher(want.Algorithm)
	if err != nil {
		return nil, fault.New(fault.Invalid, "the image states no %s for it", kind)
	}
	return &verified{r: r, hash: hash, want: want, kind: kind}, nil
}

func (v *verified) Read(p []byte) (int, error) {
	n, err := v.r.Read(p)
	v.hash.Write(p[:n])
	if err == io.EOF {
		if got := hex.EncodeToString(v.hash.Sum(nil)); got != v.want.Hex {
			return n, fault.New(fault.Invalid, "it does not match its %s, so it is damaged or was altered: expected %s, got %s:%s",
				v.kind, v.want, v.want.Algorithm, got)
		}
	}
	return n, err
}
