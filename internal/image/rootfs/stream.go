package rootfs

import (
	"context"
	"errors"
	"io"

	"github.com/roostvm/roost/internal/fault"
)

// stream is what a tar is read from. It charges for every byte, since headers and
// what follows the end marker can be endless too.
type stream struct {
	ctx      context.Context
	r        io.Reader
	meter    *meter
	needsEnd bool

	// starved is set once a read wanted more than there was, which archive/tar
	// takes for a proper end if it happens between entries.
	starved bool
	// err is a failure that is not the fault of the tar's format.
	err error
}

func (s *stream) Read(p []byte) (int, error) {
	if s.err != nil {
		return 0, s.err
	}
	n, err := s.r.Read(p)
	if err == io.EOF {
		s.starved = s.starved || n < len(p)
	} else {
		s.err = err
	}
	if s.charge(n) != nil {
		return 0, s.err
	}
	return n, err
}

func (s *stream) charge(n int) error {
	if s.err == nil {
		s.err = s.ctx.Err()
	}
	if s.err == nil {
		s.err = s.meter.addBytes(int64(n))
	}
	return s.err
}

// explain turns an error of archive/tar into one for a user.
func (s *stream) explain(err error) error {
	switch {
	case s.err != nil:
		return s.err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fault.New(fault.Invalid, "the tar of its files is truncated")
	}
	return fault.New(fault.Invalid, "the tar of its files is damaged: %v", err)
}

// content is a file's data. It charges for the holes of a sparse file, which are
// not in the stream but take room in the packed image.
type content struct {
	r io.Reader
	s *stream
}

func (c content) Read(p []byte) (int, error) {
	before := c.s.meter.bytes
	n, err := c.r.Read(p)
	if err != nil && err != io.EOF {
		return 0, c.s.explain(err)
	}
	if err := c.s.charge(n - int(c.s.meter.bytes-before)); err != nil {
		return 0, err
	}
	return n, err
}
