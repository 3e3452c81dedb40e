package views

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const blockSize = 4096

// scratchDisk is a lent disk that can be written to, as replaying its journal
// does. The writes stay in the guest, so a snapshot has them along with the mount.
// All offsets and lengths are whole blocks.
type scratchDisk struct {
	original func(p []byte, offset int64) error
	// file has no name, and is on the machine's own disk. It may be nil.
	file *os.File
	end  int64
	// written is by offset in the disk.
	written map[int64]block
}

// block is in the file, or in memory if the machine's disk is full.
type block struct {
	at   int64
	data []byte
}

func newScratchDisk(dir string, original func([]byte, int64) error) *scratchDisk {
	file, _ := os.OpenFile(dir, unix.O_TMPFILE|os.O_RDWR, 0o600) // without it, writes go to memory
	return &scratchDisk{original: original, file: file, written: map[int64]block{}}
}

func (d *scratchDisk) close() { d.file.Close() }

func (d *scratchDisk) readAt(p []byte, offset int64) error {
	if err := d.original(p, offset); err != nil {
		return err
	}
	for part := range slices.Chunk(p, blockSize) {
		if b, ok := d.written[offset]; ok && b.data != nil {
			copy(part, b.data)
		} else if ok {
			if _, err := d.file.ReadAt(part, b.at); err != nil {
				return err
			}
		}
		offset += blockSize
	}
	return nil
}

func (d *scratchDisk) writeAt(p []byte, offset int64) {
	for part := range slices.Chunk(p, blockSize) {
		b, ok := d.written[offset]
		if !ok {
			b.at, d.end = d.end, d.end+blockSize
		}
		b.data = nil
		if _, err := d.file.WriteAt(part, b.at); err != nil {
			b.data = slices.Clone(part)
		}
		d.written[offset] = b
		offset += blockSize
	}
}
