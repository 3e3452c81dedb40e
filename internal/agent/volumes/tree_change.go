package volumes

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// uploadsDir is at a volume's top while files are on their way in. The next writer's boot
// removes what a crash leaves of it.
const uploadsDir = ".roost-uploads"

// firstUser is given a volume that no machine has had: the usual id of an image's user.
const firstUser = 1000

// uploads counts those in progress in one volume.
type uploads struct {
	mu    sync.Mutex
	count int
}

// attributes are a file's owner and mode.
type attributes struct{ uid, gid, mode uint32 }

func attributesOf(info fs.FileInfo) attributes {
	e := entryOf("", info)
	return attributes{e.UID, e.GID, e.Mode}
}

// with drops the set-id bits that were meant for another owner, as chown does.
func (a attributes) with(wanted wire.VolumeAttributes) attributes {
	if wanted.UID != nil && *wanted.UID != a.uid {
		a.uid, a.mode = *wanted.UID, a.mode&^unix.S_ISUID
	}
	if wanted.GID != nil && *wanted.GID != a.gid {
		a.gid, a.mode = *wanted.GID, a.mode&^unix.S_ISGID
	}
	if wanted.Mode != nil {
		a.mode = *wanted.Mode
	}
	return a
}

func (a attributes) applyTo(f *os.File) error {
	if err := f.Chown(int(a.uid), int(a.gid)); err != nil {
		return err
	}
	return unix.Fchmod(int(f.Fd()), a.mode)
}

// change runs f on a volume that has an owner, and syncs what it did.
func (t *Tree) change(p string, f func(name, shown string) (wire.VolumeEntry, error)) (wire.VolumeEntry, error) {
	return at(p, func(name, shown string) (none wire.VolumeEntry, _ error) {
		top, err := t.root.Open(".")
		if err != nil {
			return none, err
		}
		defer top.Close()
		t.uploads.mu.Lock()
		if untouched(top) {
			err = attributes{firstUser, firstUser, openMode}.applyTo(top)
		}
		t.uploads.mu.Unlock()
		if err != nil {
			return none, err
		}
		e, err := f(name, shown)
		if err == nil && t.device {
			err = unix.Syncfs(int(top.Fd()))
		}
		return e, err
	})
}

func (t *Tree) openDir(name string) (*os.File, error) {
	return t.root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
}

// MakeDir makes a directory, and with Force those above it.
func (t *Tree) MakeDir(c wire.VolumeChange) (wire.VolumeEntry, error) {
	return t.change(c.Path, func(name, shown string) (wire.VolumeEntry, error) {
		var err error
		if c.Force {
			err = t.makeDirs(name, c.VolumeAttributes)
		} else {
			err = t.makeDir(name, c.VolumeAttributes)
		}
		if err != nil {
			return wire.VolumeEntry{}, err
		}
		return t.stat(name, shown)
	})
}

