package atomicfile

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"
)

func TestFillWritesAllThatItReads(t *testing.T) {
	data := make([]byte, 2*syncEvery+12345)
	rand.Read(data)
	for _, cut := range []error{nil, errors.New("cut")} {
		f, err := os.Create(filepath.Join(t.TempDir(), "file"))
		if err != nil {
			t.Fatal(err)
		}
		r := iotest.HalfReader(bytes.NewReader(data))
		if cut != nil {
			r = io.MultiReader(r, iotest.ErrReader(cut))
		}
		if err := errors.Join(Fill(f, r), f.Close()); !errors.Is(err, cut) {
			t.Errorf("got %v, want %v", err, cut)
		}
		if got, err := os.ReadFile(f.Name()); err != nil || !bytes.Equal(got, data) {
			t.Errorf("the file has %d bytes that are not the %d written, %v", len(got), len(data), err)
		}
	}
}

func TestFillReportsASyncThatFailed(t *testing.T) {
	r, w, err := os.Pipe() // which takes writes, and cannot be synced
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	defer w.Close()
	go func() { _, _ = io.Copy(io.Discard, r) }()
	err = Fill(w, iotest.HalfReader(bytes.NewReader(make([]byte, 2*syncEvery))))
	if failure, ok := errors.AsType[*os.PathError](err); !ok || failure.Op != "sync" {
		t.Errorf("got %v, want the error of a sync", err)
	}
}
