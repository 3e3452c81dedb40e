package rootfs

import (
	"archive/tar"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	packed "github.com/roostvm/roost/internal/tartree/layer"
)

const errExtents refusal = "is a sparse file whose extents make no sense"

// ApplyChanges unpacks a tar of the package tartree/layer through an overlay, which is
// mounted at merged and has its upper layer at upper. It reads r to its end, and reports
// whether it has set any extended attribute. A full disk gives ErrNoRoom.
//
// So the kernel alone writes whiteouts and the overlay's own attributes.
func ApplyChanges(ctx context.Context, merged, upper string, r io.Reader, limits Limits) (attributes bool, _ error) {
	t, err := openTree(merged, limits)
	if err != nil {
		return false, err
	}
	defer t.Close()
	if t.upper, err = os.Open(upper); err != nil {
		return false, err
	}
	defer t.upper.Close()
	t.inheritsACLs = true // from any of the image's directories
	err = t.unpack(&stream{ctx: ctx, r: r, meter: &t.meter, needsEnd: true}, t.applyToDisk)
	return t.hasAttributes, err
}

// onDisk reports whether the tree is a machine's, and not that of an image to be packed.
func (t *Tree) onDisk() bool { return t.upper != nil }

func (t *Tree) applyToDisk(e entry) error {
	_, deleted := e.PAXRecords[packed.DeletedRecord]
	switch {
	case e.path == "." && e.Typeflag == tar.TypeDir:
		if err := checkOwner(e.Header); err != nil {
			return err
		}
		if err := t.describe(t.root, e.Header); err != nil {
			return err
		}
		return setTime(t.root, ".", timeOf(e.Header))
	case e.Typeflag == tar.TypeChar, e.Typeflag == tar.TypeBlock:
		return nil
	case !deleted || e.path == ".":
		return t.add(e)
	}
	d, err := t.resolve(path.Dir(e.path), toRead)
	if missing(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer d.close()
	return d.change(func() error { return t.remove(d, path.Base(e.path)) })
}

// inImageAlone reports whether a link to the file would copy it to the disk first,
// all at once and past every limit.
func (t *Tree) inImageAlone(name string) bool {
	if !t.onDisk() {
		return false
	}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(int(t.upper.Fd()), name, &how)
	if err == nil {
		_ = unix.Close(fd)
	}
	return err != nil
}

// fillOnDisk gives a file the holes that it had, and no others.
func (t *Tree) fillOnDisk(file *os.File, e entry) error {
	record, sparse := e.PAXRecords[packed.SparseRecord]
	if !sparse {
		return t.writeAt(file, 0, e.content)
	}
	size, err := strconv.ParseInt(record, 10, 64)
	if err != nil || size < 0 {
		return errExtents
	}
	if err := file.Truncate(size); errors.Is(err, unix.EFBIG) {
		return refusal(fmt.Sprintf("has %d bytes, which no disk allows", size))
	} else if err != nil {
		return err
	}
	for left, end := e.Size, int64(0); left > 0; {
		var extent struct{ Offset, Length int64 }
		if left -= packed.ExtentHeader; left < 0 {
			return errExtents
		}
		if err := binary.Read(e.content, binary.BigEndian, &extent); err != nil {
			return err
		}
		if extent.Length <= 0 || extent.Length > left || extent.Offset < end || extent.Offset > size-extent.Length {
			return errExtents
		}
		if err := t.meter.addBytes(blockSize); err != nil { // one byte takes a block
			return err
		}
		if err := t.writeAt(file, extent.Offset, io.LimitReader(e.content, extent.Length)); err != nil {
			return err
		}
		left, end = left-extent.Length, extent.Offset+extent.Length
	}
	return nil
}

func (t *Tree) writeAt(file *os.File, offset int64, data io.Reader) error {
	_, err := io.CopyBuffer(io.NewOffsetWriter(file, offset), data, t.buffer)
	return err
}
