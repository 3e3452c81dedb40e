package files

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// inotify is an instance of the kernel's. It runs no goroutine, so that every
// call has the permissions of the caller's thread.
type inotify struct {
	fd   int
	file *os.File
	buf  []byte
}

// notice is one event, as the kernel gives it.
type notice struct {
	watch        int
	mask, cookie uint32
	name         string // empty if it is about the watched directory itself
}

func (n notice) is(mask uint32) bool { return n.mask&mask != 0 }

func newInotify() (*inotify, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	return &inotify{fd: fd, file: os.NewFile(uintptr(fd), "inotify"), buf: make([]byte, 64<<10)}, nil
}

// add watches a directory. One that is watched already keeps its number.
func (i *inotify) add(dir string, flags uint32) (watch int, err error) {
	const changes = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_MOVE | unix.IN_DELETE | unix.IN_MOVE_SELF | unix.IN_DELETE_SELF
	// Linux asks this itself, and gVisor does not.
	if err := unix.Faccessat(unix.AT_FDCWD, dir, unix.R_OK, unix.AT_EACCESS); err != nil {
		return 0, err
	}
	return unix.InotifyAddWatch(i.fd, dir, changes|unix.IN_ONLYDIR|unix.IN_EXCL_UNLINK|flags)
}

func (i *inotify) remove(watch int) {
	_, _ = unix.InotifyRmWatch(i.fd, uint32(watch)) // the kernel may have been first
}

// read waits for some notices.
func (i *inotify) read() ([]notice, error) {
	size, err := i.file.Read(i.buf)
	return i.parse(size), err
}

// poll returns some notices, or none if it would have to wait.
func (i *inotify) poll() []notice {
	size, err := unix.Read(i.fd, i.buf)
	for errors.Is(err, unix.EINTR) {
		size, err = unix.Read(i.fd, i.buf)
	}
	return i.parse(max(size, 0))
}

func (i *inotify) parse(size int) (notices []notice) {
	for rest := i.buf[:size]; len(rest) >= unix.SizeofInotifyEvent; {
		field := func(n int) uint32 { return binary.NativeEndian.Uint32(rest[4*n:]) }
		end := unix.SizeofInotifyEvent + int(field(3))
		name := bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")
		notices = append(notices, notice{watch: int(int32(field(0))), mask: field(1), cookie: field(2), name: string(name)})
		rest = rest[end:]
	}
	return notices
}
