package session

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

// hangUpGrace is how long a login keeps its terminal after SIGHUP.
const hangUpGrace = 10 * time.Second

// chooseForLogin turns a login's command into one for the user's own shell, or for
// the SFTP server. It takes the arguments "bash --login" and "bash -c LINE".
func (l *launch) chooseForLogin(d *Defaults) {
	switch {
	case l.Login.SFTP:
		l.Path, l.Args = wire.AgentPath, []string{wire.SFTPServer}
	case !l.Shell:
	case !isShell(l.user.Shell):
		l.chooseShell(d)
		if path, err := l.program(); err == nil {
			l.Env = mergeEnv(l.Env, []string{"SHELL=" + path})
		}
	default:
		l.Path, l.Args = l.user.Shell, append([]string{filepath.Base(l.user.Shell)}, l.Args[1:]...)
		if !slices.Equal(l.Args[1:], []string{"--login"}) {
			return
		}
		// As in chooseShell, /etc/profile must not replace the image's PATH.
		if l.Args = l.Args[:1]; !slices.ContainsFunc(d.Image.Env, setsPath) {
			l.Args[0] = "-" + l.Args[0]
		}
	}
}

// isShell is false for the accounts of many images, which are not meant to log in.
func isShell(path string) bool {
	info, err := os.Stat(path)
	name := filepath.Base(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 && name != "nologin" && name != "false"
}

// hangUp closes a login's streams, so that it reads the end of its input and its next
// write fails. Only one on a terminal gets a signal.
//
// It must not hold the session's mutex, for which a pump may wait while it uses a stream.
func (s *session) hangUp() {
	// gVisor sends none when the master is closed. This one also comes before the end of
	// input, at which a shell would leave without passing it on to its jobs. So would one
	// that met the second, which Linux sends at the close, while it handles the first.
	if s.tty {
		_ = s.signal(syscall.SIGHUP) // it may have ended
		_ = s.signal(syscall.SIGCONT)
		select {
		case <-s.done:
		case <-time.After(hangUpGrace):
		}
	}
	// gVisor does not tell those on the terminal that the master is closed, and their reads
	// and writes would block for ever. So the input is ended by hand, and the output drained.
	if s.tty && s.table.config.Sandboxed {
		_, _ = s.stdio.in.WriteString("\x04") // it may be closed
		return
	}
	for _, f := range []*os.File{s.stdio.in, s.stdio.out, s.stdio.errs} {
		if f != nil {
			f.Close()
		}
	}
}

// CloseStdout makes a login's next write to its stdout fail, unless that is a terminal.
func (a *Attachment) CloseStdout() {
	a.locked(func(s *session) {
		if s.login != nil && !s.tty && !s.ended {
			go s.stdio.out.Close() // without the mutex, as in hangUp
		}
	})
}
