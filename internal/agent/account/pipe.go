package account

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// End is an end of a pipe.
type End int

// The ends, in the kernel's order.
const (
	ReadEnd End = iota
	WriteEnd
)

// Pipe makes a pipe for a program that runs as the user, who owns it: opening
// /dev/stdout checks that. The agent's end is non-blocking. After an error the
// program's is -1.
func (u User) Pipe(childEnd End) (child int, ours *os.File, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return -1, nil, err
	}
	child, fd := ends[childEnd], ends[1-childEnd]
	if err = unix.Fchown(child, int(u.UID), int(u.GID)); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_NONBLOCK)
	}
	if err != nil {
		return -1, nil, errors.Join(err, unix.Close(child), unix.Close(fd))
	}
	return child, os.NewFile(uintptr(fd), "pipe"), nil
}
