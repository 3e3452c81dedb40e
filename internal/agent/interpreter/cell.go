package interpreter

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

// request is a cell as our own kernels get it. The fields after Once are set when the machine
// has changed since the kernel's last cell.
type request struct {
	// Serial tells the answers to this cell from late ones to another.
	Serial int    `json:"serial"`
	Code   string `json:"code,omitzero"`
	// Warm stands for no code, and asks for the usual libraries to be loaded.
	Warm bool `json:"warm,omitzero"`
	// Once holds variables for this cell alone.
	Once map[string]string `json:"once,omitempty"`

	// Set holds variables for good. Nil unsets one.
	Set map[string]*string `json:"set,omitempty"`
	// Dir is a directory to change to.
	Dir string `json:"dir,omitzero"`
	// Home is that of the machine's user, whose packages a kernel of another user finds too.
	Home string `json:"home,omitzero"`
	// Copied says that other machines have this same memory.
	Copied bool `json:"copied,omitzero"`
}

// catchUp adds to a request what has changed in the machine.
func (k *kernel) catchUp(req *request, s *settings, dir string) {
	if k.applied == s {
		return
	}
	old := k.applied
	if old == nil {
		old = k.started
	}
	req.Set, req.Home, req.Copied = changes(old.env, s.env), s.owner.Home, old.identity != s.identity
	if !k.used.Load() && old.dir != s.dir {
		req.Dir = dir
	}
	k.applied = s
}

// cell is a request that a kernel is working on.
type cell struct {
	serial int
	out    *feed
	// running is closed when the cell can be interrupted, done when the kernel is ready for
	// another, and left when nobody reads any more.
	running, done, left chan struct{}
	markRunning         func()
	markDone            func()
}

// current returns the cell with that serial number, or nil if it is over.
func (k *kernel) current(serial int) *cell {
	if c := k.cell.Load(); c != nil && c.serial == serial && !isClosed(c.done) {
		return c
	}
	return nil
}

// emit sends an event after the output that came before it.
func (k *kernel) emit(c *cell, event wire.CellEvent) {
	k.output.drain()
	c.out.event(event)
}

// run returns when the cell is over. If that is because the kernel is, it says why.
func (k *kernel) run(ctx context.Context, req request, out *feed, grace time.Duration) *wire.CellError {
	k.serial++
	req.Serial = k.serial
	c := &cell{serial: k.serial, out: out, running: make(chan struct{}), done: make(chan struct{}), left: make(chan struct{})}
	c.markRunning, c.markDone = sync.OnceFunc(func() { close(c.running) }), sync.OnceFunc(func() { close(c.done) })
	k.output.redirect(out)
	k.cell.Store(c)
	defer func() {
		k.output.redirect(nil)
		k.cell.Store(nil)
		close(c.left)
	}()

	// A kernel that has stopped reading blocks the submission, so this cannot wait for that.
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		k.interrupt(c, grace)
	})
	if err := k.link.submit(req); err != nil && !waitFor(k.ended, nil, exitPatience) {
		k.signalEnd(wire.CellError{Name: wire.ErrorKernelDied, Value: fmt.Sprintf("the kernel could not be given the cell (%v)", err)})
	}
	select {
	case <-c.done:
	case <-k.ended:
		waitFor(k.silent, ctx.Done(), exitPatience)
	}
	if !stop() {
		<-interrupted
	}
	if isClosed(c.done) {
		return nil
	}
	k.output.drain()
	cause := k.cause()
	return &cause
}

// interrupt stops a cell, or else its kernel.
func (k *kernel) interrupt(c *cell, grace time.Duration) {
	const (
		tries = 3 // code may catch one by accident
		ticks = 30
	)
	ticker := time.NewTicker(grace / ticks)
	defer ticker.Stop()
	running := c.running
	for tick := 0; tick < ticks; {
		select {
		case <-c.done:
			return
		case <-k.ended:
			return
		case <-running: // before this, a kernel would miss it
			running, tick = nil, 0
			k.link.interrupt()
		case <-ticker.C:
			if tick++; running == nil && tick%(ticks/tries) == 0 && tick < ticks {
				k.link.interrupt()
			}
		}
	}
	k.signalEnd(wire.CellError{Name: wire.ErrorKernelDied, Value: "a cell whose caller had gone did not stop when it was interrupted"})
}
