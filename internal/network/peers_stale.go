package network

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"io"
	"math/rand/v2"
	"net/netip"
	"strconv"
	"strings"
)

// maxProbes bounds the work that a guest's table of sockets can ask for.
const maxProbes = 4 * DefaultMaxConnections

// ProbePeerConnections resets those of the guest's connections with peers that the
// gateway does not carry, which a VM has when it is loaded from a snapshot. table
// is the guest's /proc/net/tcp or tcp6, and is not trusted.
//
// A socket answers a segment from outside its window with an acknowledgement. The
// gateway's kernel answers that with a reset, unless the connection is alive.
func (g *Gateway) ProbePeerConnections(table io.Reader) {
	for _, key := range peerSockets(table) {
		segment := make([]byte, minHeaderSize)
		binary.BigEndian.PutUint16(segment, key.remote.Port())
		binary.BigEndian.PutUint16(segment[2:], key.guestPort)
		binary.BigEndian.PutUint32(segment[tcpSequenceOffset:], rand.Uint32())
		segment[tcpLengthOffset] = minHeaderSize / 4 << 4
		segment[tcpFlagsOffset] = flagACK
		// If it is lost, the guest learns at its next write.
		_ = sendRaw(g.sockets.rawTCP, key.remote.Addr(), GuestPrefix.Addr(), withChecksum(segment, key))
	}
}

func peerSockets(table io.Reader) (keys []flowKey) {
	const timeWait = "06"
	for lines := bufio.NewScanner(table); len(keys) < maxProbes && lines.Scan(); {
		if fields := strings.Fields(lines.Text()); len(fields) > 3 && fields[3] != timeWait {
			if local, remote := socketEnd(fields[1]), socketEnd(fields[2]); PeerPrefix.Contains(remote.Addr()) {
				keys = append(keys, flowKey{guestPort: local.Port(), remote: remote})
			}
		}
	}
	return keys
}

// socketEnd reads ADDRESS:PORT in hexadecimal, where the address is of 32-bit words
// in the processor's byte order. It returns the zero value for any other text.
func socketEnd(text string) netip.AddrPort {
	words, portText, _ := strings.Cut(text, ":")
	raw, err := hex.DecodeString(words)
	port, portErr := strconv.ParseUint(portText, 16, 16)
	if err != nil || portErr != nil || len(raw) != 4 && len(raw) != 16 {
		return netip.AddrPort{}
	}
	for i := 0; i < len(raw); i += 4 {
		binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
	}
	addr, _ := netip.AddrFromSlice(raw) // its length has been checked
	return netip.AddrPortFrom(addr.Unmap(), uint16(port))
}
