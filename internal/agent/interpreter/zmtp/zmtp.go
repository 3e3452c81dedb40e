// Package zmtp is the client's side of ZeroMQ's protocol, version 3.0, without security, for
// one connection. It reads only when asked and only up to a limit, because the agent must not
// run out of memory: go-zeromq/zmq4 allocates whatever length a peer names.
package zmtp

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

// Type is a kind of socket.
type Type string

// The kinds of socket that a Jupyter client needs.
const (
	Dealer Type = "DEALER"
	// Sub is subscribed to everything.
	Sub Type = "SUB"
)

// The flags of a frame.
const (
	more    = 1
	long    = 2
	command = 4
)

const (
	greetingSize = 64
	maxFrames    = 64
	maxCommand   = 64 << 10
)

// ErrTooLong means that a message passed the limit. It has been skipped, and the connection
// is still good.
var ErrTooLong = errors.New("the message is too long")

// Conn is a connection. One goroutine may send while another receives.
type Conn struct {
	w io.Writer
	r *bufio.Reader
}

// Handshake opens a connection over a stream, which stays the caller's to close.
func Handshake(stream io.ReadWriter, socket Type) (*Conn, error) {
	c := &Conn{w: stream, r: bufio.NewReaderSize(stream, 32<<10)}
	var greeting [greetingSize]byte
	greeting[0], greeting[9], greeting[10] = 0xff, 0x7f, 3
	copy(greeting[12:], "NULL")
	if _, err := c.w.Write(greeting[:]); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(c.r, greeting[:]); err != nil {
		return nil, err
	}
	if greeting[0] != 0xff || greeting[10] < 3 || string(greeting[12:17]) != "NULL\x00" {
		return nil, errors.New("the peer does not speak ZMTP 3 without security")
	}
	ready := binary.BigEndian.AppendUint32([]byte("\x05READY\x0bSocket-Type"), uint32(len(socket)))
	if _, err := c.w.Write(appendFrame(nil, command, append(ready, socket...))); err != nil {
		return nil, err
	}
	flags, size, err := c.header()
	if err != nil {
		return nil, err
	}
	if flags&command == 0 || size > maxCommand {
		return nil, errors.New("the peer did not say that it is ready")
	}
	if _, err := c.r.Discard(int(size)); err != nil {
		return nil, err
	}
	if socket == Sub {
		return c, c.Send([]byte{1})
	}
	return c, nil
}

func appendFrame(b []byte, flags byte, body []byte) []byte {
	if len(body) > math.MaxUint8 {
		b = binary.BigEndian.AppendUint64(append(b, flags|long), uint64(len(body)))
	} else {
		b = append(b, flags, byte(len(body)))
	}
	return append(b, body...)
}

// Send sends the frames of one message in one write.
func (c *Conn) Send(frames ...[]byte) error {
	var b []byte
	for i, frame := range frames {
		var flags byte
		if i < len(frames)-1 {
			flags = more
		}
		b = appendFrame(b, flags, frame)
	}
	_, err := c.w.Write(b)
	return err
}

func (c *Conn) header() (flags byte, size int64, err error) {
	if flags, err = c.r.ReadByte(); err != nil {
		return 0, 0, err
	}
	var b [8]byte
	length := b[7:]
	if flags&long != 0 {
		length = b[:]
	}
	if _, err := io.ReadFull(c.r, length); err != nil {
		return 0, 0, err
	}
	if size = int64(binary.BigEndian.Uint64(b[:])); size < 0 {
		return 0, 0, fmt.Errorf("a frame of %d bytes", uint64(size))
	}
	return flags, size, nil
}

// Receive returns the frames of the next message. With ErrTooLong, it returns those that fit
// in limit bytes.
func (c *Conn) Receive(limit int64) (frames [][]byte, tooLong error) {
	for {
		flags, size, err := c.header()
		if err != nil {
			return nil, err
		}
		if flags&command == 0 && (size > limit || len(frames) == maxFrames) {
			tooLong = ErrTooLong
		}
		if flags&command != 0 || tooLong != nil {
			_, err = io.CopyN(io.Discard, c.r, size)
		} else {
			frame := make([]byte, size)
			_, err = io.ReadFull(c.r, frame)
			frames, limit = append(frames, frame), limit-size
		}
		if err != nil {
			return nil, err
		}
		if flags&(command|more) == 0 {
			return frames, tooLong
		}
	}
}
