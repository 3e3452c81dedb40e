package link

import (
	"encoding/binary"
	"errors"
	"io"
	"time"

	"github.com/hashicorp/yamux"
)

func muxConfig() *yamux.Config {
	const never = 100 * 365 * 24 * time.Hour
	c := yamux.DefaultConfig()
	c.EnableKeepAlive = false
	c.ConnectionWriteTimeout = never
	c.StreamOpenTimeout = 0
	c.StreamCloseTimeout = 0
	c.MaxStreamWindowSize = 512 << 10
	c.LogOutput = io.Discard
	return c
}

func agentMux(s *stream) (*yamux.Session, error) { return yamux.Server(s, muxConfig()) }

func hostMux(s *stream) (*yamux.Session, error) {
	c := muxConfig()
	// Frees a call that the host has finished and the guest never closes.
	c.StreamCloseTimeout = time.Minute
	return yamux.Client(&synGuard{ReadWriteCloser: s}, c)
}

var errGuestOpened = errors.New("the guest opened a stream")

// synGuard fails a link on which the guest opens a stream or pings. Both carry
// yamux's SYN flag, and yamux would spend memory on each without limit.
type synGuard struct {
	io.ReadWriteCloser
	header [12]byte // version 1 | type 1 | flags 2 | stream 4 | length 4
	have   int
	body   uint64 // bytes left of the current data frame
}

func (g *synGuard) Read(p []byte) (int, error) {
	const typeData, flagSYN = 0, 1
	n, err := g.ReadWriteCloser.Read(p)
	for rest := p[:n]; len(rest) > 0; {
		skipped := min(g.body, uint64(len(rest)))
		g.body -= skipped
		copied := copy(g.header[g.have:], rest[skipped:])
		rest = rest[int(skipped)+copied:]
		if g.have += copied; g.have < len(g.header) {
			continue
		}
		g.have = 0
		if binary.BigEndian.Uint16(g.header[2:])&flagSYN != 0 {
			return 0, errGuestOpened
		}
		if g.header[1] == typeData {
			g.body = uint64(binary.BigEndian.Uint32(g.header[8:]))
		}
	}
	return n, err
}
