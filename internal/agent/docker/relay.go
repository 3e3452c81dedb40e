package docker

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

const (
	// These are the gateway's own limits.
	maxRelayed, maxQueries = 1024, 128

	relayPatience = 30 * time.Second
	maxQueryBytes = 4096
)

// relay carries containers' TCP connections and DNS queries in a gVisor guest that
// has been loaded from a snapshot. There, what arrives on the uplink is forwarded by
// the routes of a network stack that the guest cannot change, and never reaches a
// bridge. It lasts as long as the process.
type relay struct {
	connections *net.TCPListener
	queries     *net.UDPConn
	nameServer  netip.AddrPort
}

func newRelay(nameServer netip.Addr) (*relay, error) {
	connections, err := net.ListenTCP("tcp4", nil)
	if err != nil {
		return nil, err
	}
	queries, err := net.ListenUDP("udp4", nil)
	if err != nil {
		return nil, errors.Join(err, connections.Close())
	}
	r := &relay{connections: connections, queries: queries, nameServer: netip.AddrPortFrom(nameServer, 53)}
	go serve(maxRelayed, func() (func(), error) {
		conn, err := connections.AcceptTCP()
		return func() { r.connect(conn) }, err
	})
	go serve(maxQueries, func() (func(), error) {
		query := make([]byte, maxQueryBytes)
		n, client, err := queries.ReadFromUDPAddrPort(query)
		return func() { r.ask(query, n, client) }, err
	})
	return r, nil
}

// rules lead to the relay from the nat table. They leave out the ranges that Docker's
// networks may be in, since a bridge shows the table what passes between containers.
func (r *relay) rules() []string {
	return []string{
		"PREROUTING -i " + uplink + " -j ACCEPT", // gVisor would lose the "!" of "! -i"
		"PREROUTING -d 10.0.0.0/8 -j ACCEPT",
		"PREROUTING -d 172.16.0.0/12 -j ACCEPT",
		"PREROUTING -d 192.168.0.0/16 -j ACCEPT",
		fmt.Sprintf("PREROUTING -p udp --dport 53 -j REDIRECT --to-ports %d", r.queries.LocalAddr().(*net.UDPAddr).Port),
		fmt.Sprintf("PREROUTING -p tcp -j REDIRECT --to-ports %d", r.connections.Addr().(*net.TCPAddr).Port),
	}
}

func (r *relay) connect(client *net.TCPConn) {
	to, err := originalDestination(client)
	var server net.Conn
	// One that was meant for the relay itself would loop.
	if err == nil && to.String() != client.LocalAddr().String() {
		server, _ = net.DialTimeout("tcp4", to.String(), relayPatience) // the client sees a reset
	}
	if server == nil {
		_ = wire.Abort(client)
		return
	}
	wire.Splice(client, server.(*net.TCPConn))
}

func originalDestination(conn *net.TCPConn) (to netip.AddrPort, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return to, err
	}
	control := raw.Control(func(fd uintptr) {
		var value *unix.IPv6Mreq // only for its 16 bytes, which take a struct sockaddr_in
		if value, err = unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST); err == nil {
			a := value.Multiaddr
			to = netip.AddrPortFrom(netip.AddrFrom4([4]byte(a[4:8])), uint16(a[2])<<8|uint16(a[3]))
		}
	})
	return to, errors.Join(control, err)
}

// ask passes on the query in the first n bytes of buf. A client asks again if it is lost.
func (r *relay) ask(buf []byte, n int, client netip.AddrPort) {
	server, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(r.nameServer))
	if err != nil {
		return
	}
	defer server.Close()
	_ = server.SetDeadline(time.Now().Add(relayPatience))
	_, _ = server.Write(buf[:n])
	if n, err = server.Read(buf); err == nil {
		_, _ = r.queries.WriteToUDPAddrPort(buf[:n], client)
	}
}
