package system

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

// guardAttributes makes a question for the size of an extended attribute fail, in
// every process. gVisor panics at one if the file is of the root filesystem and has
// the attribute. A sandbox can set none there, so most need no guard.
func guardAttributes() error {
	if !exists(wire.AttributesMark) {
		return nil
	}
	const (
		load   = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		equal  = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		answer = unix.BPF_RET | unix.BPF_K
		// Offsets in struct seccomp_data. The second is the low half of the fourth argument.
		number, size = 0, 40
	)
	filter := []unix.SockFilter{
		{Code: load, K: number},
		{Code: equal, K: unix.SYS_GETXATTR, Jt: 2},
		{Code: equal, K: unix.SYS_LGETXATTR, Jt: 1},
		{Code: equal, K: unix.SYS_FGETXATTR, Jf: 3},
		{Code: load, K: size},
		{Code: equal, K: 0, Jf: 1},
		{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOTSUP)}, // as listxattr answers there
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return os.NewSyscallError("guard the extended attributes", errno)
	}
	return nil
}
