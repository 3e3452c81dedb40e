package filelock

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestAWriterWaitsForEveryReader(t *testing.T) {
	path := filepath.Join(t.TempDir(), "disk")
	open := func() *os.File {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { file.Close() })
		return file
	}
	first, second, writer := open(), open(), open()
	if err := errors.Join(Await(t.Context(), first, Shared, 0), Await(t.Context(), second, Shared, 0)); err != nil {
		t.Fatalf("two readers: %v", err)
	}
	first.Close()
	if err := Await(t.Context(), writer, Exclusive, 10*time.Millisecond); err == nil || !strings.Contains(err.Error(), path+" is still in use") {
		t.Errorf("beside a reader: got %v, want the file named as in use", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Await(ended, writer, Exclusive, time.Hour); !errors.Is(err, context.Canceled) {
		t.Errorf("after its context: got %v, want that context's error", err)
	}
	go second.Close()
	if err := Await(t.Context(), writer, Exclusive, time.Minute); err != nil {
		t.Errorf("after the last reader: %v", err)
	}
}
