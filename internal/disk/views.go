package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/overlay"
)

// Views shows disks, each read-only over its base, in a directory whose mounts
// reach the mount namespaces that have it. All of its state is on the host. Calls
// for different names may run at once.
type Views struct {
	// Shared is that directory. It is a read-only mount, so only Views changes it.
	Shared string
	// Work is a directory beside it that only root can reach.
	Work string
	// Links is a directory in the pool. It holds a name for each disk on show.
	Links string
}

// entries is what Shared shows, by a path that can be written to.
func (v Views) entries() string { return filepath.Join(v.Work, "entries") }

func (v Views) layers() string { return filepath.Join(v.Work, "layers") }

// Path is the tree that is shown under name.
func (v Views) Path(name string) string { return filepath.Join(v.Shared, name) }

// File is the disk that is shown under name, even if its other names are gone.
func (v Views) File(name string) string { return filepath.Join(v.Links, name) }

// Create makes the empty directory. It must come before the namespaces do.
func (v Views) Create() error {
	err := errors.Join(
		os.MkdirAll(v.Shared, 0o700), os.MkdirAll(v.Links, 0o700), os.MkdirAll(v.layers(), 0o700),
		os.MkdirAll(v.entries(), 0o700), os.Chmod(v.entries(), 0o755))
	if err != nil {
		return err
	}
	if err := unix.Mount(v.entries(), v.Shared, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("mount %s: %w", v.Shared, err)
	}
	// Private first, to leave the peers of the mount that it was bound from.
	for _, flags := range []uintptr{unix.MS_REMOUNT | unix.MS_BIND | unix.MS_RDONLY | unix.MS_NODEV | unix.MS_NOSUID, unix.MS_PRIVATE, unix.MS_SHARED} {
		if err := unix.Mount("", v.Shared, "", flags, ""); err != nil {
			return errors.Join(fmt.Errorf("share %s: %w", v.Shared, err), unix.Unmount(v.Shared, unix.MNT_DETACH))
		}
	}
	return nil
}

// Exist reports whether Create has succeeded.
func (v Views) Exist() bool { return mounted(v.Shared) }

// List returns the names, with any that a crash left half made.
func (v Views) List() ([]string, error) { return namesIn(v.entries()) }

// Shows reports whether name shows the disk file.
func (v Views) Shows(name, file string) bool {
	shown, shownErr := os.Stat(v.File(name))
	wanted, wantedErr := os.Stat(file)
	return shownErr == nil && wantedErr == nil && os.SameFile(shown, wanted) && mounted(v.Path(name))
}

// Add shows a disk file of the pool, which it never writes to and which only host
// kernels may have written, over the tree at base. It replaces what name showed.
func (v Views) Add(name, base, file string) (err error) {
	if err := v.Remove(name); err != nil {
		return err
	}
	layer := filepath.Join(v.layers(), name)
	defer func() {
		if err = errors.Join(err, unmount(layer)); err != nil {
			err = errors.Join(err, v.Remove(name))
		}
	}()
	if err := errors.Join(os.Link(file, v.File(name)), unmount(layer)); err != nil {
		return err
	}
	if err := mountToRead(file, layer); err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(v.entries(), name), 0o755); err != nil {
		return err
	}
	return overlay.MountToRead(base, layer, v.Path(name))
}

// RemoveUnused is Remove, unless anything in any namespace has a file of the view
// open. It reports whether the view is gone.
func (v Views) RemoveUnused(name string) (bool, error) {
	if mounted(v.Path(name)) && errors.Is(unix.Unmount(v.Path(name), 0), unix.EBUSY) {
		return false, nil
	}
	return true, v.Remove(name)
}

// Remove takes a view away. Its files stay readable for those who have them open.
func (v Views) Remove(name string) error {
	if err := detach(v.Path(name)); err != nil {
		return err
	}
	for _, path := range []string{filepath.Join(v.entries(), name), v.File(name)} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Unmount removes every mount, and leaves the directories to the caller.
func (v Views) Unmount() error {
	halfMade, err := namesIn(v.layers())
	for _, name := range halfMade {
		err = errors.Join(err, unmount(filepath.Join(v.layers(), name)))
	}
	return errors.Join(err, detach(v.Shared))
}

// detach removes a mount, if there is one, with those below it.
func detach(target string) error {
	if !mounted(target) {
		return nil
	}
	if err := unix.Unmount(target, unix.MNT_DETACH); err != nil {
		return fmt.Errorf("unmount %s: %w", target, err)
	}
	return nil
}

// namesIn takes a missing directory for an empty one.
func namesIn(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}
