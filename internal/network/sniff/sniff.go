// Package sniff finds the host names that a client asks for in a TCP stream: in
// TLS, in every request of HTTP/1, and in every stream of HTTP/2 without TLS.
//
// It is stricter than servers are. Where two of them could read a stream
// differently, it fails.
package sniff

import (
	"bytes"
	"errors"
	"slices"
)

// maxUnit bounds a ClientHello, a request's head and a block of headers.
const maxUnit = 32 << 10

// ErrUnreadable says that the names in a stream cannot be told from here on.
var ErrUnreadable = errors.New("the stream's host names cannot be read")

// Name is a host that the client asks for.
type Name struct {
	// Host is as it was sent, without a port. It is empty if the client gave none.
	Host string
	TLS  bool
	// Hidden says that TLS offers Encrypted Client Hello, which may hold another name.
	Hidden bool
}

// A state reads the next unit of a stream from the start of p. It returns the
// unit's length, or 0 if it needs more or has only chosen another state.
type state func(s *Scanner, p []byte) (int, error)

// Scanner follows one stream. It is not safe for concurrent use.
type Scanner struct {
	web bool
	// next is nil once the rest of the stream can hold no name.
	next state
	// moved says that next has changed.
	moved bool
	// skip counts bytes that pass unread, such as a body.
	skip      int64
	held      []byte
	undecided bool
	found     []Name

	tls   tlsState
	http2 *http2State
}

// New returns a scanner. web says that the server speaks TLS or HTTP, so that a
// stream which is neither, nor SSH, is an error.
func New(web bool) *Scanner { return &Scanner{web: web, next: (*Scanner).start} }

// Feed takes the client's next bytes. It returns the names that they complete, and
// the bytes that may pass if those names are allowed, which can include earlier
// ones and can share p's memory. After an error, the scanner is of no further use.
func (s *Scanner) Feed(p []byte) (cleared []byte, names []Name, err error) {
	owned := len(s.held) > 0
	if owned {
		p = append(s.held, p...)
	}
	s.found = nil
	n, err := s.scan(p)
	if err == nil && len(p)-n > maxUnit {
		err = ErrUnreadable
	}
	if s.held = p[n:]; len(s.held) == 0 {
		s.held = nil
	} else if !owned || n > 0 {
		s.held = bytes.Clone(s.held)
	}
	return p[:n], s.found, err
}

func (s *Scanner) scan(p []byte) (done int, _ error) {
	for done < len(p) {
		if s.next == nil {
			return len(p), nil
		}
		if s.skip > 0 {
			n := min(s.skip, int64(len(p)-done))
			s.skip, done = s.skip-n, done+int(n)
			continue
		}
		s.moved = false
		n, err := s.next(s, p[done:])
		if err != nil || n == 0 && !s.moved {
			return done, err
		}
		done += n
	}
	return done, nil
}

func (s *Scanner) become(next state) { s.next, s.moved, s.undecided = next, true, false }

// Held returns the bytes that were fed and have not been cleared.
func (s *Scanner) Held() []byte { return s.held }

// Undecided reports that the held bytes may begin another protocol, whose client
// now waits for an answer. They ask no server for a name yet.
func (s *Scanner) Undecided() bool { return s.undecided }

// Done reports that no name can follow, and nothing is held.
func (s *Scanner) Done() bool { return s.next == nil && len(s.held) == 0 }

var methods = []string{"GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH", "PRI"}

// start tells the protocol. Whatever a lenient server might take for TLS or HTTP
// counts as that.
func (s *Scanner) start(p []byte) (int, error) {
	if p[0] >= recordCipherSpec && p[0] <= recordData {
		switch short := len(p) <= recordHeader; {
		case s.web || len(p) > 1 && p[1] == tlsMajor || !short && startsLikeTLS(p):
			s.become((*Scanner).clientHello)
			return 0, nil
		case short:
			s.undecided = true
			return 0, nil
		}
	}
	line, _, whole := bytes.Cut(bytes.TrimLeft(p, " \t\r\n"), []byte("\n"))
	method, rest := line, []byte(nil)
	if end := bytes.IndexFunc(line, notToken); end >= 0 {
		method, rest = line[:end], line[end:]
	}
	spaced := len(rest) > 0 && bytes.ContainsAny(rest[:1], " \t\v\f\r")
	switch {
	case whole && spaced && bytes.Contains(bytes.ToUpper(rest), []byte("HTTP/")):
		s.become((*Scanner).request)
	case !whole && (spaced || len(rest) == 0 && len(p) <= maxUnit):
		s.undecided = !s.web && (!spaced || !slices.Contains(methods, string(method)))
	case s.web && !bytes.HasPrefix(p, []byte("SSH-")):
		return 0, ErrUnreadable
	default:
		s.become(nil)
	}
	return 0, nil
}