func (t *Tree) makeDir(name string, wanted wire.VolumeAttributes) error {
	if name == "." {
		return unix.EEXIST
	}
	above, err := t.root.Stat(path.Dir(name))
	if err != nil {
		return err
	}
	if err := t.root.Mkdir(name, 0o700); err != nil {
		return err
	}
	dir, err := t.openDir(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	inherited := attributesOf(above)
	inherited.mode &= 0o777 | unix.S_ISGID
	return inherited.with(wanted).applyTo(dir)
}

// makeDirs gives the wanted owner to all that it makes, and the wanted mode to the last.
func (t *Tree) makeDirs(name string, wanted wire.VolumeAttributes) error {
	err := t.makeDir(name, wanted)
	if errors.Is(err, unix.ENOENT) {
		if err = t.makeDirs(path.Dir(name), wire.VolumeAttributes{UID: wanted.UID, GID: wanted.GID}); err == nil {
			err = t.makeDir(name, wanted)
		}
	}
	if errors.Is(err, unix.EEXIST) {
		if info, missing := t.root.Stat(name); missing != nil || info.IsDir() {
			return missing
		}
	}
	return err
}

// Write makes a file of all that r holds, or leaves the old one as it was.
func (t *Tree) Write(c wire.VolumeChange, r io.Reader) (wire.VolumeEntry, error) {
	return t.change(c.Path, func(name, shown string) (none wire.VolumeEntry, _ error) {
		if c.Force {
			if err := t.makeDirs(path.Dir(name), wire.VolumeAttributes{UID: c.UID, GID: c.GID}); err != nil {
				return none, err
			}
		}
		name, old, err := t.follow(name)
		if err != nil {
			return none, err
		}
		if old != nil {
			if err := requireFile(shown, old, nil); err != nil {
				return none, err
			} else if !c.Force {
				return none, errno.New(unix.EEXIST, "%s exists; use force to replace it", shown)
			}
		}
		above, base := path.Split(name)
		dir, err := t.openDir(above + ".")
		if err != nil {
			return none, err
		}
		defer dir.Close()
		model, keep := old, uint32(0o7777)
		if old == nil {
			if model, err = dir.Stat(); err != nil {
				return none, err
			}
			keep = 0o666
		}
		a := attributesOf(model)
		a.mode &= keep
		info, err := t.upload(r, a.with(c.VolumeAttributes), dir, base, c.Force)
		if err != nil {
			return none, err
		}
		return entryOf(shown, info), nil
	})
}

// follow resolves the links at the end of a name, to a file that need not exist. It cleans
// no path: only the root knows where ".." leads after a link.
func (t *Tree) follow(name string) (string, fs.FileInfo, error) {
	const maxLinks = 8 // as many as a root follows
	for range maxLinks + 1 {
		info, err := t.root.Lstat(name)
		if errors.Is(err, fs.ErrNotExist) {
			return name, nil, nil
		} else if err != nil || info.Mode().Type() != fs.ModeSymlink {
			return name, info, err
		}
		target, err := t.root.Readlink(name)
		if err != nil {
			return "", nil, err
		} else if strings.HasPrefix(target, "/") {
			return "", nil, &fs.PathError{Op: "follow", Path: name, Err: errOutside}
		}
		dir, _ := path.Split(name)
		name = dir + target
	}
	return "", nil, unix.ELOOP
}

// upload fills a file aside, and then moves it to base in dir.
func (t *Tree) upload(r io.Reader, a attributes, dir *os.File, base string, replace bool) (fs.FileInfo, error) {
	aside, err := t.beginUpload()
	if err != nil {
		return nil, err
	}
	defer t.endUpload(aside)
	name := rand.Text()
	fd, err := unix.Openat(int(aside.Fd()), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Unlinkat(int(aside.Fd()), name, 0) }() // fails once it is in its place
	f := os.NewFile(uintptr(fd), name)
	defer f.Close()
	// Hiding ReadFrom keeps the copy on our buffer.
	if _, err := io.CopyBuffer(struct{ io.Writer }{f}, r, make([]byte, wire.MaxData)); err != nil {
		return nil, err
	}
	if err := cmp.Or(a.applyTo(f), f.Sync()); err != nil {
		return nil, err
	}
	flags := uint(unix.RENAME_NOREPLACE)
	if replace {
		flags = 0
	}
	if err := unix.Renameat2(int(aside.Fd()), name, int(dir.Fd()), base, flags); err != nil {
		return nil, err
	}
	return f.Stat()
}

func (t *Tree) beginUpload() (*os.File, error) {
	t.uploads.mu.Lock()
	defer t.uploads.mu.Unlock()
	if err := t.root.Mkdir(uploadsDir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	aside, err := t.openDir(uploadsDir)
	if err == nil {
		t.uploads.count++
	}
	return aside, err
}

func (t *Tree) endUpload(aside *os.File) {
	t.uploads.mu.Lock()
	defer t.uploads.mu.Unlock()
	aside.Close()
	if t.uploads.count--; t.uploads.count == 0 {
		_ = t.root.RemoveAll(uploadsDir) // the next boot tries again
	}
}

// Update sets the owner and the mode of a file, or of a link's target.
func (t *Tree) Update(c wire.VolumeChange) (wire.VolumeEntry, error) {
	return t.change(c.Path, func(name, shown string) (none wire.VolumeEntry, _ error) {
		info, err := t.root.Stat(name)
		if err != nil || !info.IsDir() {
			if err := requireFile(shown, info, err); err != nil {
				return none, err
			}
		}
		f, err := t.root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
		if err != nil {
			return none, err
		}
		defer f.Close()
		if err := attributesOf(info).with(c.VolumeAttributes).applyTo(f); err != nil {
			return none, err
		}
		if info, err = f.Stat(); err != nil {
			return none, err
		}
		return entryOf(shown, info), nil
	})
}

// Remove deletes a file, a link or a tree, and describes what it was.
func (t *Tree) Remove(p string) (wire.VolumeEntry, error) {
	return t.change(p, func(name, shown string) (wire.VolumeEntry, error) {
		if name == "." {
			return wire.VolumeEntry{}, errno.New(unix.EINVAL, "the top of a volume cannot be removed; remove its entries, or destroy the volume")
		}
		e, err := t.stat(name, shown)
		if err != nil {
			return e, err
		}
		return e, t.root.RemoveAll(name)
	})
}
