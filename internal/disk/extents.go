package disk

import (
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/fs.h and linux/fiemap.h.
const (
	ioctlFiemap   = 0xc020660b
	fiemapSync    = 0x1
	extentLast    = 0x1
	extentUnknown = 0x2
	extentInline  = 0x200
	extentShared  = 0x2000
)

type fiemap struct {
	start, length           uint64
	flags, mapped, count, _ uint32
	extents                 [512]extent
}

type extent struct {
	logical, physical, length uint64
	_                         [2]uint64
	flags                     uint32
	_                         [3]uint32
}

var fiemaps = sync.Pool{New: func() any { return new(fiemap) }}

// eachExtent visits, in order, the extents that overlap the bytes from start to end.
func eachExtent(f *os.File, start, end uint64, flags uint32, visit func(extent)) error {
	m := fiemaps.Get().(*fiemap)
	defer fiemaps.Put(m)
	for start < end {
		m.start, m.length, m.flags, m.count = start, end-start, flags, uint32(len(m.extents))
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), ioctlFiemap, uintptr(unsafe.Pointer(m))); errno == unix.EINTR {
			continue
		} else if errno != 0 {
			return fmt.Errorf("map the extents of %s: %w", f.Name(), errno)
		}
		for _, e := range m.extents[:m.mapped] {
			visit(e)
			start = e.logical + e.length
		}
		if m.mapped == 0 || m.extents[m.mapped-1].flags&extentLast != 0 {
			break
		}
	}
	return nil
}
