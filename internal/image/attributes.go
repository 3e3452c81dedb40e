package image

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

// markAttributes tells the agent whether a bootable tree has extended attributes,
// which a guest under gVisor cannot list.
func markAttributes(tree string) error {
	root, err := os.OpenRoot(tree)
	if err != nil {
		return err
	}
	defer root.Close()
	mark := strings.TrimPrefix(wire.AttributesMark, "/")
	if err := root.RemoveAll(mark); err != nil {
		return err
	}
	return filepath.WalkDir(tree, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		switch size, err := unix.Llistxattr(path, nil); {
		case errors.Is(err, unix.ENOTSUP):
			return nil
		case err != nil || size == 0:
			return err
		}
		if err := root.WriteFile(mark, nil, 0o644); err != nil {
			return err
		}
		return fs.SkipAll
	})
}
