package rootfs

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// impliedDir describes a directory that has no entry of its own.
func impliedDir() *tar.Header {
	return &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Unix(0, 0)}
}

// add puts an entry in the place of whatever has its name.
func (t *Tree) add(e entry) error {
	if e.path == "." {
		if e.Typeflag != tar.TypeDir {
			return refusal("would replace the image's root")
		}
		return nil // a machine's root has the owner and mode of its disk's
	}
	d, err := t.resolve(path.Dir(e.path), toWrite)
	if err != nil {
		return err
	}
	defer d.close()
	return t.place(d, path.Base(e.path), e)
}

func (t *Tree) place(d dir, name string, e entry) error {
	whole := d.join(name)
	if t.tooLong(name, whole) {
		return errTooLong
	}
	if err := checkOwner(e.Header); err != nil {
		return err
	}
	t.markFresh(whole)
	return d.change(func() error {
		switch e.Typeflag {
		case tar.TypeDir:
			return t.makeDir(d, name, e)
		case tar.TypeLink:
			return t.makeHardLink(d, name, e)
		}
		if err := t.remove(d, name); err != nil {
			return err
		}
		switch e.Typeflag {
		case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
			return t.makeFile(d, name, e)
		case tar.TypeSymlink:
			return makeSymlink(d, name, e)
		case tar.TypeFifo:
			return t.makeFIFO(d, name, e)
		case tar.TypeChar, tar.TypeBlock:
			// A guest has a /dev of its own, and device 0:0 is a whiteout to the host's overlay.
			t.devices[keyOf(whole)] = true
			return nil
		}
		return refusal(fmt.Sprintf("is of the unknown type %q", e.Typeflag))
	})
}

// makeDir keeps what is in a directory that exists.
func (t *Tree) makeDir(d dir, name string, e entry) error {
	made, err := t.open(d.join(name))
	if missing(err) || errors.Is(err, unix.ELOOP) {
		if err := t.remove(d, name); err != nil {
			return err
		}
		if err := unix.Mkdirat(d.fd, name, 0o700); err != nil {
			return err
		}
		made, err = t.open(d.join(name))
	}
	if err != nil {
		return err
	}
	defer made.close()
	if err := t.describe(made.fd, e.Header); err != nil {
		return err
	}
	return setTime(d.fd, name, timeOf(e.Header))
}

func (t *Tree) makeFile(d dir, name string, e entry) error {
	if err := t.meter.expect(e.Size); err != nil {
		return err
	}
	fd, err := unix.Openat(d.fd, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	fill := t.fill
	if t.onDisk() {
		fill = t.fillOnDisk
	}
	if err = fill(file, e); err == nil {
		err = t.describe(fd, e.Header)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return setTime(d.fd, name, timeOf(e.Header))
}

// fill writes a file's content, and leaves a hole for each long run of zeros.
func (t *Tree) fill(file *os.File, e entry) error {
	for at := int64(0); at < e.Size; {
		chunk := t.buffer[:min(e.Size-at, int64(len(t.buffer)))]
		_, err := io.ReadFull(e.content, chunk)
		switch {
		case err != nil:
		case chunk[0] == 0 && bytes.Equal(chunk[1:], chunk[:len(chunk)-1]):
			err = file.Truncate(at + int64(len(chunk)))
		default:
			_, err = file.WriteAt(chunk, at)
		}
		if err != nil {
			return err
		}
		at += int64(len(chunk))
	}
	return nil
}

// makeSymlink takes any target, which only a guest and resolve will follow.
func makeSymlink(d dir, name string, e entry) error {
	if e.Linkname == "" {
		return refusal("is a symbolic link to nothing")
	}
	if err := unix.Symlinkat(e.Linkname, d.fd, name); err != nil {
		return err
	}
	if err := unix.Fchownat(d.fd, name, e.Uid, e.Gid, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	return setTime(d.fd, name, timeOf(e.Header))
}

func (t *Tree) makeFIFO(d dir, name string, e entry) error {
	if err := unix.Mkfifoat(d.fd, name, 0o600); err != nil {
		return err
	}
	fd, err := unix.Openat(d.fd, name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := t.describe(fd, &tar.Header{Uid: e.Uid, Gid: e.Gid, Mode: e.Mode}); err != nil {
		return err
	}
	return setTime(d.fd, name, timeOf(e.Header))
}

// makeHardLink leaves the file's owner, mode and attributes as its first name gave them.
func (t *Tree) makeHardLink(d dir, name string, e entry) error {
	refuse := func(which string) error {
		return refusal(fmt.Sprintf("is a hard link to %.200q, which %s", e.Linkname, which))
	}
	target, err := Clean(e.Linkname)
	if err != nil {
		return refuse("leaves the image's root")
	}
	from, err := t.resolve(path.Dir(target), toRead)
	if missing(err) {
		return refuse("is not in the image")
	} else if err != nil {
		return err
	}
	defer from.close()
	old := path.Base(target)
	if t.inImageAlone(from.join(old)) {
		return refuse("is not among the machine's changes")
	}
	if from.join(old) != d.join(name) {
		if err := t.remove(d, name); err != nil {
			return err
		}
	}
	switch err := unix.Linkat(from.fd, old, d.fd, name, 0); {
	case errors.Is(err, unix.EEXIST): // a link to itself, as tar writes for a file that is named twice
		return nil
	case missing(err) && t.devices.has(from.join(old)):
		t.devices[keyOf(d.join(name))] = true
		return nil
	case missing(err):
		return refuse("is not in the image")
	case errors.Is(err, unix.EPERM):
		return refuse("is a directory")
	default:
		return err
	}
}
