package network_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/network/namespace"
	"github.com/roostvm/roost/internal/testnet"
)

func TestBulkTransferWithHalfClose(t *testing.T) {
	w := newWorld(t, network.Config{})
	w.serve(publicHost+":80", func(conn *net.TCPConn) {
		all, _ := io.ReadAll(conn)
		_, _ = conn.Write(all)
	})
	g := w.attach(network.Spec{})
	conn := g.dial("tcp", publicHost+":80").(*net.TCPConn)

	sent := make([]byte, 16<<20)
	_, _ = rand.Read(sent)
	_, err := conn.Write(sent)
	check(t, errors.Join(err, conn.CloseWrite()))
	got, err := io.ReadAll(conn)
	check(t, err)
	if !bytes.Equal(got, sent) {
		t.Fatalf("got %d bytes that differ from the %d sent", len(got), len(sent))
	}
	eventually(t, "both directions are counted and the connection is not", func() bool {
		return g.Stats() == network.Stats{Bytes: 2 * int64(len(sent)), Sent: int64(len(sent)), Received: int64(len(sent))}
	})
}

func TestGuestWritesAfterRemoteHalfClose(t *testing.T) {
	w := newWorld(t, network.Config{})
	heard := make(chan string, 1)
	w.serve(publicHost+":80", func(conn *net.TCPConn) {
		_ = conn.CloseWrite()
		all, _ := io.ReadAll(conn)
		heard <- string(all)
	})
	conn := w.attach(network.Spec{}).dial("tcp", publicHost+":80")
	_, err := io.ReadAll(conn)
	check(t, err)
	_, err = io.WriteString(conn, "still here")
	check(t, errors.Join(err, conn.Close()))
	if got := <-heard; got != "still here" {
		t.Fatalf("the test host read %q", got)
	}
}

func TestResetsPassBothWays(t *testing.T) {
	w := newWorld(t, network.Config{})
	listener := w.Listen(publicHost + ":80")
	g := w.attach(network.Spec{})
	for _, fromGuest := range []bool{true, false} {
		near := g.dial("tcp", publicHost+":80")
		far, err := listener.Accept()
		check(t, err)
		if !fromGuest {
			near, far = far, near
		}
		_, err = io.WriteString(near, "cut")
		check(t, err)
		wantRead(t, far, "cut")
		check(t, errors.Join(near.(*net.TCPConn).SetLinger(0), near.Close()))
		wantReset(t, far)
		check(t, far.Close())
	}
}

func TestManyConnectionsAtOnce(t *testing.T) {
	w := newWorld(t, network.Config{})
	w.serve(publicHost+":80", echo)
	g := w.attach(network.Spec{})
	conns := make([]net.Conn, 200)
	var dials errgroup.Group
	dials.SetLimit(50)
	for i := range conns {
		dials.Go(func() (err error) {
			conns[i], err = g.tryDial("tcp", publicHost+":80", patience)
			return err
		})
	}
	check(t, dials.Wait())
	for i, conn := range conns {
		wantEcho(t, conn, strconv.Itoa(i))
	}
	if got := g.Stats().Connections; got != len(conns) {
		t.Errorf("%d connections are counted, want %d", got, len(conns))
	}
}

func TestRefusedConnections(t *testing.T) {
	w := newWorld(t, network.Config{
		Allow:  []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")},
		Refuse: []netip.Prefix{netip.MustParsePrefix("10.1.0.9/32")},
	})
	refused := []string{"10.2.0.5:80", "10.1.0.9:80", testnet.ServerAddr + ":7700"}
	for _, address := range refused {
		w.serve(address, func(*net.TCPConn) { t.Errorf("the guest reached %s", address) })
	}
	w.serve("10.1.0.5:80", echo)
	g := w.attach(network.Spec{})

	wantEcho(t, g.dial("tcp", "10.1.0.5:80"), "allowed")
	for _, address := range refused {
		g.wantRefused(address)
	}
	g.wantRefused("10.1.0.5:81")      // nothing listens
	g.wantRefused("198.51.100.99:80") // no route
	eventually(t, "only the open connection is counted", func() bool { return g.Stats().Connections == 1 })
}

func TestNewHostAddressIsRefusedAtOnce(t *testing.T) {
	w := newWorld(t, network.Config{})
	g := w.attach(network.Spec{})
	listener, err := namespace.Open(w.Namespace(), func() (net.Listener, error) { return net.Listen("tcp4", ":7700") })
	check(t, err)
	defer listener.Close()

	// On the loopback, an address makes its whole subnet local.
	check(t, w.Do(func() error { return setAddress("lo", "198.51.100.130/25", true) }))
	g.wantRefused("198.51.100.130:7700")
	g.wantRefused("198.51.100.131:7700")
}

func TestHostAddressOpensWhenAllowedAlone(t *testing.T) {
	w := newWorld(t, network.Config{Allow: []netip.Prefix{netip.MustParsePrefix(testnet.ServerAddr + "/32")}})
	w.serve(testnet.ServerAddr+":5000", echo)
	wantEcho(t, w.attach(network.Spec{}).dial("tcp", testnet.ServerAddr+":5000"), "hello")
}

func TestGatewayAddressLeadsNowhere(t *testing.T) {
	w := newWorld(t, network.Config{Allow: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}})
	g := w.attach(network.Spec{})
	// Stands for a socket that a VM's runtime opens in the gateway namespace.
	inside, err := namespace.Open(g.GatewayNamespace(), func() (net.Listener, error) { return net.Listen("tcp4", ":7700") })
	check(t, err)
	defer inside.Close()

	for _, port := range []uint16{7700, g.ListenerPort()} {
		g.wantRefused(netip.AddrPortFrom(network.GatewayAddr, port).String())
	}
}

