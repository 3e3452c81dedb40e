package network

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/undo"
)

const udpHeaderSize = 8

// sockets are all the descriptors that an idle gateway holds.
type sockets struct {
	tcp *net.TCPListener
	udp *net.UDPConn
	// rawTCP reads the guest's SYNs, and replays or refuses them.
	rawTCP *net.IPConn
	// rawUDP sends the guest its datagrams. Each must come from the port that the
	// guest wrote to, and a UDP socket can choose only the address.
	rawUDP *net.IPConn
}

// openSockets listens in the calling thread's namespace.
func openSockets() (_ *sockets, err error) {
	var u undo.Stack
	defer u.RunIfError(&err)
	ctx := context.Background()
	anyPort := netip.AddrPortFrom(GatewayAddr, 0).String()

	// A paused guest answers no keepalive probe.
	config := net.ListenConfig{KeepAlive: -1, Control: control(transparent, ignoreGuestSYNs)}
	config.SetMultipathTCP(false)
	tcp, err := config.Listen(ctx, "tcp4", anyPort)
	if err != nil {
		return nil, err
	}
	u.Push(tcp.Close)

	config.Control = control(transparent, reportDestination)
	udp, err := config.ListenPacket(ctx, "udp4", anyPort)
	if err != nil {
		return nil, err
	}
	u.Push(udp.Close)

	rawTCP, err := openRaw(unix.IPPROTO_TCP, transparent, receiveGuestSYNs, markAsReplay)
	if err != nil {
		return nil, err
	}
	u.Push(rawTCP.Close)

	rawUDP, err := openRaw(unix.IPPROTO_UDP, transparent, receiveNothing)
	if err != nil {
		return nil, err
	}
	return &sockets{tcp: tcp.(*net.TCPListener), udp: udp.(*net.UDPConn), rawTCP: rawTCP, rawUDP: rawUDP}, nil
}

func openRaw(protocol int, options ...socketOption) (*net.IPConn, error) {
	config := net.ListenConfig{Control: control(options...)}
	conn, err := config.ListenPacket(context.Background(), fmt.Sprintf("ip4:%d", protocol), "0.0.0.0")
	if err != nil {
		return nil, err
	}
	return conn.(*net.IPConn), nil
}

// sendRaw sends a packet whose IP header the kernel writes.
func sendRaw(conn *net.IPConn, from, to netip.Addr, payload []byte) error {
	source := unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: from.As4()})
	_, _, err := conn.WriteMsgIP(payload, source, &net.IPAddr{IP: to.AsSlice()})
	return err
}

func (s *sockets) ports() (tcp, udp uint16) {
	return s.tcp.Addr().(*net.TCPAddr).AddrPort().Port(), s.udp.LocalAddr().(*net.UDPAddr).AddrPort().Port()
}

func (s *sockets) close() error {
	return errors.Join(s.tcp.Close(), s.udp.Close(), s.rawTCP.Close(), s.rawUDP.Close())
}

// flowKey names the two ends of a TCP connection or a UDP flow.
type flowKey struct {
	guestPort uint16
	remote    netip.AddrPort
}

// receive waits for the guest's next datagram. The caller releases the buffer.
func (s *sockets) receive() (flowKey, *buffer, error) {
	var key flowKey
	buf, err := whenReadable(s.udp, func(fd int, p []byte) (int, error) {
		var oob [64]byte
		n, oobn, _, from, err := unix.Recvmsg(fd, p, oob[:], 0)
		if err != nil {
			return 0, err
		}
		if source, ok := from.(*unix.SockaddrInet4); ok {
			key.guestPort = uint16(source.Port)
		}
		key.remote, err = originalDestination(oob[:oobn])
		return n, err
	})
	return key, buf, err
}

func originalDestination(oob []byte) (netip.AddrPort, error) {
	messages, err := unix.ParseSocketControlMessage(oob)
	if err != nil {
		return netip.AddrPort{}, err
	}
	for _, message := range messages {
		addr, _ := unix.ParseOrigDstAddr(&message) // nil for any other message
		if addr, ok := addr.(*unix.SockaddrInet4); ok {
			return netip.AddrPortFrom(netip.AddrFrom4(addr.Addr), uint16(addr.Port)), nil
		}
	}
	return netip.AddrPort{}, errors.New("a datagram came without its destination")
}

// reply sends the guest a datagram that seems to come from key.remote. It has
// no checksum, which IPv4 permits and a link in memory does not need.
func (s *sockets) reply(key flowKey, payload []byte) error {
	packet := make([]byte, udpHeaderSize, udpHeaderSize+len(payload))
	binary.BigEndian.PutUint16(packet[0:], key.remote.Port())
	binary.BigEndian.PutUint16(packet[2:], key.guestPort)
	binary.BigEndian.PutUint16(packet[4:], uint16(udpHeaderSize+len(payload)))
	return sendRaw(s.rawUDP, key.remote.Addr(), GuestPrefix.Addr(), append(packet, payload...))
}
