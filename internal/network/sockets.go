package network

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/undo"
)

const udpHeaderSize = 8

// sockets are all the descriptors that an idle gateway holds.
type sockets struct {
	tcp *net.TCPListener
	udp *net.UDPConn
	// replies is a raw socket. A datagram for the guest must come from the port
	// that the guest wrote to, and a UDP socket can choose only the address.
	replies *net.IPConn
}

// openSockets listens in the calling thread's namespace.
func openSockets() (_ *sockets, err error) {
	var u undo.Stack
	defer u.RunIfError(&err)
	ctx := context.Background()
	anyPort := netip.AddrPortFrom(GatewayAddr, 0).String()

	// A paused guest answers no keepalive probe.
	config := net.ListenConfig{KeepAlive: -1, Control: control(transparent)}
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

	config.Control = control(transparent, receiveNothing)
	replies, err := config.ListenPacket(ctx, fmt.Sprintf("ip4:%d", unix.IPPROTO_UDP), GatewayAddr.String())
	if err != nil {
		return nil, err
	}
	return &sockets{tcp: tcp.(*net.TCPListener), udp: udp.(*net.UDPConn), replies: replies.(*net.IPConn)}, nil
}

func (s *sockets) ports() (tcp, udp uint16) {
	return s.tcp.Addr().(*net.TCPAddr).AddrPort().Port(), s.udp.LocalAddr().(*net.UDPAddr).AddrPort().Port()
}

func (s *sockets) close() error {
	return errors.Join(s.tcp.Close(), s.udp.Close(), s.replies.Close())
}

// flowKey names the two ends of a UDP exchange.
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
	source := unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: key.remote.Addr().As4()})
	_, _, err := s.replies.WriteMsgIP(append(packet, payload...), source, &net.IPAddr{IP: GuestPrefix.Addr().AsSlice()})
	return err
}

// A socketOption sets one option on a descriptor.
type socketOption func(fd int) error

// transparent lets a socket receive for, and send from, any address.
func transparent(fd int) error {
	return unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_TRANSPARENT, 1)
}

func reportDestination(fd int) error {
	return unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_RECVORIGDSTADDR, 1)
}

// receiveNothing keeps a raw socket from queueing a copy of each datagram.
func receiveNothing(fd int) error {
	drop := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: 1, Filter: &drop})
}

// control turns options into the Control function of a listener.
func control(options ...socketOption) func(string, string, syscall.RawConn) error {
	return func(_, _ string, raw syscall.RawConn) error { return setOptions(raw, options...) }
}

func setOptions(raw syscall.RawConn, options ...socketOption) error {
	var failed error
	err := raw.Control(func(fd uintptr) {
		for _, set := range options {
			failed = errors.Join(failed, set(int(fd)))
		}
	})
	return errors.Join(err, failed)
}
