package disk

import (
	"os"
	"path/filepath"

	"github.com/roostvm/roost/internal/overlay"
)

// Upper is the upper layer of the mounted disk.
func (o Overlay) Upper() string { return filepath.Join(o.disk(), overlay.UpperDir) }

// MountToRead is Mount for a disk file that must not be written to.
func (o Overlay) MountToRead(base, file string) error {
	if err := mountToRead(file, o.disk()); err != nil {
		return err
	}
	if err := os.MkdirAll(o.Root(), 0o700); err != nil {
		return err
	}
	return overlay.MountToRead(base, o.disk(), o.Root())
}
