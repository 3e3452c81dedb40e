package rootfs

import (
	"archive/tar"
	"errors"
	"fmt"
	"math"
	"strings"

	"golang.org/x/sys/unix"

	packed "github.com/roostvm/roost/internal/tartree/layer"
)

// These bound the attributes of a file in an image: to what ext4 has room for, and
// well below what EROFS can count.
const (
	maxAttributeBytes = 4096
	maxAttributes     = 64
)

func checkOwner(h *tar.Header) error {
	// To chown, -1 means no change, which would leave a setuid file to root.
	if min(h.Uid, h.Gid) < 0 || int64(max(h.Uid, h.Gid)) >= math.MaxUint32 {
		return refusal(fmt.Sprintf("has the impossible owner %d:%d", h.Uid, h.Gid))
	}
	return nil
}

// describe gives an open file its owner, mode and attributes. The order matters:
// chown clears setuid bits and capabilities, and chmod rewrites an ACL.
func (t *Tree) describe(fd int, h *tar.Header) error {
	if h.Typeflag == tar.TypeDir || t.inheritsACLs {
		if err := t.clearAttributes(fd); err != nil {
			return err
		}
	}
	if err := unix.Fchown(fd, h.Uid, h.Gid); err != nil {
		return err
	}
	if err := unix.Fchmod(fd, uint32(h.Mode&0o7777)); err != nil {
		return err
	}
	count, size := 0, 0
	for key, value := range h.PAXRecords {
		name, ok := strings.CutPrefix(key, packed.AttributePrefix)
		if !ok || !packed.Kept(name) || name == packed.DefaultACL && h.Typeflag != tar.TypeDir {
			continue
		}
		if count, size = count+1, size+len(name)+len(value); !t.onDisk() && (count > maxAttributes || size > maxAttributeBytes) {
			return refusal(fmt.Sprintf("has over %d extended attributes, or over %d bytes of them", maxAttributes, maxAttributeBytes))
		}
		if err := unix.Fsetxattr(fd, name, []byte(value), 0); err != nil {
			return refusal(fmt.Sprintf("has the extended attribute %.100q, which the server's filesystem refuses: %v", name, err))
		}
		t.hasAttributes, t.inheritsACLs = true, t.inheritsACLs || name == packed.DefaultACL
	}
	return nil
}

// clearAttributes removes those of an earlier entry, and the ACLs that a new file inherits.
func (t *Tree) clearAttributes(fd int) error {
	n, err := unix.Flistxattr(fd, t.buffer)
	if errors.Is(err, unix.ENOTSUP) {
		return nil
	} else if err != nil {
		return err
	}
	for name := range strings.SplitSeq(string(t.buffer[:n]), "\x00") {
		if packed.Kept(name) {
			if err := unix.Fremovexattr(fd, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func timeOf(h *tar.Header) unix.Timespec {
	return unix.Timespec{Sec: h.ModTime.Unix(), Nsec: int64(h.ModTime.Nanosecond())}
}

func setTime(dirfd int, name string, t unix.Timespec) error {
	return unix.UtimesNanoAt(dirfd, name, []unix.Timespec{t, t}, unix.AT_SYMLINK_NOFOLLOW)
}
