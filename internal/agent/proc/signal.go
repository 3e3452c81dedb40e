package proc

import (
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
)

// lastSignal is the highest signal number.
const lastSignal = 64

// ParseSignal takes a number, or a name with or without SIG in either case.
func ParseSignal(name string) (syscall.Signal, error) {
	if n, err := strconv.Atoi(name); err == nil && n >= 1 && n <= lastSignal {
		return syscall.Signal(n), nil
	}
	if signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")); signal != 0 {
		return signal, nil
	}
	return 0, errno.New(unix.EINVAL, "unknown signal %q; give a name such as TERM, or a number from 1 to %d", name, lastSignal)
}
