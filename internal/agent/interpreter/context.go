package interpreter

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// maxCells bounds the cells that run or wait in one context.
const maxCells = 128

// codeContext is a line of kernels under one id. It starts one whenever it has none.
type codeContext struct {
	in           *Interpreter
	id, language string
	dir          string // empty follows the machine's
	isDefault    bool
	turn         chan struct{} // held for a cell, in order of arrival
	cells        atomic.Int32

	mu      sync.Mutex
	kernel  *kernel
	deleted bool
	// loss is why earlier state is gone, until a caller has been told.
	loss string
}

func newContext(in *Interpreter, language, dir string, isDefault bool) *codeContext {
	return &codeContext{in: in, id: newID(), language: language, dir: dir, isDefault: isDefault, turn: make(chan struct{}, 1)}
}

// newID returns a random UUID.
func newID() string {
	var b [16]byte
	rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func (c *codeContext) describe(s *settings) wire.Context {
	return wire.Context{ID: c.id, Language: c.language, Dir: cmp.Or(c.dir, s.dir)}
}

func (c *codeContext) reset() {
	c.end(false, wire.CellError{Name: wire.ErrorContextRestarting, Value: "the context was restarted"})
}

func (c *codeContext) delete(why string) {
	c.end(true, wire.CellError{Name: wire.ErrorAborted, Value: why})
}

func (c *codeContext) end(forGood bool, cause wire.CellError) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kernel != nil {
		c.kernel.kill(cause)
	}
	c.kernel, c.loss, c.deleted = nil, "", c.deleted || forGood
}

// currentKernel returns a kernel that suits the settings, and may still be starting.
func (c *codeContext) currentKernel(s *settings) (*kernel, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.deleted {
		return nil, noContext(c.id)
	}
	if k := c.kernel; k != nil {
		used := k.used.Load()
		suits := k.started == s || k.adaptable && k.started.sameStart(s)
		if !s.allows(k.started) || !used && !suits {
			k.kill(wire.CellError{Name: wire.ErrorContextRestarting, Value: "the machine's user or policy changed"})
		}
		if !k.hasEnded() {
			return k, nil
		}
		if c.kernel = nil; used && !k.told.Load() {
			c.loss = k.cause().Value
		}
	}
	lang, err := findLanguage(c.language, s)
	if err == nil {
		c.kernel, err = c.in.launch(lang, s, c.describe(s).Dir)
	}
	return c.kernel, err
}

// readyKernel waits for currentKernel. The start goes on if ctx ends.
func (c *codeContext) readyKernel(ctx context.Context) (*kernel, *settings, error) {
	for {
		s, err := c.in.machine.settings()
		if err != nil {
			return nil, nil, err
		}
		k, err := c.currentKernel(s)
		if err != nil {
			return nil, nil, err
		}
		select {
		case <-k.ready:
			return k, s, nil
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		case <-k.ended:
		}
		if name := k.cause().Name; name != wire.ErrorContextRestarting && name != wire.ErrorAborted {
			return nil, nil, k.startFailure()
		}
	}
}

func (c *codeContext) takeTurn(ctx context.Context) bool {
	select {
	case c.turn <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (c *codeContext) execute(ctx context.Context, req request, out *feed) {
	if !c.takeTurn(ctx) {
		return
	}
	defer func() { <-c.turn }()
	k, s, err := c.readyKernel(ctx)
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		name := wire.ErrorKernelFailed
		if known, ok := errors.AsType[*wire.Error](err); ok && known.Code == wire.CodeNoContext {
			name, err = wire.ErrorAborted, errors.New("the context was deleted")
		}
		out.fail(wire.CellError{Name: name, Value: errno.Wire(err).Message})
		return
	}
	k.catchUp(&req, s, c.describe(s).Dir)
	k.used.Store(true)
	k.count++
	out.event(wire.CellEvent{Type: wire.CellStarted, Count: k.count})
	c.mu.Lock()
	loss := c.loss
	c.loss = ""
	c.mu.Unlock()
	if loss != "" {
		out.text(wire.CellStderr, []byte("roost: this is a new kernel, without the earlier variables: "+loss+"\n"))
	}
	if cause := k.run(ctx, req, out, c.in.config.Grace); cause != nil && ctx.Err() == nil {
		k.told.Store(true)
		if cause.Name == wire.ErrorKernelDied || cause.Name == wire.ErrorOutOfMemory {
			cause.Value += "; the next cell gets a new kernel, without the earlier variables"
		}
		out.fail(*cause)
	}
}

func (c *codeContext) warm(ctx context.Context) error {
	c.mu.Lock()
	used := c.kernel != nil && c.kernel.used.Load()
	c.mu.Unlock()
	if used || !c.takeTurn(ctx) {
		return ctx.Err()
	}
	defer func() { <-c.turn }()
	k, s, err := c.readyKernel(ctx)
	if err != nil || k.used.Load() {
		return err
	}
	req := request{Warm: true}
	k.catchUp(&req, s, c.describe(s).Dir)
	if cause := k.run(ctx, req, nil, c.in.config.Grace); cause != nil {
		return failure(wire.CodeKernelFailed, "warm the kernel: %s", cause.Value)
	}
	return ctx.Err()
}
