package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/testnet"
	"github.com/roostvm/roost/internal/wire"
)

// portEcho sends back what it reads, and at the end of that its SHA-256. It listens
// on one port of each kind of address, and is slow to start.
const portEcho = `
import hashlib, socket, threading, time

def echo(conn: socket.socket) -> None:
    digest = hashlib.sha256()
    with conn:
        while data := conn.recv(65536):
            digest.update(data)
            conn.sendall(data)
        conn.sendall(digest.digest())

def serve(listener: socket.socket) -> None:
    while True:
        threading.Thread(target=echo, args=(listener.accept()[0],)).start()

time.sleep(0.5)
mute = socket.create_server(("0.0.0.0", 7003), backlog=1024)
for listener in [
    socket.create_server(("192.0.0.2", 7002)),
    socket.create_server(("::1", 7001), family=socket.AF_INET6),
    socket.create_server(("127.0.0.1", 7000)),
]:
    threading.Thread(target=serve, args=(listener,)).start()
`

func (b box) startPortEcho() {
	b.t.Helper()
	must(b.t, b.CreateService(b.ctx(), "echo", client.ServiceDefinition{Cmd: "python3", Args: []string{"-Sc", portEcho}}, client.ServiceWatch{}))
}

func (b box) publish(port int, options client.PublishOptions) client.PublishedPort {
	b.t.Helper()
	published, err := b.PublishPort(b.ctx(), port, options)
	must(b.t, err)
	return published
}

func (b box) published() []client.PublishedPort {
	b.t.Helper()
	ports, err := b.PublishedPorts(b.ctx())
	must(b.t, err)
	return ports
}

// portConn is a connection to portEcho, whose methods fail the test.
type portConn struct {
	wire.Duplex
	t    *testing.T
	said []byte
}

func newPortConn(t *testing.T, conn net.Conn, err error) *portConn {
	t.Helper()
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return &portConn{Duplex: conn.(wire.Duplex), t: t}
}

func (s *site) dialHost(address string) *portConn {
	s.t.Helper()
	conn, err := s.net.DialContext(s.ctx(), "tcp", address)
	return newPortConn(s.t, conn, err)
}

func (b box) dialProxy(port int) *portConn {
	b.t.Helper()
	conn, err := b.Dial(b.ctx(), port)
	return newPortConn(b.t, conn, err)
}

func (s *site) wantRefused(address string) {
	s.t.Helper()
	if _, err := s.net.DialContext(s.ctx(), "tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
		s.t.Fatalf("a connection to %s gave %v, want a refusal", address, err)
	}
}

// echo sends so many random bytes, and reads them back.
func (c *portConn) echo(size int) *portConn {
	c.t.Helper()
	sent, got := make([]byte, size), make([]byte, size)
	rand.Read(sent)
	c.said = append(c.said, sent...)
	written := make(chan error, 1)
	go func() {
		_, err := c.Write(sent)
		written <- err
	}()
	_, err := io.ReadFull(c, got)
	must(c.t, errors.Join(err, <-written))
	if sha256.Sum256(got) != sha256.Sum256(sent) {
		c.t.Fatalf("the %d bytes came back changed", size)
	}
	return c
}

// finish half-closes, for the guest's checksum of all that was sent.
func (c *portConn) finish() {
	c.t.Helper()
	defer c.Close()
	must(c.t, c.CloseWrite())
	got, err := io.ReadAll(c)
	if want := sha256.Sum256(c.said); err != nil || !slices.Equal(got, want[:]) {
		c.t.Fatalf("after the half-close: got %x, %v; want %x", got, err, want)
	}
}

func (c *portConn) wantReset() {
	c.t.Helper()
	if _, err := c.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, client.ErrReset) {
		c.t.Fatalf("read %v, want a reset", err)
	}
}

func TestPortsLeadIntoAMachine(t *testing.T) {
	on(t, "gvisor", testPortsLeadIntoAMachine)
}

func testPortsLeadIntoAMachine(_ *testing.T, s *site) {
	b := s.create("db")
	published := b.publish(7000, client.PublishOptions{})
	b.startPortEcho()
	s.dialHost(published.Host()).echo(1).finish() // waits for the port

	wantPortsFound(b)
	wantLargeTransfers(b, published.Host())
	wantConnectionsToWake(b, published.Host())
	wantPortsKeptByTheRightMachine(b, published)
}

func wantPortsFound(b box) {
	pid := b.number("pgrep -x python3")
	ports, err := b.Ports(b.ctx())
	must(b.t, err)
	want := []client.Port{
		{Port: 7000, Address: "127.0.0.1", PID: pid}, {Port: 7001, Address: "::1", PID: pid},
		{Port: 7002, Address: "192.0.0.2", PID: pid}, {Port: 7003, Address: "0.0.0.0", PID: pid},
	}
	if !slices.Equal(ports, want) {
		b.t.Fatalf("got the ports %v, want %v", ports, want)
	}
	for _, p := range ports[:3] {
		b.dialProxy(p.Port).echo(100).finish()
	}
	_, err = b.Dial(b.ctx(), 7999)
	if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Code != "ECONNREFUSED" {
		b.t.Fatalf("a closed port gave %#v", err)
	}

	conn, err := b.Dial(b.ctx(), 7000)
	must(b.t, err)
	must(b.t, conn.SetReadDeadline(time.Now().Add(time.Millisecond)))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		b.t.Fatalf("a read past its deadline gave %v", err)
	}
	newPortConn(b.t, conn, nil).echo(1).finish() // and costs nothing
}

