package volumes

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// uploadsDir is at a volume's top while files are on their way in. The next writer's boot
// removes what a crash leaves of it.
const uploadsDir = ".roost-uploads"

var errReserved = errno.New(unix.EINVAL, "/%s is kept for uploads in progress; choose another name", uploadsDir)

// firstUser is given a volume that no machine has had: the usual id of an image's user.
const firstUser = 1000

// uploads counts those in progress in one volume.
type uploads struct {
	mu    sync.Mutex
	count int
	// making keeps one call from taking after a directory that another has half made.
	making sync.Mutex
}

// attributes are a file's owner and mode.
type attributes struct{ uid, gid, mode uint32 }

// attributesOf keeps the bits of the mode that are in mask.
func attributesOf(st unix.Stat_t, mask uint32) attributes {
	return attributes{st.Uid, st.Gid, st.Mode & mask}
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
func (t *Tree) change(p string, f func(p string) (wire.VolumeEntry, error)) (e wire.VolumeEntry, err error) {
	err = at(p, func(p string) error {
		t.uploads.mu.Lock()
		err := t.top.claim(attributes{firstUser, firstUser, openMode})
		t.uploads.mu.Unlock()
		if err == nil {
			e, err = f(p)
		}
		if err == nil && t.device {
			err = unix.Syncfs(t.top.fd())
		}
		return err
	})
	return e, err
}

// MakeDir makes a directory, and with Force those above it.
func (t *Tree) MakeDir(c wire.VolumeChange) (wire.VolumeEntry, error) {
	return t.change(c.Path, func(p string) (wire.VolumeEntry, error) {
		t.uploads.making.Lock()
		defer t.uploads.making.Unlock()
		makeDir := t.makeDirLocked
		if c.Force {
			makeDir = t.makeDirsLocked
		}
		if err := makeDir(p, c.VolumeAttributes); err != nil {
			return wire.VolumeEntry{}, err
		}
		return t.stat(p, true)
	})
}

func (t *Tree) makeDirLocked(p string, wanted wire.VolumeAttributes) error {
	return t.in(p, false, func(d dir, name string) error {
		above, err := fstat(d.File)
		if err != nil {
			return err
		}
		if err := unix.Mkdirat(d.fd(), name, 0o700); err != nil {
			return err
		}
		made, err := d.OpenDir(name)
		if err != nil {
			return err
		}
		defer made.Close()
		return attributesOf(above, 0o777|unix.S_ISGID).with(wanted).applyTo(made.File)
	})
}

func (t *Tree) makeDirs(p string, wanted wire.VolumeAttributes) error {
	t.uploads.making.Lock()
	defer t.uploads.making.Unlock()
	return t.makeDirsLocked(p, wanted)
}

// makeDirsLocked gives the wanted owner to all that it makes, and the wanted mode to the last.
func (t *Tree) makeDirsLocked(p string, wanted wire.VolumeAttributes) error {
	err := t.makeDirLocked(p, wanted)
	if errors.Is(err, unix.ENOENT) && p != "/" {
		if err = t.makeDirsLocked(path.Dir(p), wire.VolumeAttributes{UID: wanted.UID, GID: wanted.GID}); err == nil {
			err = t.makeDirLocked(p, wanted)
		}
	}
	if errors.Is(err, unix.EEXIST) {
		if e, missing := t.stat(p, true); missing != nil || e.Type == wire.TypeDirectory {
			return missing
		}
	}
	return err
}

// Write makes a file of all that r holds, or leaves the old one as it was.
func (t *Tree) Write(c wire.VolumeChange, r io.Reader) (wire.VolumeEntry, error) {
	return t.change(c.Path, func(p string) (e wire.VolumeEntry, err error) {
		if c.Force {
			if err := t.makeDirs(path.Dir(p), wire.VolumeAttributes{UID: c.UID, GID: c.GID}); errors.Is(err, unix.EEXIST) {
				return e, unix.ENOTDIR
			} else if err != nil {
				return e, err
			}
		}
		err = t.in(p, true, func(d dir, name string) error {
			model, err := d.lstat(name)
			mask := uint32(0o7777)
			if errors.Is(err, unix.ENOENT) {
				model, err = fstat(d.File)
				mask = 0o666
			} else if err = cmp.Or(err, requireFile(p, model)); err == nil && !c.Force {
				err = errno.New(unix.EEXIST, "%s exists; use force to replace it", p)
			}
			if err != nil {
				return err
			}
			st, err := t.upload(r, attributesOf(model, mask).with(c.VolumeAttributes), d, name, c.Force)
			e = entryOf(p, st)
			return err
		})
		return e, err
	})
}

// upload fills a file aside, and then moves it to its name in d.
func (t *Tree) upload(r io.Reader, a attributes, d dir, name string, replace bool) (none unix.Stat_t, _ error) {
	aside, err := t.beginUpload()
	if err != nil {
		return none, err
	}
	defer t.endUpload(aside)
	temp := rand.Text()
	fd, err := unix.Openat(aside.fd(), temp, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return none, err
	}
	defer func() { _ = unix.Unlinkat(aside.fd(), temp, 0) }() // fails once it is in its place
	f := os.NewFile(uintptr(fd), temp)
	defer f.Close()
	// Hiding ReadFrom keeps the copy on our buffer.
	if _, err := io.CopyBuffer(struct{ io.Writer }{f}, r, make([]byte, wire.MaxData)); err != nil {
		return none, err
	}
	if err := cmp.Or(a.applyTo(f), f.Sync()); err != nil {
		return none, err
	}
	flags := uint(unix.RENAME_NOREPLACE)
	if replace {
		flags = 0
	}
	if err := unix.Renameat2(aside.fd(), temp, d.fd(), name, flags); err != nil {
		return none, err
	}
	return fstat(f)
}

func (t *Tree) beginUpload() (dir, error) {
	t.uploads.mu.Lock()
	defer t.uploads.mu.Unlock()
	if err := unix.Mkdirat(t.top.fd(), uploadsDir, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return dir{}, err
	}
	aside, err := t.top.openDir(uploadsDir)
	if err == nil {
		t.uploads.count++
	}
	return aside, err
}

func (t *Tree) endUpload(aside dir) {
	t.uploads.mu.Lock()
	defer t.uploads.mu.Unlock()
	aside.Close()
	if t.uploads.count--; t.uploads.count == 0 {
		_ = t.top.removeAll(uploadsDir) // the next boot tries again
	}
}

// Update sets the owner and the mode of a file or a directory, which a link may lead to.
func (t *Tree) Update(c wire.VolumeChange) (wire.VolumeEntry, error) {
	return t.change(c.Path, func(p string) (e wire.VolumeEntry, err error) {
		err = t.in(p, true, func(d dir, name string) error {
			f, st, err := d.open(name, func(st unix.Stat_t) error {
				if typeOf(st) == unix.S_IFDIR {
					return nil
				}
				return requireFile(p, st)
			})
			if err != nil {
				return err
			}
			defer f.Close()
			if err = attributesOf(st, 0o7777).with(c.VolumeAttributes).applyTo(f); err == nil {
				st, err = fstat(f)
			}
			e = entryOf(p, st)
			return err
		})
		return e, err
	})
}

// Remove deletes a file, a link or a tree.
func (t *Tree) Remove(p string) error {
	_, err := t.change(p, func(p string) (none wire.VolumeEntry, _ error) {
		if p == "/" {
			return none, errno.New(unix.EINVAL, "the top of a volume cannot be removed; remove its entries, or destroy the volume")
		}
		return none, t.in(p, false, dir.removeAll)
	})
	return err
}
