package backup

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"hash/crc32"
	"io"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/internal/archive"
)

const (
	// meanPart weighs what a changed row costs against the number of objects.
	meanPart    = 128 << 10
	partsAtOnce = 4
)

// part is some whole lines of a text.
type part struct {
	Ref    archive.Ref `json:"ref"`
	SHA256 string      `json:"sha256"`
	Bytes  int64       `json:"bytes"`
}

// spool takes a text one line at a time, and cuts it into parts. Where a part ends depends on
// that line alone, so lines that come or go leave the other parts as they were. It holds the
// text in a file, so that the database never waits for the bucket.
type spool struct {
	file  *os.File
	out   *bufio.Writer
	sum   hash.Hash
	open  int64 // the bytes since the last part
	parts []part
}

func newSpool(dir string) (*spool, error) {
	file, err := os.CreateTemp(dir, ".new-*")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // the data directory knows such a name as unfinished
	return &spool{file: file, out: bufio.NewWriterSize(file, meanPart), sum: sha256.New()}, nil
}

func (s *spool) Write(line []byte) (int, error) {
	s.sum.Write(line)
	if s.open += int64(len(line)); int(crc32.ChecksumIEEE(line)%meanPart) < len(line) {
		s.cut()
	}
	return s.out.Write(line)
}

func (s *spool) cut() {
	if s.open > 0 {
		s.parts = append(s.parts, part{SHA256: hex.EncodeToString(s.sum.Sum(nil)), Bytes: s.open})
	}
	s.open = 0
	s.sum.Reset()
}

// put returns all the parts, and sends those that are not among the known.
func (s *spool) put(ctx context.Context, hold *archive.Hold, known []part) ([]part, error) {
	s.cut()
	if err := s.out.Flush(); err != nil {
		return nil, err
	}
	refs := map[string]archive.Ref{}
	for _, p := range known {
		refs[p.SHA256] = p.Ref
	}
	puts, ctx := errgroup.WithContext(ctx)
	puts.SetLimit(partsAtOnce)
	var offset int64
	for i := range s.parts {
		p := &s.parts[i]
		text := io.NewSectionReader(s.file, offset, p.Bytes)
		if offset, p.Ref = offset+p.Bytes, refs[p.SHA256]; p.Ref == "" {
			puts.Go(func() (err error) {
				p.Ref, _, err = hold.PutStream(ctx, text)
				return err
			})
		}
	}
	return s.parts, puts.Wait()
}

func (s *spool) close() { s.file.Close() }

func copyParts(ctx context.Context, a *archive.Archive, w io.Writer, parts []part) error {
	for _, p := range parts {
		text, err := a.OpenStream(ctx, p.Ref)
		if err != nil {
			return err
		}
		_, err = io.Copy(w, text)
		if text.Close(); err != nil {
			return err
		}
	}
	return nil
}

// piped has read take what write gives. Once read returns, a write fails.
func piped(write func(io.Writer) error, read func(io.Reader) error) error {
	r, w := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		w.CloseWithError(write(w))
	}()
	err := read(r)
	r.Close()
	<-done
	return err
}