func wantLargeTransfers(b box, address string) {
	size := 32 << 20
	if b.vm {
		size = 2 << 20
	}
	b.dialHost(address).echo(size).finish()
	b.dialProxy(7000).echo(size).finish()
}

func wantConnectionsToWake(b box, address string) {
	b.hibernate()
	open := b.dialHost(address).echo(10)
	// An open connection sleeps with the machine, and its data wakes it.
	b.hibernate()
	open.echo(10)
	proxied := b.dialProxy(7000).echo(10)
	b.stop()
	for _, conn := range []*portConn{open, proxied} {
		// The guest's server closes them as it ends, unless the stop is there first.
		if _, err := conn.Read(make([]byte, 1)); err == nil || os.IsTimeout(err) {
			b.t.Fatalf("after a stop, a connection read %v", err)
		}
	}
	b.dialHost(address).echo(10).finish()
}

func wantPortsKeptByTheRightMachine(b box, published client.PublishedPort) {
	t, address := b.t, published.Host()
	open := b.dialHost(address).echo(10)
	if inherited := b.fork("copy").published(); len(inherited) > 0 {
		t.Fatalf("a fork has %v", inherited)
	}
	other := b.publish(7000, client.PublishOptions{HostPort: 7777})
	spared := b.dialHost(other.Host()).echo(10)
	open.echo(10)

	must(t, b.RevokePort(b.ctx(), published.HostPort))
	open.wantReset()
	b.wantRefused(address)
	proxied := b.dialProxy(7000).echo(10)
	spared.echo(10)

	must(t, b.Destroy(b.ctx()))
	spared.wantReset()
	proxied.wantReset()
	b.wantRefused("127.0.0.1:7777")
	b.box("copy").publish(7000, client.PublishOptions{HostPort: 7777})
	b.dialHost("127.0.0.1:7777").echo(10).finish()
}

// What is tested here is all on the host, so one boundary will do.
func TestPublishedPortsOnTheHost(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Isolation: "gvisor", Args: []string{"--idle", "1s"}})
	b := s.create("db")
	b.startPortEcho()
	b.publish(7000, client.PublishOptions{HostPort: 7100})
	b.publish(7000, client.PublishOptions{HostPort: 7101, HostAddress: "0.0.0.0"})
	b.publish(7003, client.PublishOptions{HostPort: 7102})
	b.publish(7000, client.PublishOptions{HostPort: 7103})
	must(t, b.RevokePort(b.ctx(), 7103))

	// Only a port that was given an address is reached from outside loopback.
	s.wantRefused(testnet.ServerAddr + ":7100")
	s.dialHost(testnet.ServerAddr + ":7101").echo(10).finish()
	if _, err := b.PublishPort(b.ctx(), 7000, client.PublishOptions{HostAddress: "198.51.100.99"}); !errors.Is(err, client.ErrInvalid) {
		t.Fatalf("an address that the host lacks gave %v", err)
	}

	wantPortsBackAfterARestart(b)
	wantAwakeWhileConnected(b)
	wantConnectionsCapped(b, "127.0.0.1:7102")
}

func wantPortsBackAfterARestart(b box) {
	open := b.dialHost("127.0.0.1:7100").echo(10)
	b.Server.Kill()
	open.wantReset()
	squatter := b.net.Listen("127.0.0.1:7100")
	b.Server.Restart()
	b.dialHost("127.0.0.1:7101").echo(10).finish()
	b.wantRefused("127.0.0.1:7103")
	ports := b.published()
	if len(ports) != 3 || ports[0].Listening || !strings.Contains(ports[0].Error, "another program") || !ports[1].Listening {
		b.t.Fatalf("with port 7100 taken, the list is %+v", ports)
	}
	await(b.t, "the event", func() bool { return b.hasEvent("port_unavailable") })
	must(b.t, squatter.Close())
	await(b.t, "the port to come back", func() bool { return b.published()[0].Listening })
}

func wantAwakeWhileConnected(b box) {
	b.awaitState(client.Paused)
	conn := b.dialHost("127.0.0.1:7100").echo(10)
	// Another machine is the clock: it is used later, and falls asleep twice.
	for clock, i := b.create("clock"), 0; i < 2; i++ {
		clock.sh("true")
		clock.awaitState(client.Paused)
	}
	if state := b.info().State; state != client.Running {
		b.t.Fatalf("with a connection open, the machine is %s", state)
	}
	conn.finish()
	b.awaitState(client.Paused)
}

func wantConnectionsCapped(b box, mute string) {
	const limit = 512
	conns := make([]*portConn, limit)
	for i := range conns {
		conns[i] = b.dialHost(mute)
	}
	// One listener accepts in order, so this is the one too many.
	extra, err := b.net.DialContext(b.ctx(), "tcp", mute)
	if !errors.Is(err, syscall.ECONNRESET) {
		newPortConn(b.t, extra, err).wantReset()
	}
	b.want("echo room", "room")
	b.dialProxy(7000).echo(10).finish()

	// Clients that are gone free their places, though the guest never closes.
	for _, conn := range conns {
		must(b.t, errors.Join(conn.CloseWrite(), wire.Abort(conn.Duplex)))
	}
	b.awaitState(client.Paused)
	b.dialHost("127.0.0.1:7100").echo(10).finish()
}
