package atomicfile

import (
	"cmp"
	"io"
	"os"
)

// syncEvery is how much Fill writes before it sets the disk to work on it.
const syncEvery = 16 << 20

// Fill copies r into f. It syncs a long file while it writes, which leaves the caller's own
// Sync little to wait for. It reads and writes in the calling goroutine alone.
func Fill(f *os.File, r io.Reader) error {
	w := &filler{file: f}
	_, err := io.CopyBuffer(w, r, make([]byte, 128<<10))
	return cmp.Or(err, w.settle())
}

type filler struct {
	file     *os.File
	unsynced int
	syncing  chan error // nil unless a sync has yet to be heard from
}

func (w *filler) Write(p []byte) (int, error) {
	if w.unsynced >= syncEvery && (w.syncing == nil || len(w.syncing) > 0) {
		if err := w.settle(); err != nil {
			return 0, err
		}
		syncing := make(chan error, 1)
		w.unsynced, w.syncing = 0, syncing
		go func() { syncing <- w.file.Sync() }()
	}
	w.unsynced += len(p)
	return w.file.Write(p)
}

// settle returns the latest sync's error, which the kernel tells only once.
func (w *filler) settle() (err error) {
	if w.syncing != nil {
		err, w.syncing = <-w.syncing, nil
	}
	return err
}
