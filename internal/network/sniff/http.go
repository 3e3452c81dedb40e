package sniff

import (
	"bytes"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const crlf = "\r\n"

func notToken(r rune) bool { return !httpguts.IsTokenRune(r) }

// cutAt returns the text before an end mark and the length with the mark, or 0 if
// the mark has yet to come. Servers disagree about a lone LF, so that is an error.
func cutAt(p []byte, mark string) (string, int, error) {
	text, _, found := bytes.Cut(p, []byte(mark))
	if len(text)+len(mark) > maxUnit && found || bytes.Count(text, []byte("\n")) != bytes.Count(text, []byte(crlf)) {
		return "", 0, ErrUnreadable
	} else if !found {
		return "", 0, nil
	}
	return string(text), len(text) + len(mark), nil
}

// request reads the head of a request.
func (s *Scanner) request(p []byte) (int, error) {
	if bytes.HasPrefix(p, []byte(crlf)) {
		return len(crlf), nil
	}
	text, n, err := cutAt(p, crlf+crlf)
	if n == 0 {
		return 0, err
	}
	line, fields, _ := strings.Cut(text, crlf)
	if text == "PRI * HTTP/2.0" {
		s.become((*Scanner).preface)
		return 0, nil
	}
	parts := strings.Split(line, " ")
	h, ok := parseFields(fields)
	if !ok || len(parts) != 3 || !httpguts.ValidHeaderFieldName(parts[0]) || strings.ContainsFunc(parts[1], isControl) ||
		parts[2] != "HTTP/1.1" && (parts[2] != "HTTP/1.0" || h.chunked) {
		return 0, ErrUnreadable
	}
	if !s.target(parts[0], parts[1], h.host) {
		return 0, ErrUnreadable
	}
	switch s.skip = h.length; {
	case h.chunked:
		s.become((*Scanner).chunk)
	case h.websocket:
		s.become((*Scanner).afterUpgrade)
	}
	return n, nil
}

func isControl(r rune) bool { return r < ' ' || r == 0x7f }

// target notes the names of a request, and reports whether it is one that can be
// followed. What goes through a tunnel cannot.
func (s *Scanner) target(method, target, host string) bool {
	if strings.EqualFold(method, "CONNECT") {
		s.ask(target)
		return false
	}
	if target != "*" && !strings.HasPrefix(target, "/") {
		scheme, rest, absolute := strings.Cut(target, "://")
		if !absolute || !strings.EqualFold(scheme, "http") && !strings.EqualFold(scheme, "https") {
			return false
		}
		if end := strings.IndexAny(rest, "/?"); end >= 0 {
			rest = rest[:end]
		}
		if s.ask(rest); host == "" {
			return true
		}
	}
	s.ask(host)
	return true
}

// ask takes off a port. Anything else that is odd stays in the name, and spoils it.
func (s *Scanner) ask(authority string) {
	if host, port, _ := strings.Cut(authority, ":"); strings.Trim(port, "0123456789") == "" {
		authority = host
	}
	s.found = append(s.found, Name{Host: authority})
}

// head is what a request's fields say about its host and its end.
type head struct {
	host               string
	length             int64
	chunked, websocket bool
}

func parseFields(fields string) (h head, ok bool) {
	if fields == "" {
		return h, true
	}
	var hosts, framings int
	for line := range strings.SplitSeq(fields, crlf) {
		key, value, found := strings.Cut(line, ":")
		if !found || !httpguts.ValidHeaderFieldName(key) || !httpguts.ValidHeaderFieldValue(value) {
			return h, false
		}
		switch value = strings.Trim(value, " \t"); strings.ToLower(key) {
		case "host":
			h.host, hosts = value, hosts+1
		case "content-length":
			length, err := strconv.ParseUint(value, 10, 63)
			if err != nil {
				return h, false
			}
			h.length, framings = int64(length), framings+1
		case "transfer-encoding":
			if len(value) != len("chunked") || !strings.EqualFold(value, "chunked") { // K has a longer form outside ASCII
				return h, false
			}
			h.chunked, framings = true, framings+1
		case "upgrade":
			h.websocket = strings.EqualFold(value, "websocket")
		}
	}
	return h, hosts <= 1 && framings <= 1
}

// chunk reads the line that starts one.
func (s *Scanner) chunk(p []byte) (int, error) {
	line, n, err := cutAt(p, crlf)
	if n == 0 {
		return 0, err
	}
	digits, extension, _ := strings.Cut(line, ";")
	size, err := strconv.ParseUint(digits, 16, 63)
	if err != nil || strings.ContainsFunc(extension, isControl) || strings.Contains(extension, `"`) {
		return 0, ErrUnreadable
	}
	if s.skip = int64(size); size == 0 {
		s.become((*Scanner).trailer)
	} else {
		s.become((*Scanner).chunkEnd)
	}
	return n, nil
}

func (s *Scanner) chunkEnd(p []byte) (int, error) {
	if len(p) < len(crlf) {
		return 0, nil
	} else if !bytes.HasPrefix(p, []byte(crlf)) {
		return 0, ErrUnreadable
	}
	s.become((*Scanner).chunk)
	return len(crlf), nil
}

// trailer reads one line after the last chunk.
func (s *Scanner) trailer(p []byte) (int, error) {
	line, n, err := cutAt(p, crlf)
	if n == 0 {
		return 0, err
	}
	if h, ok := parseFields(line); !ok || h != (head{}) {
		return 0, ErrUnreadable
	}
	if line == "" {
		s.become((*Scanner).request)
	}
	return n, nil
}

// afterUpgrade needs no word from the server. The second byte of a client's
// WebSocket frame has its high bit set, as that of no request has, so a server
// that declined the upgrade ends the connection at such a byte.
func (s *Scanner) afterUpgrade(p []byte) (int, error) {
	const masked = 0x80
	if len(p) < 2 {
		return 0, nil
	}
	if p[1]&masked != 0 {
		s.become(nil)
	} else {
		s.become((*Scanner).request)
	}
	return 0, nil
}
