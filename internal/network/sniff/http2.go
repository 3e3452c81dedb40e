package sniff

import (
	"bytes"

	"golang.org/x/net/http2/hpack"
)

const (
	clientPreface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

	frameHeader       = 9
	frameHeaders      = 1
	frameContinuation = 9

	flagEndHeaders = 0x04
	flagPadded     = 0x08
	flagPriority   = 0x20
	priorityBytes  = 5

	// A client's table of headers starts at firstTable bytes, and servers allow it
	// no more than maxTable in practice.
	firstTable = 4096
	maxTable   = 64 << 10
)

type http2State struct {
	decoder *hpack.Decoder
	// stream is the latest that a request has opened. Headers on one up to it are trailers.
	stream int
}

func (s *Scanner) preface(p []byte) (int, error) {
	if len(p) < len(clientPreface) {
		return 0, nil
	} else if !bytes.HasPrefix(p, []byte(clientPreface)) {
		return 0, ErrUnreadable
	}
	s.http2 = &http2State{decoder: hpack.NewDecoder(firstTable, nil)}
	s.http2.decoder.SetAllowedMaxDynamicTableSize(maxTable)
	s.http2.decoder.SetMaxStringLength(maxUnit)
	s.become((*Scanner).frame)
	return len(clientPreface), nil
}

func bigEndian(p []byte) (n int) {
	for _, b := range p {
		n = n<<8 | int(b)
	}
	return n
}

// frame passes any frame but those with headers, which it reads as one block.
func (s *Scanner) frame(p []byte) (int, error) {
	if len(p) < frameHeader {
		return 0, nil
	} else if p[3] != frameHeaders && p[3] != frameContinuation {
		s.skip = int64(bigEndian(p[:3]))
		return frameHeader, nil
	}
	var block []byte
	for rest, want := p, byte(frameHeaders); len(rest) >= frameHeader; want = frameContinuation {
		end, flags := frameHeader+bigEndian(rest[:3]), rest[4]
		if rest[3] != want || len(p)-len(rest)+end > maxUnit {
			return 0, ErrUnreadable
		} else if len(rest) < end {
			break
		}
		fragment := rest[frameHeader:end]
		if want == frameHeaders {
			var ok bool
			if fragment, ok = bareFragment(fragment, flags); !ok {
				return 0, ErrUnreadable
			}
		}
		if block, rest = append(block, fragment...), rest[end:]; flags&flagEndHeaders != 0 {
			return len(p) - len(rest), s.headers(bigEndian(p[5:frameHeader])&(1<<31-1), block)
		}
	}
	return 0, nil
}

// bareFragment takes the padding and the priority off a HEADERS frame's payload.
func bareFragment(p []byte, flags byte) ([]byte, bool) {
	start, end := 0, len(p)
	if flags&flagPadded != 0 && len(p) > 0 {
		start, end = 1, end-int(p[0])
	}
	if flags&flagPriority != 0 {
		start += priorityBytes
	}
	if start > end {
		return nil, false
	}
	return p[start:end], true
}

func (s *Scanner) headers(stream int, block []byte) error {
	const mostNames = 2 // :authority and host
	names, tunnel := 0, false
	decoder := s.http2.decoder
	decoder.SetEmitFunc(func(field hpack.HeaderField) {
		if field.Name == ":authority" || field.Name == "host" {
			if names++; names <= mostNames {
				s.ask(field.Value)
			}
		}
		tunnel = tunnel || field.Name == ":method" && field.Value == "CONNECT"
	})
	if _, err := decoder.Write(block); err != nil || decoder.Close() != nil || tunnel || names > mostNames {
		return ErrUnreadable
	}
	if stream > s.http2.stream {
		if s.http2.stream = stream; names == 0 {
			s.ask("")
		}
	}
	return nil
}
