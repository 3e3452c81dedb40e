package network_test

import (
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/network/namespace"
	"github.com/roostvm/roost/internal/testnet"
)

func TestDatagramsOfEverySize(t *testing.T) {
	w := newWorld(t, network.Config{})
	w.echoPackets(publicHost + ":123")
	var calls atomic.Int64
	g := w.attach(network.Spec{OnData: func() { calls.Add(1) }})
	conn := g.dial("udp", publicHost+":123")

	var total int64
	buf := make([]byte, 1<<16)
	for _, size := range []int{0, 1, network.MTU - 28, network.MTU, 65507} {
		sent := strings.Repeat("x", size)
		_, err := io.WriteString(conn, sent)
		check(t, err)
		n, err := conn.Read(buf)
		check(t, err)
		if string(buf[:n]) != sent {
			t.Fatalf("sent %d bytes and got %d back", size, n)
		}
		total += 2 * int64(size)
	}
	if got, want := g.Stats(), (network.Stats{Bytes: total, Sent: total / 2, Received: total / 2}); got != want {
		t.Errorf("stats are %+v, want %+v", got, want)
	}
	eventually(t, "OnData is called", func() bool { return calls.Load() > 0 })
}

func TestRepliesComeFromTheAddressWrittenTo(t *testing.T) {
	w := newWorld(t, network.Config{})
	addresses := []string{publicHost + ":1000", publicHost + ":2000", "198.51.100.8:1000"}
	g := w.attach(network.Spec{})
	conn, err := namespace.Open(g.Namespace(), func() (*net.UDPConn, error) { return net.ListenUDP("udp4", nil) })
	check(t, err)
	defer conn.Close()

	buf := make([]byte, 64)
	for _, address := range addresses {
		w.echoPackets(address)
		to, err := net.ResolveUDPAddr("udp4", address)
		check(t, err)
		_, err = conn.WriteTo([]byte(address), to)
		check(t, err)
		n, from, err := conn.ReadFrom(buf)
		check(t, err)
		if from.String() != address || string(buf[:n]) != address {
			t.Errorf("wrote to %s and got %q from %s", address, buf[:n], from)
		}
	}
}

func TestRefusedDatagrams(t *testing.T) {
	w := newWorld(t, network.Config{})
	w.echoPackets(publicHost + ":123")
	g := w.attach(network.Spec{})
	for _, address := range []string{"10.2.0.5:123", testnet.ServerAddr + ":123"} {
		w.echoPackets(address)
		conn := g.dial("udp", address)
		_, err := io.WriteString(conn, "refused")
		check(t, err)
		wantEcho(t, g.dial("udp", publicHost+":123"), "permitted")
		wantSilence(t, conn)
	}
}

func TestFlowLimit(t *testing.T) {
	w := newWorld(t, network.Config{MaxFlows: 1})
	w.echoPackets(publicHost + ":123")
	g := w.attach(network.Spec{})
	first, second := g.dial("udp", publicHost+":123"), g.dial("udp", publicHost+":123")
	wantEcho(t, first, "opens the one flow")
	_, err := io.WriteString(second, "one too many")
	check(t, err)
	wantEcho(t, first, "goes on")
	wantSilence(t, second)
}
