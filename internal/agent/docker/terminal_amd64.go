package docker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// runWithTerminal traces runc and its children until one asks for TIOCGPTPEER, and
// turns that call into an open of the terminal by its name. A seccomp filter could not
// be lifted again before the container's program starts.
func runWithTerminal(args []string) (int, error) {
	runtime.LockOSThread() // a tracer is a thread
	runc, err := syscall.ForkExec(args[0], args, &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Ptrace: true},
	})
	if err != nil {
		return 0, err
	}
	const (
		options     = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACEEXEC
		syscallStop = unix.SIGTRAP | 0x80
	)
	var t terminalTracer
	for configured := false; ; {
		var status unix.WaitStatus
		// gVisor wakes no waiter for a process whose traced leader ends before an
		// untraced thread does.
		how := unix.WALL
		if t.opened {
			how |= unix.WNOHANG
		}
		tid, err := unix.Wait4(-1, &status, how, nil)
		switch {
		case errors.Is(err, unix.EINTR), err == nil && tid == 0:
			time.Sleep(time.Millisecond)
			continue
		case err != nil:
			return 0, err
		case tid == runc && status.Exited():
			return status.ExitStatus(), nil
		case tid == runc && status.Signaled():
			return 128 + int(status.Signal()), nil
		case !status.Stopped():
			continue
		}
		// From here on, a call fails only for a thread that has been killed.
		if !configured {
			configured = true
			_ = unix.PtraceSetOptions(tid, options)
		}
		signal := status.StopSignal()
		if signal == syscallStop {
			t.inspect(tid)
		}
		if signal == syscallStop || signal == unix.SIGTRAP || signal == unix.SIGSTOP {
			signal = 0 // these come of the tracing
		}
		request := uintptr(unix.PTRACE_SYSCALL)
		if t.opened {
			request = unix.PTRACE_DETACH
		}
		_, _, _ = unix.Syscall6(unix.SYS_PTRACE, request, uintptr(tid), 0, uintptr(signal), 0, 0)
	}
}

// terminalTracer follows the one terminal that a run of runc makes.
type terminalTracer struct {
	number uint32
	opened bool
}

// inspect looks at a thread that enters or leaves a system call.
func (t *terminalTracer) inspect(tid int) {
	var regs unix.PtraceRegs
	if t.opened || unix.PtraceGetRegs(tid, &regs) != nil || regs.Orig_rax != unix.SYS_IOCTL {
		return
	}
	switch uint32(regs.Rsi) {
	case unix.TIOCGPTN: // what is read as it leaves comes last, and stays
		var number [4]byte
		_, _ = unix.PtracePeekData(tid, uintptr(regs.Rdx), number[:])
		t.number = binary.NativeEndian.Uint32(number[:])
	case unix.TIOCGPTPEER:
		const redZone, room = 128, 32
		name := regs.Rsp - redZone - room
		_, _ = unix.PtracePokeData(tid, uintptr(name), fmt.Appendf(nil, "/dev/pts/%d\x00", t.number))
		regs.Orig_rax, regs.Rsi = unix.SYS_OPENAT, name // the flags stay the third argument
		t.opened = unix.PtraceSetRegs(tid, &regs) == nil
	}
}
