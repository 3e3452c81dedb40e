package disk

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Still is an open file that nothing writes to, such as a checkpoint's disk.
type Still struct {
	file *os.File
	info os.FileInfo
	// device is set if two extents there that have one address are the same data.
	device uint64
}

// Range is the bytes of a file from Start up to End.
type Range struct{ Start, End int64 }

// OpenStill opens a regular file. Call Close.
func OpenStill(path string) (*Still, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	s := &Still{file: file}
	if s.info, err = file.Stat(); err == nil && !s.info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", path)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	var st unix.Stat_t
	var fs unix.Statfs_t
	if fd := int(file.Fd()); unix.Fstat(fd, &st) == nil && unix.Fstatfs(fd, &fs) == nil && (fs.Type == unix.XFS_SUPER_MAGIC || fs.Type == unix.BTRFS_SUPER_MAGIC) {
		s.device = st.Dev
	}
	_, _ = unix.FcntlInt(file.Fd(), unix.F_SETFL, unix.O_DIRECT) // not every filesystem can
	return s, nil
}

// Close closes the file.
func (s *Still) Close() error { return s.file.Close() }

// Size is the file's length.
func (s *Still) Size() int64 { return s.info.Size() }

// Fill reads p from offset, with zeros for what is past the end. It bypasses the page cache
// as long as the offsets, lengths and addresses that it is given are whole blocks.
func (s *Still) Fill(p []byte, offset int64) error {
	want := int(max(0, min(int64(len(p)), s.Size()-offset)))
	for done, direct := 0, true; done < want; {
		n, err := unix.Pread(int(s.file.Fd()), p[done:], offset+int64(done))
		switch {
		case errors.Is(err, unix.EINTR):
			err = nil
		case errors.Is(err, unix.EINVAL) && direct:
			direct = false
			_, err = unix.FcntlInt(s.file.Fd(), unix.F_SETFL, 0)
		case n == 0:
			err = io.ErrUnexpectedEOF
		case err == nil:
			done += n
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", s.file.Name(), err)
		}
	}
	clear(p[want:])
	return nil
}

// piece is a range of a file that is not a hole.
type piece struct {
	Range
	// shift leads from an offset to its address on the device, if the piece is shared.
	shift  int64
	shared bool
}

func (s *Still) pieces(within Range) (pieces []piece, _ error) {
	if s == nil || within.Start >= s.Size() {
		return nil, nil
	}
	within.End = min(within.End, s.Size())
	// Until it is written back, new data has no extent, or hides in XFS's copy-on-write
	// fork behind the extent that it replaces. Hence the sync.
	err := eachExtent(s.file, uint64(within.Start), uint64(within.End), fiemapSync, func(e extent) {
		r := Range{max(within.Start, int64(e.logical)), min(within.End, int64(e.logical+e.length))}
		// Any other flag, as for a compressed or an unwritten extent, leaves the address in doubt.
		pieces = append(pieces, piece{r, int64(e.physical - e.logical), e.flags&^extentLast == extentShared})
	})
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.ENOTTY) {
		return []piece{{Range: within}}, nil
	}
	return pieces, err
}

// Changes returns, in order, the parts of a range where the file may differ from base. The
// rest is shared with base, or a hole in both. A nil base, and what is past a file's end,
// count as holes. It reads no data.
func (s *Still) Changes(base *Still, within Range) (changes []Range, _ error) {
	if base != nil && os.SameFile(s.info, base.info) {
		return nil, nil
	}
	ours, err := s.pieces(within)
	if err != nil {
		return nil, err
	}
	theirs, err := base.pieces(within)
	if err != nil {
		return nil, err
	}
	oneDevice := base != nil && s.device != 0 && s.device == base.device
	for at := within.Start; at < within.End; {
		a, endA := pieceAt(&ours, at, within.End)
		b, endB := pieceAt(&theirs, at, within.End)
		end := min(endA, endB)
		switch last := len(changes) - 1; {
		case a == nil && b == nil:
		case a != nil && b != nil && oneDevice && a.shared && b.shared && a.shift == b.shift:
		case last >= 0 && changes[last].End == at:
			changes[last].End = end
		default:
			changes = append(changes, Range{at, end})
		}
		at = end
	}
	return changes, nil
}

// pieceAt drops the pieces before an offset. It returns the one there, or nil for a hole,
// and where that ends.
func pieceAt(pieces *[]piece, at, limit int64) (*piece, int64) {
	for ; len(*pieces) > 0; *pieces = (*pieces)[1:] {
		if next := &(*pieces)[0]; next.Start > at {
			return nil, next.Start
		} else if next.End > at {
			return next, next.End
		}
	}
	return nil, limit
}
