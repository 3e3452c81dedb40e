package system

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

// basicDevices are always allowed, as are terminals.
var basicDevices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"}

type deviceNode struct {
	path string
	stat unix.Stat_t
}

// hideDevices removes from /dev the nodes that are not allowed, and puts back those
// that are. gVisor has no device controller.
func (c *confinement) hideDevices(want wire.Confinement) (err error) {
	allowed := func(path string) bool {
		return !want.LimitDevices || slices.Contains(basicDevices, path) || slices.Contains(want.Devices, path)
	}
	c.hidden = slices.DeleteFunc(c.hidden, func(n deviceNode) bool {
		if !allowed(n.path) {
			return false
		}
		if failure := n.create(); !errors.Is(failure, fs.ErrExist) {
			err = errors.Join(err, failure)
		}
		return true
	})
	return errors.Join(err, filepath.WalkDir("/dev", func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case path == "/dev/pts" || path == "/dev/shm":
			return fs.SkipDir
		case d.Type()&fs.ModeDevice == 0 || allowed(path):
			return nil
		}
		n := deviceNode{path: path}
		if err := errors.Join(unix.Lstat(path, &n.stat), os.Remove(path)); err != nil {
			return err
		}
		c.hidden = append(c.hidden, n)
		return nil
	}))
}

func (n deviceNode) create() error {
	if err := os.MkdirAll(filepath.Dir(n.path), 0o755); err != nil {
		return err
	}
	if err := unix.Mknod(n.path, n.stat.Mode, int(n.stat.Rdev)); err != nil {
		return err
	}
	return errors.Join(unix.Chmod(n.path, n.stat.Mode&0o777), os.Chown(n.path, int(n.stat.Uid), int(n.stat.Gid)))
}
