//go:build linux

package layer

import (
	"archive/tar"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// AttributePrefix leads the PAX record of an extended attribute.
const AttributePrefix = "SCHILY.xattr."

// The extended attributes that are kept beside users' own.
const (
	AccessACL  = "system.posix_acl_access"
	DefaultACL = "system.posix_acl_default"
	Capability = "security.capability"
)

// Kept reports whether an extended attribute may cross in a tar. The others steer
// the host's overlay or its security modules, or mean nothing to Linux.
func Kept(name string) bool {
	if rest, ok := strings.CutPrefix(name, "user."); ok {
		return !strings.HasPrefix(rest, "overlay.")
	}
	return name == Capability || name == AccessACL || name == DefaultACL
}

// describe writes the header of an open file, with its attributes.
func (p *packer) describe(file *os.File, h *tar.Header) error {
	n, err := unix.Flistxattr(int(file.Fd()), p.buffer[:64<<10])
	if errors.Is(err, unix.ENOTSUP) {
		n = 0
	} else if err != nil {
		return fmt.Errorf("list the attributes of %q: %w", h.Name, err)
	}
	for name := range strings.SplitSeq(string(p.buffer[:n]), "\x00") {
		if !Kept(name) || strings.Contains(name, "=") { // which ends a record's key
			continue
		}
		if n, err = unix.Fgetxattr(int(file.Fd()), name, p.buffer[:64<<10]); err != nil {
			return fmt.Errorf("read the attribute %q of %q: %w", name, h.Name, err)
		}
		h.PAXRecords[AttributePrefix+name] = string(p.buffer[:n])
	}
	return p.tar.WriteHeader(h)
}

func (p *packer) file(dir *os.File, h *tar.Header, st *unix.Stat_t) error {
	file, err := openIn(dir, path.Base(h.Name), 0)
	if err != nil {
		return err
	}
	defer file.Close()
	h.Typeflag, h.Size = tar.TypeReg, st.Size
	if p.holes && st.Size > 0 {
		if hole, err := file.Seek(0, unix.SEEK_HOLE); err != nil {
			return err
		} else if hole < st.Size {
			return p.sparseFile(file, h)
		}
	}
	if err := p.describe(file, h); err != nil {
		return err
	}
	return p.copy(file, 0, st.Size)
}

// sparseFile goes through the extents twice, since a header begins with their size.
func (p *packer) sparseFile(file *os.File, h *tar.Header) error {
	size := h.Size
	h.Size, h.PAXRecords[SparseRecord] = 0, strconv.FormatInt(size, 10)
	err := eachExtent(file, size, func(_, length int64) error {
		h.Size += ExtentHeader + length
		return nil
	})
	if err != nil {
		return err
	}
	if err := p.describe(file, h); err != nil {
		return err
	}
	return eachExtent(file, size, func(offset, length int64) error {
		if err := binary.Write(p.tar, binary.BigEndian, [2]int64{offset, length}); err != nil {
			return err
		}
		return p.copy(file, offset, length)
	})
}

func eachExtent(file *os.File, size int64, f func(offset, length int64) error) error {
	for end := int64(0); end < size; {
		start, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) { // a hole is all that is left
			return nil
		} else if err != nil {
			return err
		}
		if end, err = file.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if err := f(start, end-start); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) copy(file *os.File, offset, length int64) error {
	n, err := io.CopyBuffer(p.tar, io.NewSectionReader(file, offset, length), p.buffer)
	if err == nil && n < length {
		return fmt.Errorf("read %q: %w", file.Name(), io.ErrUnexpectedEOF)
	}
	return err
}
