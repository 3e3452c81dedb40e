// Package testnet builds a closed network for a test: a namespace for the
// server under test, joined to test hosts and to nothing else.
package testnet

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync"

	"github.com/vishvananda/netlink"

	"github.com/roostvm/roost/internal/network/namespace"
)

// ServerAddr is the server's own address, which test hosts see as the source of
// its connections. It lies in no private range.
const ServerAddr = "198.51.100.1"

// T is the part of testing.TB that a network needs, which the benchmark can supply too.
type T interface {
	Helper()
	TempDir() string
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Net is one closed network. Its methods are safe for concurrent use, and fail
// the test that made it.
type Net struct {
	t      T
	dir    string
	server string

	mu    sync.Mutex
	hosts map[netip.Addr]string
}

// New makes the server's namespace. Everything is removed when the test ends.
func New(t T) *Net {
	t.Helper()
	n := &Net{t: t, dir: t.TempDir(), hosts: make(map[netip.Addr]string)}
	n.server = n.create("server", func() error { return bringUp("lo", netip.MustParseAddr(ServerAddr)) })
	return n
}

// In is New for a server whose namespace exists, and outlasts the test.
func In(t T, namespace string) *Net {
	return &Net{t: t, dir: t.TempDir(), server: namespace, hosts: map[netip.Addr]string{}}
}

// Namespace returns the path of the server's namespace.
func (n *Net) Namespace() string { return n.server }

// Do runs fn inside the server's namespace, where the sockets that it opens and
// the processes that it starts then stay: n.Do(cmd.Start).
func (n *Net) Do(fn func() error) error { return namespace.Do(n.server, fn) }

// DialContext dials a numeric address from inside the server's namespace, so
// that 127.0.0.1 is the server's loopback.
func (n *Net) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if _, err := netip.ParseAddrPort(address); err != nil {
		// A name would be looked up, and perhaps dialled, from outside.
		return nil, fmt.Errorf("dial %s: a test network takes only numeric addresses", address)
	}
	return namespace.Open(n.server, func() (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	})
}

// HTTPClient returns a client that connects through DialContext.
func (n *Net) HTTPClient() *http.Client {
	transport := &http.Transport{DialContext: n.DialContext}
	n.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// Listen listens for TCP at an IPv4 address and port, such as
// "198.51.100.7:80", on a test host that it makes at the address's first use.
// A loopback address or ServerAddr listens in the server's own namespace.
func (n *Net) Listen(address string) net.Listener {
	n.t.Helper()
	listener, err := namespace.Open(n.host(address), func() (net.Listener, error) { return net.Listen("tcp4", address) })
	if err != nil {
		n.t.Fatalf("listen on a test host: %v", err)
	}
	n.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// ListenPacket is Listen for UDP.
func (n *Net) ListenPacket(address string) net.PacketConn {
	n.t.Helper()
	conn, err := namespace.Open(n.host(address), func() (net.PacketConn, error) { return net.ListenPacket("udp4", address) })
	if err != nil {
		n.t.Fatalf("listen on a test host: %v", err)
	}
	n.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// host returns the namespace that has the address.
func (n *Net) host(address string) string {
	n.t.Helper()
	addrPort, err := netip.ParseAddrPort(address)
	addr := addrPort.Addr()
	if err != nil || !addr.Is4() {
		n.t.Fatalf("test host %q: want an IPv4 address and a port", address)
	}
	if addr.IsLoopback() || addr.String() == ServerAddr {
		return n.server
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, ok := n.hosts[addr]; !ok {
		name := fmt.Sprintf("host%d", len(n.hosts))
		n.hosts[addr] = n.create(name, func() error { return n.join(name, addr) })
	}
	return n.hosts[addr]
}

func (n *Net) create(name string, setup func() error) string {
	n.t.Helper()
	path := filepath.Join(n.dir, name)
	n.t.Cleanup(func() {
		if err := namespace.Remove(path); err != nil {
			n.t.Errorf("remove a test namespace: %v", err)
		}
	})
	if err := namespace.Create(path, setup); err != nil {
		n.t.Fatalf("make a test namespace (tests run as root): %v", err)
	}
	return path
}

// join links the calling thread's namespace to the server's, in which the
// device is called name. Each side gets a route to the other's address only.
func (n *Net) join(name string, addr netip.Addr) error {
	server, err := os.Open(n.server)
	if err != nil {
		return err
	}
	defer server.Close()
	veth := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: name, PeerNamespace: netlink.NsFd(server.Fd())}
	veth.Name = "eth0"
	if err := netlink.LinkAdd(veth); err != nil {
		return fmt.Errorf("add a veth pair: %w", err)
	}
	serverAddr := netip.MustParseAddr(ServerAddr)
	if err := connect(veth.Name, addr, serverAddr); err != nil {
		return err
	}
	return n.Do(func() error { return connect(name, serverAddr, addr) })
}

func connect(device string, self, peer netip.Addr) error {
	return configure(device, &netlink.Addr{IPNet: single(self), Peer: single(peer)})
}

func bringUp(device string, addr netip.Addr) error {
	return configure(device, &netlink.Addr{IPNet: single(addr)})
}

func configure(device string, addr *netlink.Addr) error {
	link, err := netlink.LinkByName(device)
	if err != nil {
		return fmt.Errorf("find %s: %w", device, err)
	}
	if err := netlink.AddrAdd(link, addr); err != nil {
		return fmt.Errorf("address %s: %w", device, err)
	}
	return netlink.LinkSetUp(link)
}

func single(addr netip.Addr) *net.IPNet { return netlink.NewIPNet(addr.AsSlice()) }
