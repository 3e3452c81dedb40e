package vm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From Linux 6.7 on, the host's kernel can tell which pages a process has written since
// they were last write-protected. The protection is a userfaultfd's, of the kind that
// the kernel lifts by itself, so nothing ever waits for the server. Being in the page
// tables, it sees the writes of emulated and KVM processors, of QEMU's devices and of
// system calls alike, and goes with a page to swap.
//
// It would miss a write to a page that was pinned before, and a page that QEMU discards.
// So a machine must have no direct I/O, vhost, passed-through device or balloon.

// From linux/userfaultfd.h.
const (
	uffdUserModeOnly = 1 // all that an unprivileged process may ask for
	uffdAPI          = 0xaa
	uffdioAPI        = 0xc018aa3f
	uffdioRegister   = 0xc020aa00
	uffdFeatures     = 1<<13 | 1<<15 // WP_UNPOPULATED and WP_ASYNC
	uffdModeProtect  = 2
)

type (
	uffdHandshake    struct{ api, features, _ uint64 }
	uffdRegistration struct{ start, length, mode, _ uint64 }
)

// From linux/fs.h.
const (
	pagemapScan = 0xc0606610

	scanProtects     = 1 << 0
	scanNeedsTracker = 1 << 1

	isWritten = 1 << 1
	isOfFile  = 1 << 2
	isPresent = 1 << 3
	isSwapped = 1 << 4
)

type (
	scanRequest struct {
		size, flags, start, end, walkEnd uint64
		regions                          *scanRegion
		maxRegions, _                    uint64
		inverted, all, anyOf, _          uint64
	}
	scanRegion struct{ start, end, _ uint64 }
)

// errNoTrace means that the host forbids tracing, and that the process is untouched.
var errNoTrace = errors.New("the process cannot be traced")

func ioctl[T any](fd, request uintptr, argument *T) (int, error) {
	n, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(argument)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// newTracker has a process open a userfaultfd, which nobody else can do for it, and
// returns that descriptor, or 0 if the host does not allow it. After an error the process
// must be killed, so this is for one that has not yet been marked as started.
func newTracker(ctx context.Context, pid int) (int, error) {
	var fd int64
	done := make(chan error, 1)
	go func() { // ends with the process at the latest
		var err error
		fd, err = callIn(pid, unix.SYS_USERFAULTFD, unix.O_CLOEXEC|uffdUserModeOnly)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case err := <-done:
		if err != nil && !errors.Is(err, errNoTrace) {
			return 0, fmt.Errorf("give QEMU a userfaultfd: %w", err)
		}
		return int(max(fd, 0)), nil
	}
}

// track puts the RAM under the process's tracker. It may be repeated.
func (r *ram) track(tracker int) error {
	process, err := unix.PidfdOpen(r.pid, 0)
	if err != nil {
		return err
	}
	defer unix.Close(process)
	fd, err := unix.PidfdGetfd(process, tracker, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if kind, err := os.Readlink(fmt.Sprint("/proc/self/fd/", fd)); err != nil || kind != "anon_inode:[userfaultfd]" {
		return errors.Join(fmt.Errorf("descriptor %d is no userfaultfd", tracker), err)
	}
	// EINVAL is the answer both to a second handshake and of a kernel without the
	// features. There, the next step fails too.
	if _, err := ioctl(uintptr(fd), uffdioAPI, &uffdHandshake{api: uffdAPI, features: uffdFeatures}); err != nil && !errors.Is(err, unix.EINVAL) {
		return err
	}
	if _, err := ioctl(uintptr(fd), uffdioRegister, &uffdRegistration{start: uint64(r.address), length: uint64(r.size), mode: uffdModeProtect}); err != nil {
		return err
	}
	_, err = r.scan(span{0, pageSize}, isWritten, 0)
	return err
}

// protectOwn is a finder of the process's own pages, and protectWritten of those among
// them that it has written since either last found them.
func (r *ram) protectOwn(in span) ([]span, error) { return r.scan(in, 0, scanProtects) }

func (r *ram) protectWritten(in span) ([]span, error) {
	// KVM drops its own mappings of all that a protecting scan covers.
	found, err := r.scan(in, isWritten, 0)
	if len(found) == 0 {
		return nil, err
	}
	return r.scan(span{found[0].start, found[len(found)-1].end}, isWritten, scanProtects)
}

// scan finds those of the process's own pages that are in all the categories.
func (r *ram) scan(in span, categories, flags uint64) (found []span, _ error) {
	// Fewer than the kernel buffers, so that each call is a single walk.
	var regions [256]scanRegion
	base := uint64(r.address)
	request := scanRequest{
		flags: flags | scanNeedsTracker, start: base + uint64(in.start), end: base + uint64(in.end),
		regions: &regions[0], maxRegions: uint64(len(regions)),
		inverted: isOfFile, all: categories | isOfFile, anyOf: isPresent | isSwapped,
	}
	request.size = uint64(unsafe.Sizeof(request))
	for ; request.start < request.end; request.start = request.walkEnd {
		request.walkEnd = 0
		n, err := ioctl(r.pagemap.Fd(), pagemapScan, &request)
		if err == nil && request.walkEnd <= request.start {
			err = io.ErrNoProgress
		}
		if err != nil {
			return nil, fmt.Errorf("scan the pagemap: %w", err)
		}
		for _, region := range regions[:n] {
			found = append(found, span{int64(region.start - base), int64(region.end - base)})
		}
	}
	return found, nil
}
