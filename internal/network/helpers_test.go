package network_test

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"go.uber.org/goleak"

	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/network/namespace"
	"github.com/roostvm/roost/internal/testnet"
)

const (
	patience = time.Minute
	// publicHost is a test host that the default policy permits.
	publicHost = "198.51.100.7"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// world is a Network whose uplink is a closed test network.
type world struct {
	*testnet.Net
	t       testing.TB
	network *network.Network
}

func newWorld(t testing.TB, config network.Config) *world {
	t.Helper()
	w := &world{Net: testnet.New(t), t: t}
	config.Uplink = w.Namespace()
	var err error
	w.network, err = network.New(config)
	check(t, err)
	t.Cleanup(func() { check(t, w.network.Close()) })
	return w
}

// guest stands in for a machine: the host's kernel runs its end of the link.
type guest struct {
	*network.Gateway
	t    testing.TB
	spec network.Spec
}

func (w *world) attach(spec network.Spec) *guest {
	w.t.Helper()
	spec.Dir = w.t.TempDir()
	gateway, err := w.network.Attach(spec)
	check(w.t, err)
	g := &guest{Gateway: gateway, t: w.t, spec: spec}
	w.t.Cleanup(func() { check(w.t, errors.Join(g.Close(), network.Remove(spec.Dir))) })
	if !spec.Tap {
		g.awaitLink()
	}
	return g
}

// awaitLink stands for a guest's boot. The end of a veth pair that came up first
// drops what it is given until the kernel, in the background, has seen its carrier.
func (g *guest) awaitLink() {
	g.t.Helper()
	check(g.t, namespace.Do(g.Namespace(), func() error {
		for end := time.Now().Add(patience); time.Now().Before(end); time.Sleep(time.Millisecond) {
			if link, err := netlink.LinkByName("eth0"); err != nil || link.Attrs().OperState == netlink.OperUp {
				return err
			}
		}
		return errors.New("the guest's link stays down")
	}))
}

// serve runs handle for each connection to a test host.
func (w *world) serve(address string, handle func(*net.TCPConn)) {
	listener := w.Listen(address)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn.(*net.TCPConn))
			}()
		}
	}()
}

func echo(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }

// echoPackets returns each datagram that a test host gets.
func (w *world) echoPackets(address string) {
	conn := w.ListenPacket(address)
	go func() {
		buf := make([]byte, 1<<16)
		for {
			n, from, err := conn.ReadFrom(buf)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(buf[:n], from)
		}
	}()
}

func (g *guest) tryDial(protocol, address string, timeout time.Duration) (net.Conn, error) {
	conn, err := namespace.Open(g.Namespace(), func() (net.Conn, error) { return net.DialTimeout(protocol, address, timeout) })
	if err != nil {
		return nil, err
	}
	g.t.Cleanup(func() { _ = conn.Close() })
	return conn, conn.SetDeadline(time.Now().Add(patience))
}

func (g *guest) dial(protocol, address string) net.Conn {
	g.t.Helper()
	conn, err := g.tryDial(protocol, address, patience)
	check(g.t, err)
	return conn
}

// wantRefused checks that a TCP connection to address fails.
func (g *guest) wantRefused(address string) {
	g.t.Helper()
	if _, err := g.tryDial("tcp", address, patience); !errors.Is(err, syscall.ECONNREFUSED) {
		g.t.Errorf("connect to %s: got %v, want it refused", address, err)
	}
}

// setAddress adds or removes an address on a device in the calling thread's
// namespace.
func setAddress(device, prefix string, present bool) error {
	link, err := netlink.LinkByName(device)
	if err != nil {
		return err
	}
	addr, err := netlink.ParseAddr(prefix)
	if err != nil {
		return err
	}
	if present {
		return netlink.AddrAdd(link, addr)
	}
	return netlink.AddrDel(link, addr)
}

func wantEcho(t testing.TB, conn net.Conn, message string) {
	t.Helper()
	_, err := io.WriteString(conn, message)
	check(t, err)
	wantRead(t, conn, message)
}

func wantRead(t testing.TB, conn net.Conn, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(conn, got)
	check(t, err)
	if string(got) != want {
		t.Fatalf("read %.40q, want %.40q", got, want)
	}
}

func wantReset(t testing.TB, conn net.Conn) {
	t.Helper()
	if _, err := io.ReadAll(conn); !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("the stream ended with %v, want a reset", err)
	}
}

// wantSilence checks that conn has nothing to read. Callers first complete a
// later exchange, by which time a wrong answer would have come.
func wantSilence(t testing.TB, conn net.Conn) {
	t.Helper()
	check(t, conn.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
	if n, err := conn.Read(make([]byte, 512)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("read %d bytes and %v from %s, want nothing", n, err, conn.RemoteAddr())
	}
	check(t, conn.SetReadDeadline(time.Now().Add(patience)))
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func writeFile(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
