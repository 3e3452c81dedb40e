package oci

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"

	"github.com/roostvm/roost/internal/fault"
)

// maxWindow bounds the memory that a stream may ask of its decoder. It is enough
// for "zstd --long" and "xz -9".
const maxWindow = 128 << 20

// Decompress reads gzip, zstd, xz, bzip2 or plain data. It goes by the data, since
// media types and file names are often wrong.
func Decompress(r io.Reader) (io.ReadCloser, error) {
	d := &decoder{source: source{r: r}, close: func() {}}
	buffered := bufio.NewReaderSize(&d.source, 128<<10)
	head, _ := buffered.Peek(10) // a failure comes again
	var err error
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b\x08")):
		d.r, err = gzip.NewReader(buffered)
	case isZstd(head):
		var z *zstd.Decoder
		if z, err = zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxWindow)); err == nil {
			d.r, d.close = z, z.Close
		}
	case bytes.HasPrefix(head, []byte("\xfd7zXZ\x00")):
		d.r, err = xz.NewReader(buffered, maxWindow)
	case bytes.HasPrefix(head, []byte("BZh")) && bytes.HasSuffix(head, []byte("1AY&SY")):
		d.r = bzip2.NewReader(buffered)
	default:
		d.r = buffered
	}
	if err != nil {
		return nil, d.explain(err)
	}
	return d, nil
}

func isZstd(head []byte) bool {
	skippable := len(head) >= 4 && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18"
	return skippable || bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd"))
}

// source remembers how a reader ended, to tell its failure from a decoder's.
type source struct {
	r   io.Reader
	err error
}

func (s *source) Read(p []byte) (n int, _ error) {
	if s.err == nil {
		n, s.err = s.r.Read(p)
	}
	return n, s.err
}

type decoder struct {
	source source
	r      io.Reader
	close  func()
}

func (d *decoder) Read(p []byte) (int, error) {
	n, err := d.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = d.explain(err)
	}
	return n, err
}

func (d *decoder) Close() error {
	d.close()
	return nil
}

func (d *decoder) explain(err error) error {
	switch {
	case d.source.err != nil && !errors.Is(d.source.err, io.EOF):
		return d.source.err
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, xz.ErrBuf):
		return fault.New(fault.Invalid, "the compressed data is truncated")
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded), errors.Is(err, xz.ErrMemlimit):
		return fault.New(fault.TooLarge, "the compressed data needs a window of over %d MiB; compress it with a smaller one", maxWindow>>20)
	}
	return fault.New(fault.Invalid, "the compressed data is damaged: %v", err)
}
