package commands

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/creack/pty"

	"github.com/roostvm/roost/internal/frontend/ssh"
)

type files []*os.File

func (f *files) close() {
	for _, file := range *f {
		file.Close()
	}
	*f = nil
}

// streams are the server's ends of a child's input and output: three pipes, or a terminal
// whose line discipline gives the child's own prompts their echo and their Ctrl-C.
type streams struct {
	command               ssh.Command
	stdin, stdout, stderr *os.File
	term                  string
	resizes               <-chan ssh.Size
}

// joinStreams adds what it opens to theirs and ours, even if it fails.
func joinStreams(cmd *exec.Cmd, c ssh.Command, theirs, ours *files) (*streams, error) {
	if c.Terminal != nil {
		master, tty, err := pty.Open()
		if err != nil {
			return nil, err
		}
		*theirs, *ours = append(*theirs, tty), append(*ours, master)
		cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = tty, tty, tty, true
		s := &streams{command: c, stdin: master, stdout: master, term: c.Terminal.Term, resizes: c.Terminal.Resizes}
		s.resize(c.Terminal.Size)
		return s, nil
	}
	var child, own [3]*os.File
	for fd := range child {
		var err error
		if own[fd], child[fd], err = os.Pipe(); err != nil {
			return nil, err
		}
		if fd == 0 {
			own[fd], child[fd] = child[fd], own[fd]
		}
		*theirs, *ours = append(*theirs, child[fd]), append(*ours, own[fd])
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = child[0], child[1], child[2]
	return &streams{command: c, stdin: own[0], stdout: own[1], stderr: own[2]}, nil
}

func (s *streams) resize(size ssh.Size) {
	_ = pty.Setsize(s.stdout, &pty.Winsize{Rows: size.Rows, Cols: size.Cols}) // fails if the child has ended
}

// copy starts the copying. That of the output is waited for by outputs, and that of the
// input ends with the channel.
func (s *streams) copy(outputs *sync.WaitGroup, child *os.Process) {
	go func() {
		_, err := io.Copy(s.stdin, s.command.Stdin)
		if err == nil && s.command.Terminal == nil { // after an error, the child has ended or is being killed
			s.stdin.Close()
		}
	}()
	drain := func(to io.Writer, from *os.File) {
		outputs.Go(func() {
			_, err := io.Copy(to, from)
			if s.command.Terminal == nil {
				from.Close() // a child that writes on gets SIGPIPE
			} else if !errors.Is(err, syscall.EIO) { // which is how a terminal ends
				_ = child.Signal(syscall.SIGHUP)
				_, _ = io.Copy(io.Discard, from)
			}
		})
	}
	drain(s.command.Stdout, s.stdout)
	if s.stderr != nil {
		drain(s.command.Stderr, s.stderr)
	}
}
