package commands

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// firstUID plus its process id is a child's user and group, which no other process
	// has. The machines' users come after the highest.
	firstUID = 0x7000_0000 - 1<<22 - 1

	maxMemory  = 512 << 20
	maxThreads = 64
	maxFiles   = 64
)

// confine leaves the process its descriptors and nothing else of the host. It was
// started in a network namespace of its own.
func confine() error {
	os.Clearenv()
	debug.SetMemoryLimit(maxMemory / 4)
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0) // it only says whom to kill first
	if err := closeInherited(); err != nil {
		return fmt.Errorf("close descriptors: %w", err)
	}
	if err := enterEmptyRoot(); err != nil {
		return fmt.Errorf("enter an empty root: %w", err)
	}
	// These calls of package syscall reach every thread.
	uid := firstUID + os.Getpid()
	if err := errors.Join(syscall.Setgroups(nil), syscall.Setgid(uid), syscall.Setuid(uid)); err != nil {
		return fmt.Errorf("become user %d: %w", uid, err)
	}
	// Secure bits that the server inherited could have kept them.
	var capabilities [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0]); err != nil || capabilities[0].Permitted|capabilities[1].Permitted != 0 {
		return errors.Join(errors.New("it has kept capabilities"), err)
	}
	for resource, most := range map[int]uint64{unix.RLIMIT_CORE: 0, unix.RLIMIT_DATA: maxMemory, unix.RLIMIT_NPROC: maxThreads, unix.RLIMIT_NOFILE: maxFiles} {
		if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: most, Max: most}); err != nil {
			return fmt.Errorf("set limit %d: %w", resource, err)
		}
	}
	return nil
}

// closeInherited closes what the server was itself started with. All that this process
// has opened is marked close-on-exec.
func closeInherited() error {
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > ordersFD {
			if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
				unix.Close(fd)
			}
		}
	}
	return err
}

// enterEmptyRoot uses a read-only tmpfs that is mounted nowhere. So nothing is left to
// clean up, and no mount namespace holds on to the machines' disks.
func enterEmptyRoot() error {
	tmpfs, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(tmpfs)
	if err := unix.FsconfigCreate(tmpfs); err != nil {
		return err
	}
	root, err := unix.Fsmount(tmpfs, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NOEXEC|unix.MOUNT_ATTR_NODEV|unix.MOUNT_ATTR_NOSUID)
	if err != nil {
		return err
	}
	defer unix.Close(root)
	if err := unix.Fchdir(root); err != nil {
		return err
	}
	return unix.Chroot(".")
}
