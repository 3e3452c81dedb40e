package agent

import (
	"bufio"
	"context"
	"io"
	"net"

	"github.com/roostvm/roost/internal/wire"
)

// call is one stream from the host. One goroutine may send while another reads.
type call struct {
	conn     net.Conn
	messages *wire.Reader
	pending  []byte
}

func newCall(conn net.Conn) *call {
	return &call{conn: conn, messages: wire.NewReader(conn, wire.MaxRequest)}
}

func (c *call) request() (req wire.Request, err error) {
	m, err := c.messages.Next()
	if err != nil {
		return req, err
	}
	if m.Kind != wire.KindRequest {
		return req, wire.ErrMalformed
	}
	err = m.Decode(&req)
	return req, err
}

func (c *call) close() { c.conn.Close() }

// watchForHangUp makes sending fail once the host has closed the call. yamux
// takes that for a half-close, and would wait forever for room to send in. The
// caller must read no more.
func (c *call) watchForHangUp() { c.whileWanted() }

// whileWanted is watchForHangUp for work that may go on long without sending.
func (c *call) whileWanted() context.Context {
	ctx, hungUp := context.WithCancel(context.Background())
	go func() {
		defer hungUp()
		_, _ = io.Copy(io.Discard, c.conn) // any end is the end
		c.close()
	}()
	return ctx
}

// queue holds a message back to go with the next ones.
func (c *call) queue(m wire.Message) error {
	if c.pending = m.Append(c.pending); len(c.pending) < wire.MaxChunk {
		return nil
	}
	return c.flush()
}

func (c *call) queueJSON(kind wire.Kind, v any) error {
	m, err := wire.JSON(kind, v)
	if err != nil {
		return err
	}
	return c.queue(m)
}

func (c *call) flush() error {
	_, err := c.conn.Write(c.pending)
	c.pending = c.pending[:0]
	return err
}

func (c *call) send(m wire.Message) error {
	c.pending = m.Append(c.pending)
	return c.flush()
}

func (c *call) sendJSON(kind wire.Kind, v any) error {
	if err := c.queueJSON(kind, v); err != nil {
		return err
	}
	return c.flush()
}

// reply sends a result, unless there is an error to return.
func (c *call) reply(result any, err error) error {
	if err != nil {
		return err
	}
	return c.sendJSON(wire.KindReply, result)
}

func (c *call) done(err error) error { return c.reply(struct{}{}, err) }

// end completes a list or a download, unless there is an error to return.
func (c *call) end(err error) error {
	if err != nil {
		return err
	}
	return c.send(wire.Message{Kind: wire.KindEnd})
}

// upload reads the data that the host sends.
func (c *call) upload() io.Reader { return &wire.DataReader{Next: c.messages.Next} }

// download answers with an entry and the data that produce writes.
func (c *call) download(entry any, produce func(io.Writer) error) error {
	c.watchForHangUp()
	if err := c.queueJSON(wire.KindReply, entry); err != nil {
		return err
	}
	w := bufio.NewWriterSize(dataWriter{c}, wire.MaxData)
	if err := produce(w); err != nil {
		return err
	}
	return c.end(w.Flush())
}

type dataWriter struct{ call *call }

func (w dataWriter) Write(p []byte) (int, error) {
	for written := 0; written < len(p); {
		n := min(len(p)-written, wire.MaxData)
		if err := w.call.queue(wire.Message{Kind: wire.KindData, Payload: p[written : written+n]}); err != nil {
			return written, err
		}
		written += n
	}
	return len(p), nil
}
