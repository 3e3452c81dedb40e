package setup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/disk"
)

// Removal is what uninstalling does to a data directory.
type Removal struct {
	// Removed are roost's own files and trees, and Kept what others have put among them.
	Removed []string `json:"removed"`
	Kept    []string `json:"kept"`
	// Packages were installed by setup. They stay, since other software may have
	// come to rely on them.
	Packages []string `json:"packages"`
}

// certmagicNames are what the library makes in the directory of certificates.
var certmagicNames = []string{"acme", "certificates", "locks", "ocsp", "last_clean.json"}

// PlanRemoval says what Uninstall would do, and changes nothing.
func PlanRemoval(data datadir.Dir) (Removal, error) {
	r := Removal{Removed: []string{}, Kept: []string{}}
	if err := data.Check(); err != nil {
		return r, err
	}
	owned, others, err := data.Contents()
	if err != nil {
		return r, err
	}
	r.Kept = append(r.Kept, others...)
	for _, path := range owned {
		switch {
		case path == data.Certificates(): // where an operator may well put a certificate
			err = r.addSome(path, certmagicNames)
		case path == data.Pool() && installed(data.PoolFile()):
			r.Removed = append(r.Removed, path)
		case path == data.Pool(): // may be a filesystem that the operator mounted
			var areas []string
			for _, area := range disk.Areas {
				areas = append(areas, string(area))
			}
			err = r.addSome(path, areas)
		default:
			err = r.add(path)
		}
		if err != nil {
			return r, err
		}
	}
	r.Packages, err = installedPackages(data)
	return r, err
}

// add refuses a tree with a mount in it, whose files would go with the tree's.
func (r *Removal) add(path string) error {
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			r.Kept = append(r.Kept, target)
		}
	} else if mounts, err := mountsIn(path); err != nil {
		return err
	} else if len(mounts) > 0 {
		return fmt.Errorf("%s is a mount that roost did not make; unmount it, then try again", mounts[0].Mountpoint)
	}
	r.Removed = append(r.Removed, path)
	return nil
}

// addSome takes the named entries of dir, and dir itself if that leaves it of no use.
func (r *Removal) addSome(dir string, names []string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		r.Kept = append(r.Kept, dir) // not the directory that roost would have made
		return nil
	}
	var some Removal
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); !slices.Contains(names, e.Name()) {
			some.Kept = append(some.Kept, path)
		} else if err := some.add(path); err != nil {
			return err
		}
	}
	if len(some.Kept) == 0 {
		var st unix.Statx_t
		if err := unix.Statx(unix.AT_FDCWD, dir, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &st); err != nil {
			return &fs.PathError{Op: "stat", Path: dir, Err: err}
		}
		if st.Mode&unix.S_IFMT == unix.S_IFDIR && st.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 {
			some.Removed = []string{dir}
		} else {
			some.Kept = []string{dir}
		}
	}
	r.Removed, r.Kept = append(r.Removed, some.Removed...), append(r.Kept, some.Kept...)
	return nil
}

// Uninstall kills the machines of a data directory that has no server, releases
// the host, and deletes roost's files. After a failure it can be repeated.
func Uninstall(ctx context.Context, data datadir.Dir) (Removal, error) {
	setupLock, err := data.LockSetup()
	if err != nil {
		return Removal{}, err
	}
	defer setupLock.Close()
	lock, err := data.Lock()
	if err != nil {
		return Removal{}, err
	}
	defer lock.Close()
	if err := Release(ctx, data); err != nil {
		return Removal{}, err
	}
	r, err := PlanRemoval(data)
	if err != nil {
		return r, err
	}
	for _, path := range r.Removed {
		if err := os.RemoveAll(path); err != nil {
			return r, err
		}
	}
	// The directory stays if it holds more, or is a mount point.
	if err := unix.Rmdir(string(data)); err == nil {
		r.Removed = append(r.Removed, string(data))
	} else if !errors.Is(err, unix.ENOTEMPTY) && !errors.Is(err, unix.EBUSY) {
		return r, fmt.Errorf("remove %s: %w", data, err)
	}
	return r, nil
}
