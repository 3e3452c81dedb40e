package network

import (
	"bytes"
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Sizes, offsets and flags of the IPv4 and TCP headers.
const (
	minHeaderSize = 20
	maxHeaderSize = 60

	ipSourceOffset      = 12
	ipDestinationOffset = 16

	tcpSequenceOffset = 4
	tcpAckOffset      = 8
	tcpLengthOffset   = 12
	tcpFlagsOffset    = 13
	tcpChecksumOffset = 16

	flagFIN      = 0x01
	flagSYN      = 0x02
	flagRST      = 0x04
	flagACK      = 0x10
	controlFlags = flagFIN | flagSYN | flagRST | flagACK
)

// syn is the segment with which a guest asks for a connection.
type syn struct {
	key      flowKey
	sequence uint32
	// header is the TCP header with its options. Any data is left out, and the
	// guest sends it again after the handshake.
	header []byte
}

// parseSYN reads an untrusted IPv4 packet, and reports whether it holds a SYN.
func parseSYN(packet []byte) (syn, bool) {
	if len(packet) < minHeaderSize {
		return syn{}, false
	}
	ipSize := int(packet[0]&0x0f) * 4
	if ipSize < minHeaderSize || len(packet) < ipSize+minHeaderSize {
		return syn{}, false
	}
	tcp := packet[ipSize:]
	tcpSize := int(tcp[tcpLengthOffset]>>4) * 4
	if tcpSize < minHeaderSize || len(tcp) < tcpSize || tcp[tcpFlagsOffset]&controlFlags != flagSYN {
		return syn{}, false
	}
	remote := netip.AddrFrom4([4]byte(packet[ipDestinationOffset:]))
	return syn{
		key: flowKey{
			guestPort: binary.BigEndian.Uint16(tcp),
			remote:    netip.AddrPortFrom(remote, binary.BigEndian.Uint16(tcp[2:])),
		},
		sequence: binary.BigEndian.Uint32(tcp[tcpSequenceOffset:]),
		header:   bytes.Clone(tcp[:tcpSize]),
	}, true
}

// replay returns the segment ready to be sent again. The checksum that it came
// with may be unfinished, since guests leave that to the device.
func (s syn) replay() []byte {
	return withChecksum(bytes.Clone(s.header), s.key)
}

// refusal returns the segment with which a closed port would answer.
func (s syn) refusal() []byte {
	segment := make([]byte, minHeaderSize)
	binary.BigEndian.PutUint16(segment, s.key.remote.Port())
	binary.BigEndian.PutUint16(segment[2:], s.key.guestPort)
	binary.BigEndian.PutUint32(segment[tcpAckOffset:], s.sequence+1)
	segment[tcpLengthOffset] = minHeaderSize / 4 << 4
	segment[tcpFlagsOffset] = flagRST | flagACK
	return withChecksum(segment, s.key)
}

// withChecksum fills in the checksum of a TCP header, which is the same in
// either direction between the two ends.
func withChecksum(segment []byte, key flowKey) []byte {
	binary.BigEndian.PutUint16(segment[tcpChecksumOffset:], 0)
	sum := uint32(unix.IPPROTO_TCP + len(segment))
	for _, part := range [][]byte{GuestPrefix.Addr().AsSlice(), key.remote.Addr().AsSlice(), segment} {
		for i := 0; i < len(part); i += 2 {
			sum += uint32(binary.BigEndian.Uint16(part[i:]))
		}
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	binary.BigEndian.PutUint16(segment[tcpChecksumOffset:], ^uint16(sum))
	return segment
}
