package link

// ring holds the bytes of a stream from offset start up to end. It grows as
// needed, so a quiet link holds little memory.
type ring struct {
	buf        []byte // its length is zero or a power of two
	start, end uint64
}

func (r *ring) len() int { return int(r.end - r.start) }

func (r *ring) write(p []byte) {
	if need := r.len() + len(p); need > len(r.buf) {
		r.grow(need)
	}
	for len(p) > 0 {
		n := copy(r.buf[r.end%uint64(len(r.buf)):], p)
		r.end += uint64(n)
		p = p[n:]
	}
}

func (r *ring) grow(need int) {
	size := max(len(r.buf), 4096)
	for size < need {
		size *= 2
	}
	bigger := ring{buf: make([]byte, size), start: r.start, end: r.start}
	for bigger.end < r.end {
		bigger.write(r.from(bigger.end))
	}
	*r = bigger
}

// from returns the contiguous bytes at an offset between start and end.
func (r *ring) from(offset uint64) []byte {
	if offset == r.end {
		return nil
	}
	b := r.buf[offset%uint64(len(r.buf)):]
	return b[:min(uint64(len(b)), r.end-offset)]
}
