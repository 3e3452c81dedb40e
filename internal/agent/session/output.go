package session

import (
	"slices"
	"sort"

	"github.com/roostvm/roost/internal/wire"
)

const (
	// keptBytes is how much output is kept for a later attach.
	keptBytes = 4 << 20
	// maxChunks bounds the bookkeeping for a command that switches between its
	// two streams every few bytes. Such a command has less than keptBytes kept.
	maxChunks = 1 << 16
)

// output is the tail of what a command has written, numbered by byte offset.
// Bytes in it never change, so a slice of them may be used without a lock.
type output struct {
	chunks     []chunk
	start, end int64
	stderr     int64 // how much of all the output, kept or not, is standard error
}

type chunk struct {
	offset int64
	kind   wire.Kind
	data   []byte
}

func (c chunk) end() int64 { return c.offset + int64(len(c.data)) }

func (o *output) append(kind wire.Kind, p []byte) {
	if kind == wire.KindStderr {
		o.stderr += int64(len(p))
	}
	for len(p) > 0 {
		if n := len(o.chunks); n == 0 || o.chunks[n-1].kind != kind || len(o.chunks[n-1].data) == wire.MaxChunk {
			o.chunks = append(o.chunks, chunk{offset: o.end, kind: kind})
		}
		last := &o.chunks[len(o.chunks)-1]
		n := min(len(p), wire.MaxChunk-len(last.data))
		last.data = append(last.data, p[:n]...)
		o.end += int64(n)
		p = p[n:]
	}
}

// trim drops what is beyond the bounds, but nothing from offset needed on.
func (o *output) trim(needed int64) {
	for len(o.chunks) > 0 {
		first := o.chunks[0]
		if first.end() > needed || o.end-first.end() < keptBytes && len(o.chunks) <= maxChunks {
			return
		}
		o.chunks[0] = chunk{}
		o.chunks, o.start = o.chunks[1:], first.end()
	}
}

// at returns the message that begins at an offset from start up to end.
func (o *output) at(offset int64) wire.Message {
	c := o.chunks[sort.Search(len(o.chunks), func(i int) bool { return o.chunks[i].end() > offset })]
	return wire.Message{Kind: c.kind, Payload: c.data[offset-c.offset:]}
}

// stderrBefore counts the standard error in the output before an offset, from start up to end.
func (o *output) stderrBefore(offset int64) int64 {
	count := o.stderr
	for _, c := range slices.Backward(o.chunks) {
		if c.end() <= offset {
			break
		}
		if c.kind == wire.KindStderr {
			count -= c.end() - max(c.offset, offset)
		}
	}
	return count
}

// size estimates the memory in use.
func (o *output) size() int64 {
	const perChunk = 48
	return o.end - o.start + int64(len(o.chunks))*perChunk
}
