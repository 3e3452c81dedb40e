package gvisor

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

const maxReply = 1 << 20

// control calls the sandbox over its control socket, which is what runsc's own
// commands do after some 20 ms of starting up. One call runs at a time, even
// when its caller has stopped waiting, so calls take effect in order.
type control struct {
	path string

	// The latest call, if there has been one.
	conn     net.Conn
	answered chan struct{}
}

func newControl(path string) *control {
	c := &control{path: path, answered: make(chan struct{})}
	close(c.answered)
	return c
}

type request struct {
	Method string `json:"method"`
	Arg    any    `json:"arg"`
}

type reply struct {
	Success bool   `json:"success"`
	Err     string `json:"err"`
	Result  any    `json:"result"`
}

// settle waits for the answer to the latest call.
func (c *control) settle(ctx context.Context) error {
	select {
	case <-c.answered:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the sandbox does not answer: %w", ctx.Err())
	}
}

// send is call for a method of the container's that returns nothing.
func (c *control) send(ctx context.Context, method string, arg any, files ...*os.File) (wait func() error, err error) {
	return c.call(ctx, "containerManager."+method, arg, nil, files...)
}

// call sends a request, and returns a function that waits for its answer. Unless that
// fails, it has filled in what answer points to.
func (c *control) call(ctx context.Context, method string, arg, answer any, files ...*os.File) (wait func() error, err error) {
	if err := c.settle(ctx); err != nil {
		return nil, err
	}
	message, err := json.Marshal(request{Method: method, Arg: arg})
	if err != nil {
		return nil, err
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: c.path})
	if err != nil {
		return nil, err
	}
	if _, _, err := conn.WriteMsgUnix(message, rights(files), nil); err != nil {
		conn.Close()
		return nil, err
	}
	answered := make(chan struct{})
	c.conn, c.answered = conn, answered
	var result error
	go func() {
		defer close(answered)
		defer conn.Close()
		r := reply{Result: answer}
		if err := json.NewDecoder(io.LimitReader(conn, maxReply)).Decode(&r); err != nil {
			result = fmt.Errorf("runsc %s: %w", method, err)
		} else if !r.Success {
			result = fmt.Errorf("runsc %s: %.2000s", method, r.Err)
		}
	}()
	return func() error {
		if err := c.settle(ctx); err != nil {
			return err
		}
		return result
	}, nil
}

func rights(files []*os.File) []byte {
	if len(files) == 0 {
		return nil
	}
	fds := make([]int, len(files))
	for i, f := range files {
		fds[i] = int(f.Fd())
	}
	return unix.UnixRights(fds...)
}

func (c *control) close() {
	if c.conn != nil {
		c.conn.Close()
	}
	<-c.answered
}
