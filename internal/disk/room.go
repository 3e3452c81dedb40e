package disk

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// RoomIn returns how much may be written in a directory of the host, such that
// the host keeps its margin and the pool can still come to have want bytes free.
func (p *Pool) RoomIn(dir string, want int64) (int64, error) {
	free, err := freeBytes(dir)
	if err != nil {
		return 0, err
	}
	inPool, err := freeBytes(p.dir)
	if err != nil {
		return 0, err
	}
	switch {
	case p.file != "":
		free -= max(want-inPool, 0)
	case sameFilesystem(dir, p.dir):
		free -= want
	}
	return max(free-hostMargin, 0), nil
}

func sameFilesystem(a, b string) bool {
	var sa, sb unix.Stat_t
	return unix.Stat(a, &sa) == nil && unix.Stat(b, &sb) == nil && sa.Dev == sb.Dev
}

// Capacity is the size of a filesystem, and what can yet be written to it.
type Capacity struct {
	Bytes, FreeBytes int64
}

// CapacityOf describes the filesystem that holds dir.
func CapacityOf(dir string) (Capacity, error) {
	var st unix.Statfs_t
	if err := unix.Statfs(dir, &st); err != nil {
		return Capacity{}, fmt.Errorf("free space in %s: %w", dir, err)
	}
	return Capacity{int64(st.Blocks) * st.Bsize, int64(st.Bavail) * st.Bsize}, nil
}

// Capacity describes the pool's filesystem as it is now.
func (p *Pool) Capacity() (Capacity, error) { return CapacityOf(p.dir) }

// Grows reports whether the pool is a file, which takes more of the host as it fills.
func (p *Pool) Grows() bool { return p.file != "" }
