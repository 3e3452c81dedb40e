package build

import (
	"archive/tar"
	"errors"
	"io"
)

// minHeaderBytes is what an archive's headers may take beyond its limit.
const minHeaderBytes = 16 << 20

var errMostlyHeaders = errors.New("its headers are over the limit")

// entries reads a tar archive, and bounds all that Next passes over: headers,
// padding and unread data. Compressed, those cost their sender almost nothing.
type entries struct {
	*tar.Reader
	source headerBudget
}

func newEntries(archive io.Reader, limit int64) *entries {
	e := &entries{source: headerBudget{r: archive, left: limit + minHeaderBytes}}
	e.Reader = tar.NewReader(&e.source)
	return e
}

func (e *entries) Next() (*tar.Header, error) {
	e.source.counting = true
	defer func() { e.source.counting = false }()
	return e.Reader.Next()
}

type headerBudget struct {
	r        io.Reader
	left     int64
	counting bool
}

func (b *headerBudget) Read(p []byte) (int, error) {
	if b.left < 0 {
		return 0, errMostlyHeaders
	}
	n, err := b.r.Read(p)
	if b.counting {
		b.left -= int64(n)
	}
	return n, err
}
