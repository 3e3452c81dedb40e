package exportfile

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
)

const (
	// frameBytes is how much of a section goes into one frame.
	frameBytes = 256 << 10
	// windowBytes bounds the memory of the compression, at both ends.
	windowBytes = 8 << 20
)

// Contents is what a file is made of. Both functions write a tar of the package tartree/layer.
type Contents struct {
	Manifest       Manifest
	Image, Changes func(io.Writer) error
	// Explain, if set, puts their errors into words for the file's reader.
	Explain func(error) error
}

// Write writes a file. If it fails midway, what it has written says so to every reader.
func Write(w io.Writer, c Contents) error {
	manifest, err := json.Marshal(c.Manifest)
	if err != nil {
		return err
	}
	f := newFrameWriter(w)
	if err = f.write(kindManifest, manifest); err == nil {
		err = writeSection(f, kindImage, c.Image)
	}
	if err == nil {
		err = writeSection(f, kindChanges, c.Changes)
	}
	if err == nil {
		return f.write(kindEnd, nil)
	}
	if c.Explain != nil {
		err = c.Explain(err)
	}
	_ = f.write(kindFailure, []byte(err.Error())) // without it the file is cut short, which is refused too
	return err
}

func writeSection(f *frameWriter, kind byte, produce func(io.Writer) error) error {
	frames := bufio.NewWriterSize(sectionWriter{f, kind}, frameBytes)
	packed, err := zstd.NewWriter(frames, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(windowBytes))
	if err != nil {
		return err
	}
	if err := produce(packed); err != nil {
		return err
	}
	if err := packed.Close(); err != nil {
		return err
	}
	return frames.Flush()
}

type sectionWriter struct {
	frames *frameWriter
	kind   byte
}

func (s sectionWriter) Write(p []byte) (int, error) {
	for payload := range slices.Chunk(p, frameBytes) {
		if err := s.frames.write(s.kind, payload); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// Reader reads an untrusted file from front to back. Its errors are faults, but for
// those of its source.
type Reader struct {
	Manifest Manifest
	frames   *frameReader
}

// Open reads a file's manifest.
func Open(source io.Reader) (*Reader, error) {
	f, err := newFrameReader(source)
	if err != nil {
		return nil, err
	}
	r := &Reader{frames: f}
	if f.kind != kindManifest {
		return nil, damaged("it has no manifest")
	}
	if err := json.Unmarshal(f.payload, &r.Manifest); err != nil {
		return nil, damaged("its manifest cannot be read: %.200v", err)
	}
	return r, f.next()
}

// ReadImage calls use with the image's tar. It may be left out.
func (r *Reader) ReadImage(use func(tar io.Reader) error) error { return r.readSection(kindImage, use) }

// ReadChanges calls use with the tar of the changes, and succeeds only if the whole file is good.
func (r *Reader) ReadChanges(use func(tar io.Reader) error) error {
	if err := r.frames.skip(kindImage); err != nil {
		return err
	}
	if err := r.readSection(kindChanges, use); err != nil {
		return err
	}
	return r.frames.end(kindChanges)
}

func (r *Reader) readSection(kind byte, use func(io.Reader) error) error {
	unpacked, err := zstd.NewReader(sectionReader{r.frames, kind},
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(windowBytes), zstd.WithDecoderMaxMemory(windowBytes))
	if err != nil {
		return err
	}
	defer unpacked.Close()
	err = use(explainedReader{unpacked, r.frames})
	return cmp.Or(r.frames.err, err)
}

// sectionReader ends at the first frame of another kind.
type sectionReader struct {
	frames *frameReader
	kind   byte
}

func (s sectionReader) Read(p []byte) (int, error) {
	f := s.frames
	for f.err == nil && f.kind == s.kind && len(f.payload) == 0 {
		f.err = f.read()
	}
	if f.err != nil || f.kind != s.kind {
		return 0, cmp.Or(f.err, io.EOF)
	}
	n := copy(p, f.payload)
	f.payload = f.payload[n:]
	return n, nil
}

// explainedReader blames the file for the decompressor's errors.
type explainedReader struct {
	r      io.Reader
	frames *frameReader
}

func (e explainedReader) Read(p []byte) (int, error) {
	n, err := e.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = cmp.Or(e.frames.err, damaged("its files cannot be decompressed: %v", err))
	}
	return n, err
}

// Copy copies a file, and succeeds only if it is whole.
func Copy(w io.Writer, source io.Reader) (Manifest, error) {
	r, err := Open(io.TeeReader(source, w))
	if err != nil {
		return Manifest{}, err
	}
	return r.Manifest, r.frames.end(kindImage, kindChanges)
}
