// Package exportfile writes and reads a machine as one file. docs/export.md has the format.
//
// A file is a header and frames. Each frame ends with the SHA-256 of all that comes
// before, so a reader hands on no byte that it has not checked.
package exportfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"io"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/fault"
)

// Version is the format that this build writes, and the newest that it reads.
const Version = 1

const magic = "ROOSTEXPORT\n"

// The kinds of frames. A failure takes the place of all that would have followed.
const (
	kindManifest = 'M'
	kindImage    = 'I'
	kindChanges  = 'C'
	kindEnd      = 'E'
	kindFailure  = 'X'
)

// maxPayload leaves a manifest room for the largest egress policy.
const maxPayload = 8 << 20

var (
	errEmpty   = fault.New(fault.Invalid, "the file is empty; make one with: roost export NAME")
	errForeign = fault.New(fault.Invalid, "the file is not an export of a machine; for a container image, run: roost image import FILE")
	errCut     = fault.New(fault.Invalid, "the export is cut short; copy or export it again")
)

func damaged(format string, args ...any) error {
	return fault.New(fault.Invalid, "the export is damaged: "+format+"; copy or export it again", args...)
}

// frameWriter fails for good once it has failed.
type frameWriter struct {
	w   io.Writer
	sum hash.Hash
	err error
}

func newFrameWriter(w io.Writer) *frameWriter {
	f := &frameWriter{w: w, sum: sha256.New()}
	f.put(binary.BigEndian.AppendUint32([]byte(magic), Version))
	return f
}

func (f *frameWriter) put(p []byte) {
	if f.err == nil {
		f.sum.Write(p)
		_, f.err = f.w.Write(p)
	}
}

func (f *frameWriter) write(kind byte, payload []byte) error {
	f.put(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(payload))))
	f.put(payload)
	f.put(f.sum.Sum(nil))
	return f.err
}

// frameReader is at one frame, which it has checked. It fails for good once it has failed.
type frameReader struct {
	r      io.Reader
	sum    hash.Hash
	offset int64
	buffer []byte

	kind byte
	// payload is what has not been taken yet.
	payload []byte
	err     error
}

// newFrameReader reads the header and the first frame.
func newFrameReader(r io.Reader) (*frameReader, error) {
	f := &frameReader{r: r, sum: sha256.New()}
	header := make([]byte, len(magic)+4)
	err := f.fill(header)
	version := binary.BigEndian.Uint32(header[len(magic):])
	switch begins := string(header[:f.offset]); {
	case f.offset == 0 && errors.Is(err, errCut):
		return nil, errEmpty
	case !strings.HasPrefix(begins, magic) && !strings.HasPrefix(magic, begins):
		return nil, errForeign
	case err != nil:
		return nil, err
	case version == 0:
		return nil, damaged("it has no format version")
	case version > Version:
		return nil, fault.New(fault.Invalid, "the export has format %d, and this roost reads up to format %d; upgrade it", version, Version)
	}
	return f, f.next()
}

func (f *frameReader) fill(p []byte) error {
	n, err := io.ReadFull(f.r, p)
	f.sum.Write(p[:n])
	if f.offset += int64(n); err == io.EOF || err == io.ErrUnexpectedEOF { // one that wraps them says more
		return errCut
	}
	return err
}

func (f *frameReader) next() error {
	if f.err == nil {
		f.err = f.read()
	}
	return f.err
}

func (f *frameReader) read() error {
	var (
		head [5]byte
		sum  [sha256.Size]byte
	)
	start := f.offset
	if err := f.fill(head[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(head[1:])
	if size > maxPayload {
		return damaged("the frame at byte %d has an impossible length", start)
	}
	f.buffer = slices.Grow(f.buffer[:0], int(size))[:size]
	if err := f.fill(f.buffer); err != nil {
		return err
	}
	want := f.sum.Sum(nil)
	if err := f.fill(sum[:]); err != nil {
		return err
	}
	switch {
	case !bytes.Equal(sum[:], want):
		return damaged("the checksum of bytes %d to %d is wrong", start, f.offset)
	case head[0] == kindFailure:
		return fault.New(fault.Invalid, "the export failed midway: %.500s", strings.ToValidUTF8(string(f.buffer), "?"))
	}
	f.kind, f.payload = head[0], f.buffer
	return nil
}

// skip passes over the frames of a kind.
func (f *frameReader) skip(kind byte) error {
	for f.err == nil && f.kind == kind {
		f.err = f.read()
	}
	return f.err
}

// end passes over the sections that are left, and fails unless the file was whole.
func (f *frameReader) end(sections ...byte) error {
	for _, kind := range sections {
		if err := f.skip(kind); err != nil {
			return err
		}
	}
	if f.kind != kindEnd {
		return damaged("a frame of the kind %q is out of place", f.kind)
	}
	switch err := f.fill(make([]byte, 1)); {
	case err == nil:
		return damaged("something follows its end")
	case !errors.Is(err, errCut):
		return err
	}
	return nil
}
