//go:build unix

package tartree

import (
	"io/fs"
	"syscall"
)

// hardLinkID identifies a file and reports whether it has other names.
func hardLinkID(info fs.FileInfo) (fileID, bool) {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return fileID{}, false
	}
	return fileID{uint64(stat.Dev), stat.Ino}, stat.Nlink > 1 //nolint:unconvert // Dev is narrower on macOS
}
