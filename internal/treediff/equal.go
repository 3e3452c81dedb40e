package treediff

import (
	"bytes"
	"errors"
	"maps"
	"strings"

	"golang.org/x/sys/unix"
)

const chunkSize = 128 << 10

// equal compares two entries, but not what is below them.
func (c *comparison) equal(from, to *entry) (bool, error) {
	if from.Mode != to.Mode || from.Uid != to.Uid || from.Gid != to.Gid || !from.isDir() && from.Size != to.Size {
		return false, nil
	}
	switch from.fileType() {
	case Other:
		return from.Rdev == to.Rdev, nil
	case Symlink:
		a, aErr := from.target()
		b, bErr := to.target()
		return a == b, errors.Join(aErr, bErr)
	}
	a, err := from.open()
	if err != nil {
		return false, err
	}
	defer unix.Close(a)
	b, err := to.open()
	if err != nil {
		return false, err
	}
	defer unix.Close(b)
	ofA, aErr := attributes(a)
	ofB, bErr := attributes(b)
	if err := errors.Join(aErr, bErr); err != nil || !maps.Equal(ofA, ofB) {
		return false, err
	}
	if from.isDir() {
		return true, nil
	}
	return c.equalContents(a, b, from.Size)
}

func (e *entry) target() (string, error) {
	buf := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(e.layer(), e.name, buf)
	return string(buf[:max(n, 0)]), err
}

// attributes returns the extended attributes, less those that the overlay and
// the host's kernel set by themselves.
func attributes(fd int) (map[string]string, error) {
	list, err := sized(func(buf []byte) (int, error) { return unix.Flistxattr(fd, buf) })
	if err != nil || list == "" {
		return nil, err
	}
	values := map[string]string{}
	for name := range strings.SplitSeq(strings.TrimSuffix(list, "\x00"), "\x00") {
		if strings.HasPrefix(name, overlayAttributes) || name == "security.selinux" {
			continue
		}
		if values[name], err = attribute(fd, name); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// equalContents skips the holes that both files have.
func (c *comparison) equalContents(a, b int, size int64) (bool, error) {
	if c.buffers[0] == nil {
		c.buffers = [2][]byte{make([]byte, chunkSize), make([]byte, chunkSize)}
	}
	for offset := int64(0); offset < size; offset = min(nextData(a, offset, size), nextData(b, offset, size)) {
		n, aErr := unix.Pread(a, c.buffers[0], offset)
		m, bErr := unix.Pread(b, c.buffers[1], offset)
		if err := errors.Join(aErr, bErr, c.ctx.Err()); err != nil {
			return false, err
		}
		if n = min(n, m); n == 0 || !bytes.Equal(c.buffers[0][:n], c.buffers[1][:n]) {
			return false, nil
		}
		offset += int64(n)
	}
	return true, nil
}

// nextData returns offset, or the end of the hole that it is in.
func nextData(fd int, offset, size int64) int64 {
	if offset >= size {
		return size
	}
	next, err := unix.Seek(fd, offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return size
	} else if err != nil {
		return offset
	}
	return next
}
