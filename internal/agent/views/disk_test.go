package views

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/roostvm/roost/internal/wire"
)

func TestWritesLieOverALentDisk(t *testing.T) {
	for name, dir := range map[string]string{"in a file": t.TempDir(), "with no room for one": "/proc"} {
		t.Run(name, func(t *testing.T) {
			const blocks = 1001 // the last window is short
			source := rand.NewChaCha8([32]byte{})
			random := rand.New(source)
			original := make([]byte, blocks*blockSize)
			_, _ = source.Read(original) // never fails
			want := slices.Clone(original)

			// Every call breaks after a few reads, as one does when the server restarts.
			lender := NewLender()
			go func() {
				for reads := 0; t.Context().Err() == nil; {
					lender.Serve(t.Context().Done(), func(r wire.DiskRead, into []byte) error {
						if reads++; reads%7 == 0 {
							return errors.New("lost")
						} else if r.Key != "key" || r.Length > wire.MaxData || r.Offset+int64(r.Length) > int64(len(original)) {
							return ErrRefused
						}
						copy(into, original[r.Offset:])
						return nil
					})
				}
			}()
			lent := &readahead{size: int64(len(original)), read: func(p []byte, offset int64) error { return lender.readAt("key", p, offset) }}
			disk := newScratchDisk(dir, lent.readAt)
			defer disk.close()

			for range 2000 {
				first := random.IntN(blocks)
				part := want[first*blockSize : min(first+1<<random.IntN(8), blocks)*blockSize]
				if random.IntN(20) == 0 {
					_, _ = source.Read(part) // never fails
					disk.writeAt(part, int64(first*blockSize))
					continue
				}
				got := make([]byte, len(part))
				if err := disk.readAt(got, int64(first*blockSize)); err != nil || !bytes.Equal(got, part) {
					t.Fatalf("%d bytes from block %d are wrong: %v", len(part), first, err)
				}
			}
			if err := lender.readAt("another", make([]byte, blockSize), 0); !errors.Is(err, ErrRefused) {
				t.Errorf("a refused read gave %v", err)
			}
		})
	}
}
