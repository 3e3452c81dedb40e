// Package commands runs roost's command line for "ssh roost@host".
//
// The command line is written for a process of its own, with files, signals and a
// terminal, and the server is root. So each command is a child, which is this same
// program: it gives up the host before it reads its line, and reaches the API only
// by sockets that the server hands it.
package commands

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/frontend/ssh"
	"github.com/roostvm/roost/internal/relay"
)

const (
	maxChildren = 128
	maxOfOne    = 32
	// statusFailed is the one with which roost exec tells its own failure from its program's.
	statusFailed = 125
	// farewell is how long a child whose key has ended gets to say so.
	farewell = 2 * time.Second
)

var signals = map[string]syscall.Signal{
	"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "KILL": syscall.SIGKILL, "TERM": syscall.SIGTERM,
}

// Runner runs the commands of one server.
type Runner struct {
	Tokens *auth.Tokens
	Relay  *relay.Relay
	Log    *slog.Logger

	mu      sync.Mutex
	total   int
	running map[string]int // by holder
}

// Run runs a command until it ends or ctx does, and returns its exit status. It may leave
// a read of c.Stdin waiting.
func (r *Runner) Run(ctx context.Context, c ssh.Command) int {
	release, err := r.admit(c.Holder)
	status := statusFailed
	if err == nil {
		defer release()
		if status, err = r.run(ctx, c); err != nil && ctx.Err() == nil {
			r.Log.Error("cannot run a command for SSH", "error", err)
			err = errors.New("the server could not start the command; its log says why")
		}
	}
	if err != nil {
		lineEnd := "\n"
		if c.Terminal != nil {
			lineEnd = "\r\n"
		}
		fmt.Fprint(c.Stderr, "roost: ", err, lineEnd)
	}
	return status
}

func (r *Runner) admit(holder string) (release func(), _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.running[holder] >= maxOfOne:
		return nil, fmt.Errorf("you have %d commands running over SSH, which is the most; try again when one has ended", maxOfOne)
	case r.total >= maxChildren:
		return nil, fmt.Errorf("the server has %d commands running over SSH, which is the most; try again later, or use the roost program", maxChildren)
	case r.running == nil:
		r.running = map[string]int{}
	}
	r.total++
	r.running[holder]++
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.total--
		if r.running[holder]--; r.running[holder] == 0 {
			delete(r.running, holder)
		}
	}, nil
}

func (r *Runner) run(ctx context.Context, c ssh.Command) (int, error) {
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	// This path leads to the running program even after an upgrade has replaced its file.
	cmd := exec.CommandContext(ctx, "/proc/self/exe")
	cmd.Args, cmd.Env, cmd.Dir = []string{childName}, []string{"GOMAXPROCS=2", "GOTRACEBACK=none"}, "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWIPC}

	var theirs, ours files
	defer ours.close()
	defer theirs.close()
	control, childsControl, err := socketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return statusFailed, err
	}
	defer control.Close()
	theirs = append(theirs, childsControl)
	childsOrders, orders, err := os.Pipe()
	if err != nil {
		return statusFailed, err
	}
	theirs, ours, cmd.ExtraFiles = append(theirs, childsOrders), append(ours, orders), []*os.File{childsControl, childsOrders}
	streams, err := joinStreams(cmd, c, &theirs, &ours)
	if err != nil {
		return statusFailed, err
	}
	if err := cmd.Start(); err != nil {
		return statusFailed, err
	}
	theirs.close()

	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer control.Close() // before the wait, as is kill
	defer kill()
	// Any user of the host can read a process's arguments, and the line may hold secrets.
	helpers.Go(func() { _ = json.NewEncoder(orders).Encode(order{Line: []byte(c.Line), Term: streams.term}) }) // fails if the child has ended
	helpers.Go(func() {
		door := door{Runner: r, control: control, caller: c.Caller, fingerprint: c.Caller.Detail["fingerprint"], org: orgIn(c.Env)}
		door.serve(ctx, kill)
	})
	streams.copy(&helpers, cmd.Process)
	return await(cmd, c, streams), nil
}

// await passes on signals and sizes until the child ends.
func await(cmd *exec.Cmd, c ssh.Command, streams *streams) int {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait() // its state says all
	}()
	for names, sizes := c.Signals, streams.resizes; ; {
		select {
		case name, open := <-names:
			if signal, known := signals[name]; known {
				_ = cmd.Process.Signal(signal) // fails if it has ended
			} else if !open {
				names = nil
			}
		case size, open := <-sizes:
			if open {
				streams.resize(size)
			} else {
				sizes = nil
			}
		case <-ended:
			if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
				return 128 + int(status.Signal())
			}
			return cmd.ProcessState.ExitCode()
		}
	}
}

// socketPair returns this process's end and the other's.
func socketPair(kind int) (*net.UnixConn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	other := os.NewFile(uintptr(fds[1]), "socket")
	own, err := connOf(fds[0])
	if err != nil {
		other.Close()
		return nil, nil, err
	}
	return own, other, nil
}

// connOf takes over the descriptor of a Unix socket.
func connOf(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}
