package mcp

import (
	"bytes"
	"unicode/utf8"
)

const (
	// A stream is shown whole up to headBytes+tailBytes, which must be more than
	// wire.CommandLogAfter. Its end has the more room, since errors come last.
	headBytes = 6 << 10
	tailBytes = 10 << 10
	// lineSlack is how much a cut gives up so as to fall between lines.
	lineSlack = 512

	replacement = "\uFFFD"
)

// clip keeps the head and the tail of a stream, in bounded memory.
type clip struct {
	head []byte // empty while gap is 0
	gap  int64
	rest []byte
}

func (c *clip) Write(p []byte) (int, error) {
	if c.rest = append(c.rest, p...); len(c.rest) > 8*(headBytes+tailBytes) {
		c.squeeze()
	}
	return len(p), nil
}

func (c *clip) size() int64 { return int64(len(c.head)) + c.gap + int64(len(c.rest)) }

func (c *clip) takeHead() {
	if c.gap == 0 {
		n := min(len(c.rest), headBytes)
		c.head, c.rest = bytes.Clone(c.rest[:n]), c.rest[n:]
	}
}

func (c *clip) squeeze() {
	if c.gap == 0 && len(c.rest) <= headBytes+tailBytes {
		return
	}
	c.takeHead()
	if over := len(c.rest) - tailBytes; over > 0 {
		c.gap, c.rest = c.gap+int64(over), c.rest[:copy(c.rest, c.rest[over:])]
	}
}

// skip passes over n bytes that are not at hand.
func (c *clip) skip(n int64) {
	if n > 0 {
		c.takeHead()
		c.gap, c.rest = c.gap+int64(len(c.rest))+n, nil
	}
}

// holdBack forgets the start of a character whose end has yet to come.
func (c *clip) holdBack() { c.rest = c.rest[:len(c.rest)-unfinished(c.rest)] }

// text returns the stream as valid UTF-8. If bytes are left out, mark is told where and
// how many, and says what stands in their place.
func (c *clip) text(mark func(offset, length int64) string) string {
	if c.squeeze(); c.gap == 0 {
		return valid(c.rest)
	}
	head, tail := c.head[:len(c.head)-unfinished(c.head)], c.rest
	if i := bytes.LastIndexByte(head, '\n'); i >= 0 && len(head)-i <= lineSlack {
		head = head[:i+1]
	}
	if i := bytes.IndexByte(tail, '\n'); i >= 0 && i < lineSlack && len(tail) == tailBytes {
		tail = tail[i+1:]
	}
	for i := 1; i < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	shown := valid(head)
	if shown != "" && shown[len(shown)-1] != '\n' {
		shown += "\n"
	}
	return shown + "[roost: " + mark(int64(len(head)), c.size()-int64(len(head)+len(tail))) + "]\n" + valid(tail)
}

func valid(p []byte) string { return string(bytes.ToValidUTF8(p, []byte(replacement))) }

// unfinished counts the bytes at the end of p that are the start of a character.
func unfinished(p []byte) int {
	for n := 1; n < utf8.UTFMax && n <= len(p); n++ {
		if end := p[len(p)-n:]; utf8.RuneStart(end[0]) {
			if utf8.FullRune(end) {
				break
			}
			return n
		}
	}
	return 0
}
