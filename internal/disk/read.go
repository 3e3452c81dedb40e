package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/overlay"
)

// Where ext4's superblock says that the journal must be replayed.
const (
	incompatibleFeatures = 1024 + 0x60
	needsRecovery        = 0x4
)

func needsReplay(file *os.File) (bool, error) {
	var features [4]byte
	_, err := file.ReadAt(features[:], incompatibleFeatures)
	return binary.LittleEndian.Uint32(features[:])&needsRecovery != 0, err
}

// mountToRead mounts a disk of the pool read-only and never writes to it. The
// file must be one that only host kernels have written.
func mountToRead(path, target string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if needed, err := needsReplay(file); err != nil {
		return err
	} else if !needed {
		return mountOpenFile(file, target, "ext4", unix.MS_RDONLY, "noload")
	}
	// The journal is replayed in a clone that has no name, and so ends with the mount.
	clone, err := os.OpenFile(filepath.Dir(path), unix.O_TMPFILE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer clone.Close()
	if err := unix.IoctlFileClone(int(clone.Fd()), int(file.Fd())); err != nil {
		return fmt.Errorf("clone %s: %w", path, err)
	}
	return mountOpenFile(clone, target, "ext4", unix.MS_RDONLY, "")
}

// OpenUpper opens the upper layer of a disk file, which it never writes to and
// which only host kernels may have written. The filesystem is mounted in o for
// a moment, and ends when the result is closed.
func (o Overlay) OpenUpper(file string) (*os.File, error) {
	if err := mountToRead(file, o.disk()); err != nil {
		return nil, err
	}
	upper, err := os.Open(filepath.Join(o.disk(), overlay.UpperDir))
	if err := errors.Join(err, unmount(o.disk())); err != nil {
		upper.Close()
		return nil, err
	}
	return upper, nil
}
