package session

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/wire"
)

// stdio is a command's standard streams. The agent's ends are non-blocking.
type stdio struct {
	child [3]int // -1 where closed
	// in is nil for a command without input. On a terminal, in and out are both
	// the master and errs is nil.
	in, out, errs *os.File
	terminal      string // its path, if there is one
}

func openStdio(l launch) (*stdio, error) {
	s := &stdio{child: [3]int{-1, -1, -1}}
	var err error
	if l.TTY {
		err = s.openTerminal(l)
	} else {
		err = s.openPipes(l)
	}
	if err != nil {
		s.close()
		return nil, fmt.Errorf("open the command's streams: %w", err)
	}
	return s, nil
}

func (s *stdio) openPipes(l launch) (err error) {
	if l.Stdin {
		s.child[0], s.in, err = l.user.Pipe(account.ReadEnd)
	} else if s.child[0], err = unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		// Root may have removed it. A pipe with no writer reads the same.
		var writer *os.File
		if s.child[0], writer, err = l.user.Pipe(account.ReadEnd); err == nil {
			err = writer.Close()
		}
	}
	if err != nil {
		return err
	}
	if s.child[1], s.out, err = l.user.Pipe(account.WriteEnd); err != nil {
		return err
	}
	s.child[2], s.errs, err = l.user.Pipe(account.WriteEnd)
	return err
}

func (s *stdio) openTerminal(l launch) error {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	s.out = os.NewFile(uintptr(master), "terminal")
	s.in = s.out
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	s.terminal = fmt.Sprintf("/dev/pts/%d", number)
	slave, err := unix.Open(s.terminal, flags, 0)
	if err != nil {
		return err
	}
	s.child = [3]int{slave, slave, slave}
	if err := unix.Fchown(slave, int(l.user.UID), -1); err != nil {
		return err
	}
	modes, err := unix.IoctlGetTermios(slave, unix.TCGETS)
	if err != nil {
		return err
	}
	modes.Iflag |= unix.IUTF8 // so that backspace erases a whole character
	if l.Login != nil {
		applyModes(modes, l.Login.Modes)
	}
	if err := unix.IoctlSetTermios(slave, unix.TCSETS, modes); err != nil {
		return err
	}
	return s.resize(wire.Size{Rows: l.Rows, Cols: l.Cols})
}

func (s *stdio) resize(size wire.Size) error {
	return control(s.out, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Cols})
	})
}

func (s *stdio) closeChild() {
	for _, fd := range slices.Compact(s.child[:]) {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
	s.child = [3]int{-1, -1, -1}
}

func (s *stdio) close() {
	s.closeChild()
	for _, f := range []*os.File{s.in, s.out, s.errs} {
		if f != nil {
			f.Close()
		}
	}
}

// control lends f's descriptor to use. File.Fd would make it blocking.
func control(f *os.File, use func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	if failed := raw.Control(func(fd uintptr) { err = use(int(fd)) }); failed != nil {
		return failed
	}
	return err
}
