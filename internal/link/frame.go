package link

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
)

// A frame is laid out as follows, and the checksum covers all that follows it.
//
//	magic 8 | checksum 4 | epoch 8 | seq 8 | ack 8 | length 4 | kind 1 | payload
//
// No payload holds the magic (see cutAtMagic), and kind is never one of its
// bytes. So a reader that waits for the rest of a truncated frame can tell that
// a new one has begun.
const (
	magic      = "\xf5\x9c\xd2\xb7\x8e\xe1\xa9\xc4"
	headerSize = 41
	maxPayload = 64 << 10
	// batchFrames are written or read at once, since a guest's system calls are dear.
	batchFrames = 8
)

type kind byte

const (
	// kindHello asks for the link whose id is the payload, and begins an epoch.
	// Its seq is the oldest offset that the host can still send.
	kindHello kind = iota + 1
	// kindResume is a hello for a link that the agent has accepted before.
	kindResume
	kindWelcome
	// kindRefuse says that the agent cannot continue the link.
	kindRefuse
	// kindResync says that the agent may have missed bytes and wants a hello.
	kindResync
	// kindData carries the bytes from offset seq on, or only an ack.
	kindData
)

type frame struct {
	kind kind
	// epoch is random for each connection that the host makes. It tells the
	// frames of this connection from the tail of an earlier one.
	epoch uint64
	seq   uint64
	// ack counts the bytes that the frame's sender has consumed.
	ack     uint64
	payload []byte
}

// IEEE has hardware support like Castagnoli, and smaller tables to build in an
// emulated guest.
func checksum(b []byte) uint32 { return crc32.ChecksumIEEE(b) }

func (f frame) append(b []byte) []byte {
	start := len(b)
	b = append(b, magic...)
	b = binary.BigEndian.AppendUint32(b, 0)
	b = binary.BigEndian.AppendUint64(b, f.epoch)
	b = binary.BigEndian.AppendUint64(b, f.seq)
	b = binary.BigEndian.AppendUint64(b, f.ack)
	b = binary.BigEndian.AppendUint32(b, uint32(len(f.payload)))
	b = append(b, byte(f.kind))
	b = append(b, f.payload...)
	binary.BigEndian.PutUint32(b[start+8:], checksum(b[start+12:]))
	return b
}

// cutAtMagic returns the longest prefix of p that may be a payload.
func cutAtMagic(p []byte) []byte {
	if i := bytes.Index(p, []byte(magic)); i >= 0 {
		return p[:i+len(magic)-1]
	}
	return p
}

// frameReader finds the intact frames in a stream.
type frameReader struct {
	r io.Reader
	// onGarbage is called whenever bytes are skipped. An error ends the reading.
	onGarbage func() error

	buf        []byte
	start, end int
	// searched counts the bytes of an incomplete frame that begin no other.
	searched int
}

// next returns the next frame, whose payload is valid until the next call.
func (r *frameReader) next() (frame, error) {
	for {
		f, size, garbage := r.parse(r.buf[r.start:r.end])
		var err error
		switch {
		case size > 0:
			r.start, r.searched = r.start+size, 0
			return f, nil
		case garbage:
			r.skip()
			err = r.onGarbage()
		default:
			err = r.fill()
		}
		if err != nil {
			return frame{}, err
		}
	}
}

// parse returns the frame at the start of b and its size. With a size of zero,
// b either starts with garbage or needs more bytes.
func (r *frameReader) parse(b []byte) (f frame, size int, garbage bool) {
	if n := min(len(b), len(magic)); string(b[:n]) != magic[:n] {
		return frame{}, 0, true
	}
	if len(b) < headerSize {
		return frame{}, 0, false
	}
	length := binary.BigEndian.Uint32(b[36:])
	if length > maxPayload {
		return frame{}, 0, true
	}
	size = headerSize + int(length)
	if len(b) < size {
		from := max(1, r.searched)
		r.searched = len(b) - len(magic)
		return frame{}, 0, bytes.Contains(b[from:], []byte(magic))
	}
	if binary.BigEndian.Uint32(b[8:]) != checksum(b[12:size]) {
		return frame{}, 0, true
	}
	return frame{
		epoch:   binary.BigEndian.Uint64(b[12:]),
		seq:     binary.BigEndian.Uint64(b[20:]),
		ack:     binary.BigEndian.Uint64(b[28:]),
		kind:    kind(b[40]),
		payload: b[headerSize:size],
	}, size, false
}

// skip moves on to the next byte that could begin a frame.
func (r *frameReader) skip() {
	r.searched = 0
	if i := bytes.IndexByte(r.buf[r.start+1:r.end], magic[0]); i >= 0 {
		r.start += 1 + i
	} else {
		r.start = r.end
	}
}

func (r *frameReader) fill() error {
	const maxFrame = headerSize + maxPayload
	if r.buf == nil {
		r.buf = make([]byte, (batchFrames+1)*maxFrame)
	}
	if r.start == r.end || len(r.buf)-r.start < maxFrame {
		r.start, r.end = 0, copy(r.buf, r.buf[r.start:r.end])
	}
	n, err := r.r.Read(r.buf[r.end:])
	r.end += n
	if n > 0 {
		return nil
	}
	return err
}
