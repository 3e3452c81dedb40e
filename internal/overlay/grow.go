package overlay

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// BlockSize is that of every disk's filesystem.
const BlockSize = 4096

// Grow extends the mounted disk that fd is on to size, which its device must have
// reached. It needs CAP_SYS_RESOURCE.
func Grow(fd int, size int64) error {
	const ioctlResize = 0x40086610 // EXT4_IOC_RESIZE_FS
	blocks := uint64(size / BlockSize)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), ioctlResize, uintptr(unsafe.Pointer(&blocks))); errno != 0 {
		return os.NewSyscallError("grow the filesystem", errno)
	}
	return nil
}
