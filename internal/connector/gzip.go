package connector

import (
	"bufio"
	"compress/gzip"
	"errors"
	"io"
)

const (
	// gzipWindow is the most that the decompressor gives at once.
	gzipWindow = 32 << 10
	// maxUnchecked bounds the compressed bytes that have decompressed to nothing yet.
	maxUnchecked = 256 << 10
)

var errPadded = errors.New("the compressed answer holds no data")

// gzipGuard passes a gzip body on unchanged, each part once it has been decompressed
// and searched. It fails at the part that holds the credential.
type gzipGuard struct {
	source *bufio.Reader
	mask   *mask
	echoed func()

	plain *gzip.Reader
	// taken is what the decompressor has read and the guest has not, of which the
	// first cleared bytes have been searched.
	taken   []byte
	cleared int
	// text begins with the end of the last part, for a credential that spans two.
	text []byte
	// raw says that the rest is not gzip, as in a range of a file.
	raw bool
	err error
}

func newGzipGuard(body io.Reader, m *mask, echoed func()) *gzipGuard {
	return &gzipGuard{source: bufio.NewReader(body), mask: m, echoed: echoed, text: make([]byte, 0, m.longest+gzipWindow)}
}

func (g *gzipGuard) Read(p []byte) (int, error) {
	for g.cleared == 0 {
		switch {
		case g.err != nil:
			return 0, g.err
		case g.raw:
			return g.source.Read(p)
		}
		g.advance()
	}
	n := copy(p, g.taken[:g.cleared])
	g.taken, g.cleared = g.taken[:copy(g.taken, g.taken[n:])], g.cleared-n
	return n, nil
}

// advance decompresses one part.
func (g *gzipGuard) advance() {
	var n int
	var err error
	earlier, kept := len(g.taken), len(g.text)
	if g.plain == nil {
		g.plain, err = gzip.NewReader(gzipTap{g}) // the header is a part by itself
	} else {
		n, err = g.plain.Read(g.text[kept : kept+gzipWindow])
	}
	g.text = g.text[:kept+n]
	if g.mask.hide(g.text) {
		g.echoed()
		g.err = errEchoed
		return
	}
	unsure := g.mask.unsure(g.text)
	g.text = g.text[:copy(g.text, g.text[len(g.text)-unsure:])]
	switch {
	case g.err != nil && !errors.Is(g.err, io.EOF): // the source's
	case err != nil:
		g.cleared, g.raw = len(g.taken), true
	case unsure == 0:
		g.cleared = len(g.taken)
	case unsure <= n:
		g.cleared = earlier // this part waits for the next
	}
}

// gzipTap notes what the decompressor reads. With ReadByte, that is no more than it needs.
type gzipTap struct{ *gzipGuard }

func (t gzipTap) ReadByte() (byte, error) {
	if len(t.taken) >= maxUnchecked {
		t.err = errPadded
		return 0, t.err
	}
	c, err := t.source.ReadByte()
	if err != nil {
		t.err = err
		return 0, err
	}
	t.taken = append(t.taken, c)
	return c, nil
}

func (t gzipTap) Read(p []byte) (int, error) {
	if len(t.taken) >= maxUnchecked {
		t.err = errPadded
		return 0, t.err
	}
	n, err := t.source.Read(p)
	if t.taken = append(t.taken, p[:n]...); err != nil {
		t.err = err
	}
	return n, err
}
