package gvisor

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/process"
)

// instance implements driver.Instance.
type instance struct {
	files   files
	saved   string // where the snapshot of the present pause is kept
	group   *cgroup.Group
	sandbox *process.Process // nil until runsc has created it
	control *control
	paused  bool
	resting bool // the sandbox process may be stopped

	listener  *net.UnixListener
	dialled   chan net.Conn // the agent's connections, as it makes them
	closed    chan struct{}
	closeOnce sync.Once
	accepting sync.WaitGroup
}

// newInstance opens the socket that the agent dials.
func newInstance(spec driver.Spec) (*instance, error) {
	f, socket := files(spec.RunDir), filepath.Join(spec.SharedDir(), "link.sock")
	if err := os.MkdirAll(spec.SharedDir(), 0o700); err != nil {
		return nil, err
	}
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return nil, err
	}
	in := &instance{
		files: f, saved: filepath.Join(spec.StateDir, "saved"), group: spec.Cgroup, control: newControl(f.control()),
		listener: listener, dialled: make(chan net.Conn, 1), closed: make(chan struct{}),
	}
	in.accepting.Go(in.accept)
	return in, nil
}

// linkBuffer lets the agent take much of an upload with each read.
const linkBuffer = 1 << 20

// accept holds at most two connections, however often a guest dials.
func (in *instance) accept() {
	for {
		conn, err := in.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors, for now
			continue
		}
		_ = conn.SetWriteBuffer(linkBuffer) // a small one is only slower
		select {
		case in.dialled <- conn:
		case <-in.closed:
			conn.Close()
			return
		}
	}
}

func (in *instance) Connect(ctx context.Context) (net.Conn, error) {
	select {
	case conn := <-in.dialled:
		return conn, nil
	case <-in.Done():
		return nil, driver.ErrNotRunning
	case <-in.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (in *instance) Kill(ctx context.Context) error {
	// "runsc delete" can hang on a sandbox in trouble, and has nothing to clean
	// up outside the run directory and the cgroup.
	err := in.group.Kill(ctx)
	if err == nil && in.sandbox != nil {
		err = in.sandbox.Kill(ctx)
	}
	return errors.Join(err, in.Close())
}

func (in *instance) Close() (err error) {
	in.closeOnce.Do(func() {
		close(in.closed)
		err = in.listener.Close()
		in.accepting.Wait()
		select {
		case conn := <-in.dialled:
			conn.Close()
		default:
		}
		in.control.close()
		if in.sandbox != nil {
			err = errors.Join(err, in.sandbox.Close())
		}
	})
	return err
}

func (in *instance) PID() int { return in.sandbox.PID() }

func (in *instance) Done() <-chan struct{} { return in.sandbox.Done() }
