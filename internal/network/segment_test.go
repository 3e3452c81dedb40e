package network

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"
)

var (
	sampleIP = []byte{0x45, 0, 0, 44, 0, 0, 0x40, 0, 64, 6, 0, 0, 192, 0, 0, 2, 198, 51, 100, 7}
	// From port 4000 to 443, with the last sequence number and one option.
	sampleTCP = []byte{0x0f, 0xa0, 0x01, 0xbb, 0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0, 0x60, flagSYN, 0xff, 0xff, 0, 0, 0, 0, 2, 4, 0x05, 0xb4}
)

func TestParseSYN(t *testing.T) {
	packet := slices.Concat(sampleIP, sampleTCP)
	s, ok := parseSYN(append(packet, "early data"...))
	want := flowKey{guestPort: 4000, remote: netip.MustParseAddrPort("198.51.100.7:443")}
	if !ok || s.key != want || s.sequence != 0xffffffff || !bytes.Equal(s.header, sampleTCP) {
		t.Errorf("got %+v, %t", s, ok)
	}
	for size := range len(packet) {
		if _, ok := parseSYN(packet[:size]); ok {
			t.Errorf("the first %d bytes pass for a SYN", size)
		}
	}
	packet[len(sampleIP)+tcpFlagsOffset] |= flagACK
	if _, ok := parseSYN(packet); ok {
		t.Error("a SYN-ACK passes for a SYN")
	}
}

func FuzzParseSYN(f *testing.F) {
	f.Add(slices.Concat(sampleIP, sampleTCP))
	f.Fuzz(func(t *testing.T, packet []byte) {
		s, ok := parseSYN(packet)
		if !ok {
			return
		}
		// What was judged must be what the listener is given.
		again, ok := parseSYN(slices.Concat(sampleIP[:ipDestinationOffset], s.key.remote.Addr().AsSlice(), s.replay()))
		if !ok || again.key != s.key || again.sequence != s.sequence {
			t.Fatalf("%+v is replayed as %+v", s, again)
		}
		if len(s.refusal()) > len(packet) {
			t.Fatal("the refusal is larger than the SYN")
		}
	})
}
