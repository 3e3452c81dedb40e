package account

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Do runs f with the user's permissions. They hold for the calling goroutine
// alone, so f must do its work without starting another.
func (u User) Do(f func() error) (err error) {
	if u.UID == 0 {
		return f()
	}
	runtime.LockOSThread()
	defer func() {
		// A thread that cannot be root again stays locked and ends with its goroutine.
		if setEffective(unix.SYS_SETRESUID, 0) == nil && (User{}).assume() == nil {
			runtime.UnlockOSThread()
		}
	}()
	if err := u.assume(); err != nil {
		return fmt.Errorf("become %s: %w", u.Name, err)
	}
	return f()
}

// assume uses raw system calls because Go's wrappers change every thread. It
// sets the effective ids since gVisor has no setfsuid.
func (u User) assume() error {
	groups := unsafe.Pointer(unsafe.SliceData(u.Groups))
	if _, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(u.Groups)), uintptr(groups), 0); errno != 0 {
		return errno
	}
	if err := setEffective(unix.SYS_SETRESGID, u.GID); err != nil {
		return err
	}
	return setEffective(unix.SYS_SETRESUID, u.UID)
}

func setEffective(call uintptr, id uint32) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(call, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}
