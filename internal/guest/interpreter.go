package guest

import (
	"context"
	"io"
	"sync"

	"github.com/roostvm/roost/internal/wire"
)

// maxLongEvents bounds the events longer than one message that the host holds for a guest.
const maxLongEvents = 2

// Contexts lists the interpreter's contexts, oldest first.
func (c *Client) Contexts(ctx context.Context) ([]wire.Context, error) {
	contexts, err := collect[wire.Context](ctx, c, wire.Request{Op: wire.OpContexts})
	if len(contexts) > wire.MaxContexts {
		return nil, malformed("%d contexts", len(contexts))
	}
	for i := range contexts {
		contexts[i] = boundContext(contexts[i])
	}
	return contexts, err
}

// CreateContext makes a context, and returns once its kernel is ready.
func (c *Client) CreateContext(ctx context.Context, language, dir string) (wire.Context, error) {
	made, err := askWith[wire.Context](ctx, c, wire.OpCreateContext, wire.Context{Language: language, Dir: dir})
	return boundContext(made), err
}

// RestartContext gives a context a new kernel. A cell that is running ends with an error.
func (c *Client) RestartContext(ctx context.Context, id string) error {
	return c.tellWith(ctx, wire.OpRestartContext, id)
}

// DeleteContext ends a context's kernel and every process that this has started.
func (c *Client) DeleteContext(ctx context.Context, id string) error {
	return c.tellWith(ctx, wire.OpDeleteContext, id)
}

// WarmKernel returns once Python's default context has its usual libraries loaded. That adds
// no name and counts as no cell. It leaves alone a context in which a cell has run.
func (c *Client) WarmKernel(ctx context.Context) error {
	return c.tell(ctx, wire.Request{Op: wire.OpWarmKernel})
}

func boundContext(c wire.Context) wire.Context {
	return wire.Context{ID: printable(c.ID, 64), Language: printable(c.Language, 64), Dir: printable(c.Dir, 4096)}
}

// Cell is a cell that runs or waits for its turn.
type Cell struct {
	// Context is where it runs.
	Context wire.Context

	call       *call
	longEvents chan struct{}
	closed     chan struct{}

	mu      sync.Mutex
	holding bool // one of longEvents
}

// Execute submits a cell. It fails for an unknown context or language, and waits neither for
// a kernel nor for earlier cells. The caller must Close the cell.
func (c *Client) Execute(ctx context.Context, execute wire.Execute) (*Cell, error) {
	var where wire.Context
	call, err := c.openAnswered(ctx, wire.OpExecute, execute, &where)
	if err != nil {
		return nil, err
	}
	return &Cell{Context: boundContext(where), call: call, longEvents: c.longEvents, closed: make(chan struct{})}, nil
}

// Next returns the next event, and io.EOF after the last. Any error is final, that of ctx too.
// The cell waits for a reader that is slow.
func (c *Cell) Next(ctx context.Context) (wire.CellEvent, error) {
	c.letGo()
	return await(ctx, c.read)
}

func (c *Cell) read() (event wire.CellEvent, _ error) {
	var long []byte
	for {
		m, err := c.call.next()
		switch {
		case err != nil:
			return event, err
		case m.Kind == wire.KindEnd && long == nil:
			return event, io.EOF
		case len(m.Payload) == 0 || len(long)+len(m.Payload) > wire.MaxCellEvent:
			return event, malformed("an event that is empty or too long")
		case m.Kind == wire.KindData:
			if long == nil && !c.hold() {
				return event, ErrLost
			}
			long = append(long, m.Payload...)
			continue
		case long != nil:
			m.Payload = append(long, m.Payload...)
		}
		if err := decode(m, wire.KindItem, &event); err != nil {
			return event, err
		}
		return event, checkEvent(event)
	}
}

func checkEvent(e wire.CellEvent) error {
	switch {
	case e.Type == wire.CellStarted, e.Type == wire.CellStdout, e.Type == wire.CellStderr,
		e.Type == wire.CellResult && e.Result != nil, e.Type == wire.CellFailed && e.Error != nil:
		return nil
	default:
		return malformed("an event of an unknown type, or without its content")
	}
}

// hold waits for leave to keep a long event, and reports whether the cell is still open.
func (c *Cell) hold() bool {
	select {
	case c.longEvents <- struct{}{}:
	case <-c.closed:
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.closed:
		<-c.longEvents
	default:
		c.holding = true
	}
	return c.holding
}

func (c *Cell) letGo() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holding {
		c.holding = false
		<-c.longEvents
	}
}

// Close interrupts the cell, unless it has ended. It may be called again, and during Next.
func (c *Cell) Close() {
	c.call.close()
	c.mu.Lock()
	select {
	case <-c.closed:
	default:
		close(c.closed)
	}
	c.mu.Unlock()
	c.letGo()
}
