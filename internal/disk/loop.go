package disk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/filelock"
	"github.com/roostvm/roost/internal/overlay"
)

const (
	blockSize      = 4096
	releaseTimeout = 10 * time.Second
)

// mountFile mounts a filesystem image through a loop device that goes away with
// the mount.
func mountFile(ctx context.Context, path, target, fstype string, flags uintptr, options string) error {
	mode := os.O_RDWR
	if flags&unix.MS_RDONLY != 0 {
		mode = os.O_RDONLY
	}
	file, err := os.OpenFile(path, mode, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if mode == os.O_RDWR {
		if err := lock(ctx, file); err != nil {
			return err
		}
	}
	return mountOpenFile(file, target, fstype, flags, options)
}

// mountOpenFile gives the kernel a device that is writable only if file is.
func mountOpenFile(file *os.File, target, fstype string, flags uintptr, options string) error {
	loop, err := attachLoop(file, unix.LO_FLAGS_AUTOCLEAR|unix.LO_FLAGS_DIRECT_IO)
	if err != nil {
		return err
	}
	defer loop.Close()
	if err := os.MkdirAll(target, 0o700); err != nil {
		return err
	}
	if err := unix.Mount(loop.Name(), target, fstype, flags|unix.MS_NODEV|unix.MS_NOSUID|unix.MS_NOATIME, options); err != nil {
		return fmt.Errorf("mount %s as %s: %w", file.Name(), fstype, err)
	}
	return nil
}

// lock keeps an image from being mounted twice, which would corrupt it. The loop
// device holds the open file and with it the lock. An unmounted filesystem can
// live on for a moment in the mount namespace of a runtime that is starting.
func lock(ctx context.Context, file *os.File) error {
	return filelock.Await(ctx, file, filelock.Exclusive, releaseTimeout)
}

// AwaitLoops returns once no loop device holds a file under dir. The kernel frees a device
// some time after its unmount, when the last namespace or process has let go of it.
func AwaitLoops(ctx context.Context, dir string) error {
	dir, err := filepath.EvalSymlinks(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	tables, _ := filepath.Glob("/sys/block/loop*/loop/backing_file") // the pattern is well formed
	for _, table := range tables {
		for {
			file, _ := os.ReadFile(table) // it goes with the device
			if !strings.HasPrefix(string(file), dir+"/") {
				break
			}
			select {
			case <-ctx.Done():
				return fmt.Errorf("%s is still in use: %w", strings.TrimSpace(string(file)), ctx.Err())
			case <-time.After(2 * time.Millisecond):
			}
		}
	}
	return nil
}

func attachLoop(file *os.File, flags uint32) (*os.File, error) {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	config := unix.LoopConfig{Fd: uint32(file.Fd()), Size: blockSize, Info: unix.LoopInfo64{Flags: flags}}
	for range 1000 {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, fmt.Errorf("find a free loop device: %w", err)
		}
		loop, err := os.OpenFile(fmt.Sprintf("/dev/loop%d", number), os.O_RDWR, 0)
		if err == nil {
			if err = unix.IoctlLoopConfigure(int(loop.Fd()), &config); err == nil {
				return loop, nil
			}
			loop.Close()
		}
		// Someone else took it first, or its last user is just letting go.
		if !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENXIO) {
			return nil, fmt.Errorf("attach %s to a loop device: %w", file.Name(), err)
		}
		time.Sleep(time.Millisecond)
	}
	return nil, errors.New("every loop device that the kernel offered was busy")
}

// growLoop makes the loop device under a mount as long as its file has become.
func growLoop(mount string) error {
	device, err := overlay.DeviceOf(mount)
	if err != nil {
		return err
	}
	loop, err := os.Open("/dev/" + device)
	if err != nil {
		return err
	}
	defer loop.Close()
	return os.NewSyscallError("grow "+loop.Name(), unix.IoctlSetInt(int(loop.Fd()), unix.LOOP_SET_CAPACITY, 0))
}

// mounted reports whether path is the root of a mount.
func mounted(path string) bool {
	var st unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, 0, &st) == nil && st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// unmount removes a mount, if there is one, and its empty mount point.
func unmount(target string) error {
	if mounted(target) {
		err := unix.Unmount(target, 0)
		if errors.Is(err, unix.EBUSY) {
			err = unix.Unmount(target, unix.MNT_DETACH) // lock covers the time that it lingers
		}
		if err != nil {
			return fmt.Errorf("unmount %s: %w", target, err)
		}
	}
	if err := unix.Rmdir(target); err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("remove mount point %s: %w", target, err)
	}
	return nil
}
