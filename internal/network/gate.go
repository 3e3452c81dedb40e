package network

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/network/sniff"
)

// webPorts are those on which a name allows only TLS, HTTP and SSH.
var webPorts = []uint16{80, 443}

func newScanner(port uint16) *sniff.Scanner { return sniff.New(slices.Contains(webPorts, port)) }

// gate tells a connection's flow of each name that the guest asks for. While only a
// name allows the flow, it holds back a request until that has been judged. At other
// times it holds back nothing, and reads along for the sake of a later policy.
type gate struct {
	gateway *Gateway
	flow    *egress.Flow
	to      netip.AddrPort
	// finished says that the scanner has no more to find, and early counts the bytes
	// that it holds and that have passed all the same. Both belong to outbound.
	finished bool
	early    int
	// deaf belongs to inbound.
	deaf bool

	mu      sync.Mutex
	scanner *sniff.Scanner
}

func (g *Gateway) newGate(flow *egress.Flow, to netip.AddrPort) *gate {
	return &gate{gateway: g, flow: flow, to: to, scanner: newScanner(to.Port())}
}

// outbound takes a read from the guest, which is empty at the end. It returns what
// passes now, and whether the connection may go on.
func (t *gate) outbound(p []byte) ([]byte, bool) {
	if !t.finished {
		p = t.scan(p)
	}
	if t.flow.Refused() {
		return nil, false
	}
	if len(p) > 0 {
		t.flow.Count(len(p), 0)
	}
	return p, true
}

func (t *gate) scan(p []byte) []byte {
	t.mu.Lock()
	cleared, names, err := t.scanner.Feed(p)
	held, undecided, done := t.scanner.Held(), t.scanner.Undecided(), t.scanner.Done()
	t.mu.Unlock()
	for _, name := range names {
		t.ask(name)
	}
	if cutShort := len(p) == 0 && len(held) > t.early; err != nil || cutShort {
		t.flow.Flaw(egress.Unreadable)
		done = true
	}
	t.finished = done
	passing := cleared
	if done || undecided || !t.flow.Strict() {
		passing = append(passing, held...)
	}
	passed := min(t.early, len(passing))
	t.early = max(t.early, len(passing)) - len(cleared)
	return passing[passed:]
}

// ask has the name judged first, so that no probe carries one that is not allowed.
func (t *gate) ask(name sniff.Name) {
	if t.flow.Ask(name.Host); !name.Hidden || t.flow.Refused() {
		return
	}
	host, valid := egress.Name(name.Host)
	if !valid || !t.flow.RefusesHidden() || t.gateway.mayReadECH(tlsServer{host, t.to}) {
		t.flow.Hide()
	}
}

// inbound takes a read from the far end, and reports whether it may pass.
func (t *gate) inbound(p []byte) bool {
	if !t.deaf {
		t.mu.Lock()
		t.deaf = !t.scanner.Hear(p)
		t.mu.Unlock()
	}
	if len(p) > 0 {
		t.flow.Count(0, len(p))
	}
	return !t.flow.Refused()
}
