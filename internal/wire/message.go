package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Kind says what a message holds.
type Kind byte

// The kinds of message, with their payloads. Offsets are JSON numbers.
const (
	KindRequest     Kind = 1  // Request
	KindReply       Kind = 2  // the op's result
	KindError       Kind = 3  // Error, which ends the call
	KindData        Kind = 4  // bytes of a file or an archive
	KindItem        Kind = 5  // one element of a list
	KindEnd         Kind = 6  // nothing: the data or the list is complete
	KindStdout      Kind = 7  // bytes
	KindStderr      Kind = 8  // bytes
	KindInputAck    Kind = 9  // input offset
	KindExit        Kind = 10 // Exit
	KindStdin       Kind = 11 // bytes
	KindCloseStdin  Kind = 12 // nothing
	KindAck         Kind = 13 // output offset
	KindResize      Kind = 14 // Size
	KindSignal      Kind = 15 // the signal's name
	KindDetach      Kind = 16 // nothing: the client will not come back
	KindCloseStdout Kind = 17 // nothing: nobody reads a login's stdout any more
)

const (
	// MaxRequest bounds a message to the agent: the kernel's longest command line
	// fits in it.
	MaxRequest = 4 << 20
	// MaxReply bounds a message from the agent.
	MaxReply = 256 << 10
	// MaxData is the size of a full Data message.
	MaxData = 128 << 10

	headerSize = 5
)

// ErrMalformed means that the other end broke the protocol.
var ErrMalformed = errors.New("malformed message")

// Message is a kind and its payload.
type Message struct {
	Kind    Kind
	Payload []byte
}

// JSON returns a message whose payload is v.
func JSON(kind Kind, v any) (Message, error) {
	payload, err := json.Marshal(v)
	return Message{Kind: kind, Payload: payload}, err
}

// Decode parses a JSON payload into v.
func (m Message) Decode(v any) error {
	if json.Unmarshal(m.Payload, v) != nil {
		// The decoder's own error may quote a payload of any length.
		return fmt.Errorf("%w: bad payload of kind %d", ErrMalformed, m.Kind)
	}
	return nil
}

// Append adds the message's encoding to b: the kind, a 32-bit length and the
// payload.
func (m Message) Append(b []byte) []byte {
	b = slices.Grow(b, headerSize+len(m.Payload))
	b = append(b, byte(m.Kind))
	b = binary.BigEndian.AppendUint32(b, uint32(len(m.Payload)))
	return append(b, m.Payload...)
}

// Reader decodes messages from a stream.
type Reader struct {
	r     io.Reader
	limit uint32
	buf   []byte
}

// NewReader returns a Reader that refuses payloads longer than limit.
func NewReader(r io.Reader, limit uint32) *Reader {
	return &Reader{r: r, limit: limit}
}

// Next returns the next message, whose payload is valid until the next call.
// The protocol marks every end with a message, so the end of the stream is
// always io.ErrUnexpectedEOF.
func (r *Reader) Next() (Message, error) {
	var header [headerSize]byte
	if err := r.fill(header[:]); err != nil {
		return Message{}, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > r.limit {
		return Message{}, fmt.Errorf("%w: %d bytes, over the limit of %d", ErrMalformed, size, r.limit)
	}
	r.buf = slices.Grow(r.buf[:0], int(size))[:size]
	if err := r.fill(r.buf); err != nil {
		return Message{}, err
	}
	return Message{Kind: Kind(header[0]), Payload: r.buf}, nil
}

func (r *Reader) fill(p []byte) error {
	_, err := io.ReadFull(r.r, p)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// DataReader reads the Data messages up to an End as one stream.
type DataReader struct {
	// Next supplies the messages.
	Next func() (Message, error)

	rest []byte
	err  error
}

// Read returns io.EOF only after End.
func (d *DataReader) Read(p []byte) (int, error) {
	for len(d.rest) == 0 && d.err == nil {
		d.rest, d.err = d.chunk()
	}
	if len(d.rest) == 0 {
		return 0, d.err
	}
	n := copy(p, d.rest)
	d.rest = d.rest[n:]
	return n, nil
}

func (d *DataReader) chunk() ([]byte, error) {
	m, err := d.Next()
	switch {
	case err != nil:
		return nil, err
	case m.Kind == KindEnd:
		return nil, io.EOF
	case m.Kind != KindData || len(m.Payload) == 0:
		return nil, fmt.Errorf("%w: kind %d in place of data", ErrMalformed, m.Kind)
	}
	return m.Payload, nil
}
