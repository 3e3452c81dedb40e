package system

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

// basicDevices are always allowed, as are terminals.
var basicDevices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"}

// deviceNode is one that has been removed. Its name is relative to its tree.
type deviceNode struct {
	name string
	stat unix.Stat_t
}

// hideDevices leaves only the nodes that are allowed, since gVisor has no device
// controller. Beside /dev it has one devtmpfs, which anyone can mount in a user
// namespace.
func (c *confinement) hideDevices(want wire.Confinement) error {
	if err := c.hidden.update("/dev", want); err != nil {
		return err
	}
	private, err := os.MkdirTemp("/dev", ".roost")
	if err != nil {
		return err
	}
	defer os.Remove(private)
	target := filepath.Join(private, "mount")
	defer os.Remove(target)
	if err := mount("devtmpfs", target, ""); err != nil {
		return err
	}
	return errors.Join(c.hiddenInDevtmpfs.update(target, want), unix.Unmount(target, unix.MNT_DETACH))
}

// hiddenNodes are those that one tree of devices lacks.
type hiddenNodes []deviceNode

// update removes from the tree at root the nodes that are not allowed, and puts back
// those that are.
func (h *hiddenNodes) update(root string, want wire.Confinement) (err error) {
	allowed := func(name string) bool {
		return !want.LimitDevices || slices.Contains(basicDevices, "/dev/"+name) || slices.Contains(want.Devices, "/dev/"+name)
	}
	*h = slices.DeleteFunc(*h, func(n deviceNode) bool {
		if !allowed(n.name) {
			return false
		}
		if failure := n.create(filepath.Join(root, n.name)); !errors.Is(failure, fs.ErrExist) {
			err = errors.Join(err, failure)
		}
		return true
	})
	return errors.Join(err, filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, root+"/")
		switch {
		case err != nil:
			return err
		case d.IsDir() && (name == "pts" || name == "shm"):
			return fs.SkipDir
		case d.Type()&fs.ModeDevice == 0 || allowed(name):
			return nil
		}
		n := deviceNode{name: name}
		if err := errors.Join(unix.Lstat(path, &n.stat), os.Remove(path)); err != nil {
			return err
		}
		*h = append(*h, n)
		return nil
	}))
}

func (n deviceNode) create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := unix.Mknod(path, n.stat.Mode, int(n.stat.Rdev)); err != nil {
		return err
	}
	return errors.Join(unix.Chmod(path, n.stat.Mode&0o777), os.Chown(path, int(n.stat.Uid), int(n.stat.Gid)))
}
