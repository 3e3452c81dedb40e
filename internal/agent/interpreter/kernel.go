package interpreter

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// startPatience is long enough for an emulated machine on a busy host.
	startPatience = 5 * time.Minute
	// exitPatience is how long a kernel that has hung up has to end by itself, and so tell why.
	exitPatience = 2 * time.Second
	// statusLacking is how our own kernels end when the machine lacks a package. Their last
	// output says which.
	statusLacking = 78
)

// link is the way to a kernel, in its protocol.
type link interface {
	// serve connects, calls markReady, and passes on what the kernel says until it hangs up.
	serve() error
	submit(request) error
	interrupt()
	// close ends serve, and may come at any time.
	close()
}

// kernel is one process, and those that it starts.
type kernel struct {
	started *settings
	dir     string // of its own files
	// adaptable says that the kernel heeds all of a request.
	adaptable bool
	process   *proc.Process
	output    *output
	link      link

	// silent is closed when the link has no more to say, and ended when the processes are gone.
	ready, silent, ended chan struct{}
	cell                 atomic.Pointer[cell]
	// used says that a user's cell has run, and told that one was given the cause of the end.
	used, told atomic.Bool

	// These belong to whoever has the context's turn.
	applied       *settings
	count, serial int

	mu     sync.Mutex
	why    *wire.CellError
	status int
}

// launch starts a kernel, and does not wait for it to be ready.
func (in *Interpreter) launch(lang language, s *settings, workDir string) (_ *kernel, err error) {
	k := &kernel{started: s, ready: make(chan struct{}), silent: make(chan struct{}), ended: make(chan struct{})}
	if k.dir, err = in.makeDir(s.user); err != nil {
		return nil, fmt.Errorf("make the kernel's directory: %w", err)
	}
	files := [3]int{-1, -1, -1}
	defer func() {
		for _, fd := range files {
			if fd >= 0 {
				unix.Close(fd)
			}
		}
		if err != nil {
			k.release()
		}
	}()
	cmd := wire.Command{Dir: workDir}
	err = s.user.Do(func() (err error) {
		files[0], err = lang.prepare(k, &cmd)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("write the kernel's files: %w", err)
	}
	var pipes [2]*os.File
	for i := range pipes {
		if files[i+1], pipes[i], err = s.user.Pipe(account.WriteEnd); err != nil {
			pipes[0].Close()
			return nil, err
		}
	}
	k.output = newOutput(pipes)
	if k.process, err = in.config.Commands.Spawn(cmd, s.user, files); err != nil {
		return nil, err
	}
	go k.supervise()
	return k, nil
}

// supervise lasts as long as the kernel, and leaves nothing of it.
func (k *kernel) supervise() {
	exited := make(chan struct{})
	var helpers sync.WaitGroup
	helpers.Go(func() {
		err := k.link.serve()
		close(k.silent)
		if !waitFor(exited, nil, exitPatience) {
			k.signalEnd(wire.CellError{Name: wire.ErrorKernelDied, Value: fmt.Sprintf("the kernel broke its connection (%v)", err)})
		}
	})
	helpers.Go(func() {
		if !waitFor(k.ready, exited, startPatience) {
			k.signalEnd(wire.CellError{Name: wire.ErrorKernelDied, Value: fmt.Sprint("the kernel did not answer within ", startPatience)})
		}
	})
	result := k.process.Wait()
	k.mu.Lock()
	if k.status = result.Code; k.why == nil {
		k.why = causeOf(result)
	}
	k.mu.Unlock()
	close(exited)
	k.process.Kill()
	k.process.Release()
	close(k.ended)
	// What it said last is still to be read, at the pace of whoever waits for it.
	if c := k.cell.Load(); c != nil {
		<-c.left
	}
	k.release()
	helpers.Wait()
}

func (k *kernel) release() {
	if k.link != nil {
		k.link.close()
	}
	if k.output != nil {
		k.output.close()
	}
	// Root must not walk a tree in which the user could swap a directory for a link.
	_ = k.started.user.Do(func() error { return os.RemoveAll(k.dir) }) // only root can remove the top
	if err := os.Remove(k.dir); err != nil && !errors.Is(err, os.ErrNotExist) {
		log.Printf("remove a kernel's files: %v", err)
	}
}

func causeOf(result proc.Result) *wire.CellError {
	cause := &wire.CellError{Name: wire.ErrorKernelDied, Value: fmt.Sprint("the kernel ended with status ", result.Code)}
	switch signal := syscall.Signal(result.Signal); {
	case signal == unix.SIGKILL && result.Exceeded == proc.Memory:
		cause.Name, cause.Value = wire.ErrorOutOfMemory, "the machine ran out of memory, and the kernel was killed"
	case signal == unix.SIGKILL && result.Exceeded == proc.Processes:
		cause.Value = "the machine passed its limit of processes, and the kernel was killed"
	case signal != 0:
		cause.Value = fmt.Sprintf("the kernel was killed by signal %d (%v)", result.Signal, signal)
	}
	return cause
}

// waitFor reports whether either channel was closed within limit. It counts ticks, because a
// guest's clocks jump while the machine sleeps.
func waitFor(one, other <-chan struct{}, limit time.Duration) bool {
	const ticks = 10
	ticker := time.NewTicker(limit / ticks)
	defer ticker.Stop()
	for range ticks {
		select {
		case <-one:
			return true
		case <-other:
			return true
		case <-ticker.C:
		}
	}
	return false
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// markReady is called by the link's reader alone.
func (k *kernel) markReady() {
	if !isClosed(k.ready) {
		close(k.ready)
	}
}

// hasEnded is true from the moment at which the kernel is known to end.
func (k *kernel) hasEnded() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.why != nil
}

// cause says why a kernel has ended.
func (k *kernel) cause() wire.CellError {
	k.mu.Lock()
	defer k.mu.Unlock()
	return *k.why
}

func (k *kernel) signal(signal syscall.Signal) {
	if !k.hasEnded() {
		_ = k.process.Signal(signal) // it may have ended since
	}
}

func (k *kernel) signalEnd(cause wire.CellError) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.why == nil {
		k.why = &cause
		_ = k.process.Signal(unix.SIGKILL) // it may have ended
	}
}

// kill returns once the kernel and its descendants are gone.
func (k *kernel) kill(cause wire.CellError) {
	k.signalEnd(cause)
	<-k.ended
}

// startFailure explains the end of a kernel that never was ready.
func (k *kernel) startFailure() error {
	said := strings.TrimSpace(k.output.tail())
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.status == statusLacking {
		return failure(wire.CodeNoKernel, "%s", said)
	}
	if said != "" {
		said = ": " + strings.Join(strings.Fields(said), " ")
	}
	return failure(wire.CodeKernelFailed, "%s while it started%s", k.why.Value, said)
}

// dial waits for one of the kernel's sockets. It connects as the user, who owns the directory.
func (k *kernel) dial(ctx context.Context, path string) (file *os.File, err error) {
	proc.Poll(startPatience, func() bool {
		err = k.started.user.Do(func() (err error) {
			file, err = connect(path)
			return err
		})
		waiting := errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN)
		return !waiting || ctx.Err() != nil
	})
	if err == nil {
		context.AfterFunc(ctx, func() { file.Close() })
	}
	return file, err
}

func connect(path string) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Connect(fd, &unix.SockaddrUnix{Name: path}); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}
