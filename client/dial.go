package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

// ErrReset means that a [Conn] broke before the end of its data.
var ErrReset = errors.New("the connection into the machine broke")

// connChunk is the most data in one message to the server.
const connChunk = 64 << 10

// Dial connects to one of the machine's TCP ports, whichever address it is bound to.
// It wakes the machine, which does not fall asleep while the connection is open. For
// a closed port, the [*Error] has the Code "ECONNREFUSED". Once Dial has returned,
// ctx no longer matters.
func (m *Machine) Dial(ctx context.Context, port int) (*Conn, error) {
	return m.DialHost(ctx, "localhost", port)
}

// DialHost is [Machine.Dial] for any host that the machine can reach.
func (m *Machine) DialHost(ctx context.Context, host string, port int) (*Conn, error) {
	c := m.client
	inquest := c.inquest(context.WithoutCancel(ctx))
	socket, err := c.dialSocket(ctx, m.path("/proxy"), nil)
	if err != nil {
		return nil, err
	}
	target, err := askForTarget(ctx, socket, host, port)
	if err != nil {
		_ = socket.CloseNow()
		return nil, err
	}
	return newConn(socket, connAddr(c.base), connAddr(target), inquest), nil
}

func askForTarget(ctx context.Context, socket *websocket.Conn, host string, port int) (string, error) {
	var answer struct {
		Status, Target, Error, Code, Message string
		HTTPStatus                           int `json:"http_status"`
	}
	data, err := json.Marshal(struct {
		Host      string `json:"host"`
		Port      int    `json:"port"`
		HalfClose bool   `json:"half_close"`
	}{host, port, true})
	if err == nil {
		err = socket.Write(ctx, websocket.MessageText, data)
	}
	if err == nil {
		_, data, err = socket.Read(ctx)
	}
	if err == nil {
		err = json.Unmarshal(data, &answer)
	}
	if err != nil {
		return "", fmt.Errorf("read the server's answer: %w", err)
	}
	if answer.Status != "connected" {
		return "", &Error{StatusCode: answer.HTTPStatus, Code: cmp.Or(answer.Code, answer.Error), Message: answer.Message}
	}
	return answer.Target, nil
}

// Conn is a TCP connection into a machine. It implements [net.Conn]. Unlike a
// command, it does not outlive a restart of the server.
type Conn struct {
	socket        *websocket.Conn
	local, remote net.Addr
	// Each direction passes through a pipe, whose deadlines leave the socket whole.
	in, out net.Conn
	sent    chan struct{} // closed when nothing more will be sent
	broken  atomic.Bool   // the data that came in was cut short
	inquest *inquest
	closing sync.Once
}

func newConn(socket *websocket.Conn, local, remote net.Addr, inquest *inquest) *Conn {
	socket.SetReadLimit(-1)
	in, inbound := net.Pipe()
	out, outbound := net.Pipe()
	c := &Conn{socket: socket, local: local, remote: remote, in: in, out: out, sent: make(chan struct{}), inquest: inquest}
	go c.receive(inbound)
	go c.send(outbound)
	return c
}

func (c *Conn) receive(to net.Conn) {
	defer to.Close()
	buf := make([]byte, connChunk)
	for ended := false; ; {
		kind, r, err := c.socket.Reader(context.Background())
		var m message
		if err == nil && kind == websocket.MessageText {
			var text []byte
			text, err = io.ReadAll(io.LimitReader(r, connChunk))
			_ = json.Unmarshal(text, &m) // one that makes no sense is ignored
		} else if err == nil {
			_, err = io.CopyBuffer(dropping{to}, r, buf)
		}
		if err != nil {
			c.broken.Store(!ended)
			_ = c.socket.CloseNow() // fails the writes
			return
		}
		if m.Type == "eof" {
			ended = true
			to.Close()
		}
	}
}

// dropping discards what comes after a Close, so that the socket is read to its end.
type dropping struct{ w io.Writer }

func (d dropping) Write(p []byte) (int, error) {
	if len(p) > 0 {
		_, _ = d.w.Write(p)
	}
	return len(p), nil
}

func (c *Conn) send(from net.Conn) {
	defer close(c.sent)
	defer from.Close()
	buf := make([]byte, connChunk)
	for {
		n, err := from.Read(buf)
		if err != nil {
			_ = c.socket.Write(context.Background(), websocket.MessageText, []byte(`{"type":"eof"}`)) // Read tells of a break
			return
		}
		if c.socket.Write(context.Background(), websocket.MessageBinary, buf[:n]) != nil {
			return
		}
	}
}

// Read returns [io.EOF] when the other end has no more to send, and [ErrReset] if
// the connection broke before that.
func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	if errors.Is(err, io.EOF) && c.broken.Load() {
		return n, c.Err()
	}
	return n, asClosed(err)
}

// Err returns [ErrReset] if the connection has broken, and otherwise nil. If the server
// broke it because of the token, the error is also an [*Error] that says so.
func (c *Conn) Err() error {
	if !c.broken.Load() {
		return nil
	}
	return c.inquest.explain(ErrReset)
}

// Write sends data.
func (c *Conn) Write(p []byte) (int, error) {
	n, err := c.out.Write(p)
	return n, asClosed(err)
}

func asClosed(err error) error {
	if errors.Is(err, io.ErrClosedPipe) {
		return net.ErrClosed
	}
	return err
}

// CloseWrite makes the other end read the end of the data, and it can still answer.
// It returns when all that was written has left, or the connection has closed.
func (c *Conn) CloseWrite() error {
	err := c.out.Close()
	<-c.sent
	return err
}

// Close ends both directions. It waits some seconds at most for the server to take
// what was written.
func (c *Conn) Close() error {
	c.closing.Do(func() {
		c.in.Close()
		c.out.Close()
		select {
		case <-c.sent:
			_ = c.socket.Close(websocket.StatusNormalClosure, "") // the server may have been first
		case <-time.After(farewellLimit):
			_ = c.socket.CloseNow()
		}
	})
	return nil
}

// Abort ends the connection at once, and the other end sees a reset.
func (c *Conn) Abort() error {
	_ = c.socket.CloseNow()
	return c.Close()
}

// LocalAddr returns the server's URL.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr returns the host and port that were dialled.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetReadDeadline bounds the present and later calls of Read.
func (c *Conn) SetReadDeadline(t time.Time) error {
	_ = c.in.SetReadDeadline(t) // fails only once no Read can block
	return nil
}

// SetWriteDeadline bounds the present and later calls of Write.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	_ = c.out.SetWriteDeadline(t) // fails only once no Write can block
	return nil
}

type connAddr string

func (connAddr) Network() string  { return "roost" }
func (a connAddr) String() string { return string(a) }
