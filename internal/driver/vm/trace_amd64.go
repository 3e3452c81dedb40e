package vm

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

const (
	// callStop is the signal of a stop at the entry or the exit of a system call.
	callStop = unix.SIGTRAP | 0x80
	// callLength is that of the instruction which makes a system call.
	callLength = 2
)

// callIn has the main thread of a process make a system call, ahead of the next one of
// its own. The result is the kernel's: negative for an error. If callIn fails other than
// with errNoTrace, or we die in it, the process is fit only to be killed.
func callIn(pid int, number, argument uint64) (result int64, err error) {
	runtime.LockOSThread() // a tracer is one thread
	defer runtime.UnlockOSThread()
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(pid), 0, unix.PTRACE_O_TRACESYSGOOD, 0, 0); errno != 0 {
		return 0, fmt.Errorf("%w: %w", errNoTrace, errno)
	}
	defer func() { err = errors.Join(err, unix.PtraceDetach(pid)) }()
	if err := unix.PtraceInterrupt(pid); err != nil {
		return 0, err
	}
	// A call that the interruption has ended starts again, so this is an entry.
	own, err := awaitCall(pid)
	if err != nil {
		return 0, err
	}
	ours := own
	ours.Orig_rax, ours.Rdi = number, argument
	if err := errors.Join(unix.PtraceSetRegs(pid, &ours), unix.PtraceSyscall(pid, 0)); err != nil {
		return 0, err
	}
	if ours, err = awaitCall(pid); err != nil {
		return 0, err
	}
	own.Rip, own.Rax = own.Rip-callLength, own.Orig_rax
	return int64(ours.Rax), unix.PtraceSetRegs(pid, &own)
}

// awaitCall lets a traced thread go on until it enters or leaves a system call.
func awaitCall(pid int) (regs unix.PtraceRegs, err error) {
	for err == nil {
		var status unix.WaitStatus
		switch _, err = unix.Wait4(pid, &status, unix.WALL, nil); {
		case errors.Is(err, unix.EINTR):
			err = nil
		case err != nil:
		case !status.Stopped():
			err = errors.New("the process has ended")
		case status.StopSignal() == callStop:
			err = unix.PtraceGetRegs(pid, &regs)
			return regs, err
		case status>>16 == unix.PTRACE_EVENT_STOP:
			err = unix.PtraceSyscall(pid, 0)
		default:
			err = unix.PtraceSyscall(pid, int(status.StopSignal()))
		}
	}
	return regs, err
}