func TestGuestReusesItsPort(t *testing.T) {
	w := newWorld(t, network.Config{})
	w.serve(publicHost+":80", func(conn *net.TCPConn) { _, _ = io.WriteString(conn, "hello") })
	g := w.attach(network.Spec{})
	dialer := net.Dialer{Timeout: patience, LocalAddr: &net.TCPAddr{Port: 4000}}
	for range 20 {
		// The gateway closes first, which leaves it the old connection's TIME-WAIT.
		var conn net.Conn
		eventually(t, "the port is free", func() bool {
			var err error
			conn, err = namespace.Open(g.Namespace(), func() (net.Conn, error) { return dialer.Dial("tcp", publicHost+":80") })
			if !errors.Is(err, syscall.EADDRINUSE) {
				check(t, err)
			}
			return err == nil
		})
		got, err := io.ReadAll(conn)
		check(t, errors.Join(err, conn.Close()))
		if string(got) != "hello" {
			t.Fatalf("read %q", got)
		}
	}
}

func TestConnectionLimitIsPerMachine(t *testing.T) {
	w := newWorld(t, network.Config{MaxConnections: 2})
	const address = publicHost + ":80"
	w.serve(address, echo)
	g, other := w.attach(network.Spec{}), w.attach(network.Spec{})

	first, second := g.dial("tcp", address), g.dial("tcp", address)
	wantEcho(t, first, "1")
	wantEcho(t, second, "2")
	g.wantRefused(address)
	wantEcho(t, other.dial("tcp", address), "another machine")

	check(t, first.Close())
	eventually(t, "the closed connection frees its place", func() bool { return g.Stats().Connections == 1 })
	wantEcho(t, g.dial("tcp", address), "3")
}

func TestDataWaitsForAbsentGuest(t *testing.T) {
	w := newWorld(t, network.Config{})
	listener := w.Listen(publicHost + ":80")
	var calls atomic.Int64
	g := w.attach(network.Spec{OnData: func() { calls.Add(1) }})
	near := g.dial("tcp", publicHost+":80")
	far, err := listener.Accept()
	check(t, err)
	defer far.Close()
	_, err = io.WriteString(near, "question")
	check(t, err)
	wantRead(t, far, "question")
	eventually(t, "OnData is called for the opening", func() bool { return calls.Load() > 0 })

	check(t, namespace.Do(g.GatewayNamespace(), func() error {
		return os.WriteFile("/proc/sys/net/ipv4/tcp_retries2", []byte("0"), 0)
	}))
	// Without its address the guest is as mute as a paused one.
	check(t, namespace.Do(g.Namespace(), func() error { return setAddress("eth0", network.GuestPrefix.String(), false) }))
	before := calls.Load()
	_, err = io.WriteString(far, "answer")
	check(t, err)
	eventually(t, "OnData is called for data", func() bool { return calls.Load() > before })
	eventually(t, "the gateway outlasts the kernel's limit", func() bool { return retransmits(t, g.GatewayNamespace()) >= 2 })
	check(t, namespace.Do(g.Namespace(), network.ConfigureGuest))
	wantRead(t, near, "answer")

	before = calls.Load()
	check(t, far.Close())
	eventually(t, "OnData is called for a close", func() bool { return calls.Load() > before })
}

// retransmits returns the most times that any socket in a namespace has sent
// its oldest unacknowledged segment again.
func retransmits(t *testing.T, path string) (most uint8) {
	sockets, err := namespace.Open(path, func() ([]*netlink.Socket, error) { return netlink.SocketDiagTCP(syscall.AF_INET) })
	check(t, err)
	for _, socket := range sockets {
		most = max(most, socket.Retrans)
	}
	return most
}

func TestConnectWaitsForSlowHost(t *testing.T) {
	w := newWorld(t, network.Config{})
	w.serve(publicHost+":80", echo)
	g := w.attach(network.Spec{})
	// With the wrong hardware address, the test host hears nothing.
	wrong := &netlink.Neigh{IP: net.ParseIP(publicHost), HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 1}, State: netlink.NUD_PERMANENT}
	check(t, w.Do(func() error {
		routes, err := netlink.RouteGet(wrong.IP)
		if err != nil {
			return err
		}
		wrong.LinkIndex = routes[0].LinkIndex
		return netlink.NeighSet(wrong)
	}))

	var conn net.Conn
	var dial errgroup.Group
	dial.Go(func() (err error) {
		conn, err = g.tryDial("tcp", publicHost+":80", patience)
		return err
	})
	eventually(t, "the guest repeats its SYN", func() bool { return retransmits(t, g.Namespace()) > 0 })
	check(t, w.Do(func() error { return netlink.NeighDel(wrong) }))
	check(t, dial.Wait())
	wantEcho(t, conn, "at last")
	if got := g.Stats().Connections; got != 1 {
		t.Errorf("the gateway dialled %d times", got)
	}
}

func TestBlockedOnDataHoldsNothingUp(t *testing.T) {
	w := newWorld(t, network.Config{})
	w.serve(publicHost+":80", echo)
	var calls atomic.Int64
	g := w.attach(network.Spec{OnData: func() {
		calls.Add(1)
		<-t.Context().Done()
	}})
	conn := g.dial("tcp", publicHost+":80")
	for range 10 {
		wantEcho(t, conn, "ping")
	}
	eventually(t, "OnData is called", func() bool { return calls.Load() > 0 })
	check(t, g.Close())
	if got := calls.Load(); got != 1 {
		t.Errorf("%d calls of OnData ran at once", got)
	}
}
