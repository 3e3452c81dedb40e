package guest

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

// Follow passes each of the cell's events to send, and returns nil after the last. After
// each silence of the given length it calls keepalive. The two are called one at a time,
// and never once Follow has returned.
func (c *Cell) Follow(ctx context.Context, silence time.Duration, send func(wire.CellEvent) error, keepalive func()) error {
	var (
		mu    sync.Mutex
		timer *time.Timer
		ended bool
	)
	mu.Lock()
	timer = time.AfterFunc(silence, func() {
		mu.Lock()
		defer mu.Unlock()
		if !ended {
			keepalive()
			timer.Reset(silence)
		}
	})
	mu.Unlock()
	step := func(event wire.CellEvent, err error) error {
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			err = send(event)
		}
		if ended = err != nil; ended {
			timer.Stop()
		} else {
			timer.Reset(silence)
		}
		return err
	}
	for {
		event, read := c.Next(ctx)
		if err := step(event, read); errors.Is(read, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
