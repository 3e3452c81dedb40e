// Package launch starts QEMU with the least that it needs.
//
// Some of the steps must run between fork and exec, where Go offers no hook. So
// the child is first this same program, which the package's init takes over.
// It imports little, so that its init runs before most others.
package launch

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// launcherName is the child's argv[0] until it becomes QEMU.
const launcherName = "roost-launch-qemu"

// TapFD is the descriptor on which QEMU finds its tap. Its other files follow.
const TapFD = 3

// Options describes the process that QEMU becomes.
type Options struct {
	// UID is its user and group. Group is one more group, or UID again.
	UID, Group int
	// Tap names a device in the child's network namespace. Empty means none.
	Tap string
	// Memory is the file that QEMU gets, however it was opened here, when it
	// opens the backing file of the guest's RAM by any path.
	Memory *os.File
	// Files become the descriptors after TapFD.
	Files []*os.File
}

// Command returns the command that runs program as opts says. A failure on the
// way is written to the command's stderr.
func Command(opts Options, program string, args ...string) *exec.Cmd {
	lastFD := TapFD + len(opts.Files)
	own := []string{launcherName, strconv.Itoa(opts.UID), strconv.Itoa(opts.Group), strconv.Itoa(lastFD), opts.Tap, program}
	return &exec.Cmd{
		Path:  "/proc/self/exe",
		Args:  append(own, args...),
		Env:   []string{"GOMAXPROCS=1"},
		Dir:   "/",
		Stdin: opts.Memory,
		// The first only keeps TapFD from the Go runtime's own descriptors.
		ExtraFiles: append([]*os.File{opts.Memory}, opts.Files...),
	}
}

// An init function runs on the main thread and stays there, which the settings
// of a single thread below rely on.
func init() {
	if len(os.Args) < 6 || os.Args[0] != launcherName {
		return
	}
	err := become(os.Args[1], os.Args[2], os.Args[3], os.Args[4], os.Args[5:])
	fmt.Fprintln(os.Stderr, "launch QEMU:", err)
	os.Exit(1)
}

// become returns only if it fails.
func become(user, group, lastFD, tap string, argv []string) error {
	uid, uidErr := strconv.Atoi(user)
	gid, gidErr := strconv.Atoi(group)
	last, lastErr := strconv.Atoi(lastFD)
	if err := errors.Join(uidErr, gidErr, lastErr); err != nil {
		return err
	}
	if uid <= 0 || gid <= 0 {
		return fmt.Errorf("user %d and group %d: both must be unprivileged", uid, gid)
	}
	if err := closeOnExecAfter(last); err != nil {
		return err
	}
	if tap != "" {
		if err := openTap(tap); err != nil {
			return fmt.Errorf("open tap %s: %w", tap, err)
		}
	}
	if err := dropPrivileges(uid, gid); err != nil {
		return fmt.Errorf("drop privileges: %w", err)
	}
	if err := adaptMemoryCalls(); err != nil {
		return fmt.Errorf("install the seccomp filter: %w", err)
	}
	return syscall.Exec(argv[0], argv, nil)
}

// closeOnExecAfter keeps from QEMU whatever the server itself inherited.
func closeOnExecAfter(last int) error {
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > last {
			unix.CloseOnExec(fd)
		}
	}
	return err
}

// openTap runs as root, since a host may keep /dev/net/tun from other users.
func openTap(name string) error {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return err
	}
	return unix.Dup3(fd, TapFD, 0)
}

func dropPrivileges(uid, group int) error {
	return errors.Join(
		unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		syscall.Setgroups([]int{group}),
		syscall.Setgid(uid),
		syscall.Setuid(uid),
		// Leaving root keeps the inheritable set.
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]),
	)
}

// adaptMemoryCalls makes two system calls return 0 and do nothing, which seccomp
// calls failing with errno 0. The filter grants nothing.
//
// The first is openat with the flags O_RDWR and no others, which so returns
// descriptor 0. That is how QEMU opens the RAM's file, though it only maps it
// privately, and before version 8.2 no option changes that. Machines of
// different owners share the file, so none may hold it writable. QEMU opens its
// other files with O_CLOEXEC. Should a later version open this one so too, the
// file's mode refuses it and the machine does not start.
//
// The second is the advice to use huge pages. A private mapping of a file gets
// none to write to, but each of its faults would read megabytes from the disk.
func adaptMemoryCalls() error {
	const (
		load   = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		equal  = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		answer = unix.BPF_RET | unix.BPF_K
		// Offsets in struct seccomp_data.
		number, thirdArgument = 0, 32
	)
	skip := func(call, argument uint32) []unix.SockFilter {
		return []unix.SockFilter{
			{Code: load, K: number},
			{Code: equal, K: call, Jf: 3},
			{Code: load, K: thirdArgument},
			{Code: equal, K: argument, Jf: 1},
			{Code: answer, K: unix.SECCOMP_RET_ERRNO},
		}
	}
	filter := append(skip(unix.SYS_OPENAT, unix.O_RDWR), skip(unix.SYS_MADVISE, unix.MADV_HUGEPAGE)...)
	filter = append(filter, unix.SockFilter{Code: answer, K: unix.SECCOMP_RET_ALLOW})
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
