// Package volumes mounts a machine's volumes in its tree. Only the guest resolves
// their paths, so no link in that tree can lead the host anywhere.
package volumes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/wire"
)

// Table holds the volumes that have been mounted since the boot. Its zero value is
// ready for use.
type Table struct {
	mu sync.Mutex
	// paths are where the first so many of the volumes are, with links resolved.
	paths []string
	// writable are the tops of the filesystems that this kernel writes.
	writable []*os.File
	opened   []*opened // by place
}

// Mount mounts, in order, those of the volumes that it has not mounted yet. One
// that is still as it was made goes to the user. noLinks is for a user who must not
// become root, and who could lay a link that puts their files in place of root's.
func (t *Table) Mount(volumes []wire.Volume, user func() account.User, noLinks bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for place := len(t.paths); place < len(volumes); place++ {
		v := volumes[place]
		if err := t.mountLocked(place, v, user(), noLinks); err != nil {
			return &wire.Error{Code: wire.CodeVolume, Message: fmt.Sprintf("volume %s at %s: %v", v.Name, v.Path, err)}
		}
	}
	return nil
}

func (t *Table) mountLocked(place int, v wire.Volume, user account.User, noLinks bool) error {
	if link := linkIn(v.Path); noLinks && link != "" {
		return fmt.Errorf("%s is a link, and none is followed under the machine's privileges policy", link)
	}
	target, err := t.mountPointLocked(v.Path)
	if err != nil {
		return err
	}
	source, done, err := t.openLocked(place, v.ReadOnly)
	if err != nil {
		return err
	}
	defer done()
	if !v.ReadOnly {
		a := attributes{user.UID, user.GID, 0o755}
		if v.Open {
			a.mode = openMode
		}
		if err := inTop(source, func(d dir) error { return d.claim(a) }); err != nil {
			return err
		}
	}
	if err := unix.Mount(source, target, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	t.paths = append(t.paths, target)
	return nil
}

// linkIn returns the first link on the way to a clean, absolute path, or "".
func linkIn(path string) (link string) {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSymlink {
			link = path
		}
	}
	return link
}

// mountPointLocked makes the directory, and returns its path without links.
func (t *Table) mountPointLocked(path string) (string, error) {
	if err := makeDirs(path); err != nil {
		return "", err
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	if !wire.FitsVolume(target) {
		return "", fmt.Errorf("it leads to %s, which the machine needs", target)
	}
	if slices.ContainsFunc(t.paths, func(p string) bool { return strings.HasPrefix(p+"/", target+"/") }) {
		return "", fmt.Errorf("it leads to %s, where it would hide another volume", target)
	}
	return target, nil
}

// makeDirs gives each directory that it makes to the owner of the one above, so
// that the way to a volume in a home belongs to its user.
func makeDirs(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a directory", path)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s is a link to nothing", path)
	}
	if err := makeDirs(filepath.Dir(path)); err != nil {
		return err
	}
	var above unix.Stat_t
	if err := errors.Join(unix.Stat(filepath.Dir(path), &above), os.Mkdir(path, 0o755)); err != nil {
		return err
	}
	return os.Chown(path, int(above.Uid), int(above.Gid))
}

// Seal ends all writing to a VM's volumes and empties their journals, so that a
// reader has nothing to replay. The machine must be about to end.
func (t *Table) Seal() {
	t.mu.Lock()
	defer t.mu.Unlock()
	const ioctlFreeze = 0xc0045877 // unlike an unmount, it does not mind open files
	for _, top := range t.writable {
		_ = unix.IoctlSetInt(int(top.Fd()), ioctlFreeze, 0) // a failure costs only a replay
	}
}
