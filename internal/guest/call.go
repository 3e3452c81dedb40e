package guest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/roostvm/roost/internal/link"
	"github.com/roostvm/roost/internal/wire"
)

// call is one stream to the agent.
//
// When a guest stops reading, any operation on a yamux stream can block in
// spite of its deadline. So whatever must honour a context runs under await,
// and what it leaves behind ends with the link at the latest.
type call struct {
	conn     net.Conn
	messages *wire.Reader
	release  func()
	closing  sync.Once

	mu  sync.Mutex // held for a whole message
	buf []byte
}

// await runs f in a goroutine and waits for it no longer than ctx lasts.
func await[T any](ctx context.Context, f func() (T, error)) (T, error) {
	var (
		value, zero T
		err         error
	)
	done := make(chan struct{})
	go func() {
		defer close(done)
		value, err = f()
	}()
	select {
	case <-done:
		if err != nil {
			return zero, err
		}
		return value, nil
	case <-ctx.Done():
		return zero, context.Cause(ctx)
	}
}

// open starts a call. It does not wait for the agent.
func (c *Client) open(ctx context.Context, req wire.Request) (*call, error) {
	return c.openAmong(ctx, c.slots, req)
}

// openAmong is open for a call that takes one of the given slots.
func (c *Client) openAmong(ctx context.Context, slots chan struct{}, req wire.Request) (*call, error) {
	request, err := wire.JSON(wire.KindRequest, req)
	if err != nil {
		return nil, err
	}
	if len(request.Payload) > wire.MaxRequest {
		return nil, &wire.Error{Code: "E2BIG", Message: "the request is too large; pass long data in a file or on stdin"}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case slots <- struct{}{}:
	case <-c.closed.Done():
		return nil, ErrLost
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	opened := make(chan *call)
	failed := make(chan error, 1)
	go func() {
		call, err := c.begin(ctx, slots, request)
		if err != nil {
			failed <- err
			return
		}
		select {
		case opened <- call:
		case <-ctx.Done():
			call.close()
		}
	}()
	select {
	case call := <-opened:
		return call, nil
	case err := <-failed:
		return nil, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// begin turns a slot into a call, or gives the slot back.
func (c *Client) begin(ctx context.Context, slots chan struct{}, request wire.Message) (*call, error) {
	release := func() { <-slots }
	session, err := c.host.Session(ctx)
	if err != nil {
		release()
		if errors.Is(err, link.ErrClosed) {
			return nil, ErrLost
		}
		return nil, err
	}
	conn, err := session.Open()
	if err != nil {
		release()
		return nil, ErrLost
	}
	call := &call{conn: conn, messages: wire.NewReader(conn, wire.MaxReply), release: release}
	if err = ctx.Err(); err == nil {
		err = call.send(request)
	}
	if err != nil {
		call.close()
		return nil, err
	}
	return call, nil
}

// close ends the call without waiting. The agent takes that as a cancellation.
func (c *call) close() {
	c.closing.Do(func() {
		_ = c.conn.SetDeadline(time.Unix(1, 0)) // cannot fail
		go func() {
			c.conn.Close()
			c.release()
		}()
	})
}

func (c *call) send(m wire.Message) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.buf = m.Append(c.buf[:0])
	if _, err := c.conn.Write(c.buf); err != nil {
		return ErrLost
	}
	return nil
}

// next returns the next message, or the error that the agent sent.
func (c *call) next() (wire.Message, error) {
	m, err := c.messages.Next()
	switch {
	case errors.Is(err, wire.ErrMalformed):
		return m, fmt.Errorf("%w: %w", ErrLost, err)
	case err != nil:
		return m, ErrLost
	case m.Kind != wire.KindError:
		return m, nil
	}
	var reported wire.Error
	if err := decode(m, wire.KindError, &reported); err != nil {
		return m, err
	}
	return m, &wire.Error{
		Code:    printable(reported.Code, 32),
		Message: printable(reported.Message, 1024),
		Path:    printable(reported.Path, 4096),
	}
}

func (c *call) reply(ctx context.Context, result any) error {
	m, err := await(ctx, c.next)
	if err != nil {
		return err
	}
	return decode(m, wire.KindReply, result)
}

func decode(m wire.Message, want wire.Kind, v any) error {
	if m.Kind != want {
		return malformed("kind %d in place of %d", m.Kind, want)
	}
	if err := m.Decode(v); err != nil {
		return fmt.Errorf("%w: %w", ErrLost, err)
	}
	return nil
}

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %w: %s", ErrLost, wire.ErrMalformed, fmt.Sprintf(format, args...))
}

// printable makes a guest's text safe for a log or a terminal.
func printable(s string, limit int) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '?'
		}
		return r
	}, s[:min(len(s), limit)])
}
