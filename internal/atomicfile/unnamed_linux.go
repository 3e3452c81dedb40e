package atomicfile

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// CreateUnnamed is Create for a file that takes long to write. Where the filesystem
// allows, it has no name until Commit, so that not even a kill leaves it behind.
func CreateUnnamed(path string, mode fs.FileMode) (*File, error) {
	dir := filepath.Dir(path)
	fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, uint32(mode))
	if err != nil {
		return Create(path, mode)
	}
	f := &File{File: os.NewFile(uintptr(fd), filepath.Join(dir, ".new-"+rand.Text())), dest: path}
	handle := "/proc/self/fd/" + strconv.Itoa(fd)
	if _, err := os.Stat(handle); err != nil {
		f.Discard()
		return Create(path, mode)
	}
	f.name = func() error {
		return os.NewSyscallError("name "+path, unix.Linkat(unix.AT_FDCWD, handle, unix.AT_FDCWD, f.Name(), unix.AT_SYMLINK_FOLLOW))
	}
	return f, nil
}
