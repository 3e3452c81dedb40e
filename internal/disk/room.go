package disk

import (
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
