package network

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/network/egress"
)

// Without a policy, each read passes whole and at once, however little sense it makes.
func FuzzAGateWithoutAPolicy(f *testing.F) {
	for _, stream := range []string{
		"\x16", "\x16\x03\x01\xff\xff\x01", "\x17\x03\x03\x00\x01x", "no line", "\x00\x01binary",
		"GET / HTTP/1.1\nHost: a\n\n", "GET / HTTP/1.0\r\n\r\n", "GET /" + strings.Repeat("long", 9000),
		"CONNECT a.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n\x16\x03\x01",
		"POST /attach HTTP/1.1\r\nHost: a.test\r\nUpgrade: tcp\r\n\r\nls\n",
		"PUT / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\nGET",
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x01\x01\x04\x00\x00\x00\x01\xff",
	} {
		for _, size := range []uint8{6, 255} {
			f.Add([]byte(stream), size)
		}
	}
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		for _, address := range []string{"203.0.113.7:443", "203.0.113.7:7000"} {
			to := netip.MustParseAddrPort(address)
			flow := egress.NewGuard(nil).Begin(t.Context(), egress.TCP, to, nil)
			gate := new(Gateway).newGate(flow, to)
			for _, read := range append(slices.Collect(slices.Chunk(stream, int(size)+1)), nil) {
				if passed, ok := gate.outbound(bytes.Clone(read)); !ok || !bytes.Equal(passed, read) {
					t.Fatalf("to %s, the read %q gave %q and %v", to, read, passed, ok)
				}
			}
			flow.End()
		}
	})
}
