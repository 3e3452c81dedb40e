package network

import (
	"context"
	"net"
)

// LocalName is the server's name in a guest. It resolves to GatewayAddr, and
// neither it nor a name below it is ever sent to a resolver.
const LocalName = "roost.internal"

// Interceptor answers some of a guest's connections in place of their destination.
type Interceptor interface {
	// Watches reports whether any connection to the port may be claimed. The
	// gateway then reads the name that the guest asks for in TLS or HTTP. It is not
	// asked about a connection to GatewayAddr.
	Watches(port uint16) bool
	// Claims reports whether to take a connection that the egress policy allows.
	// host is in lower case, and is LocalName for a connection to GatewayAddr.
	Claims(host string, port uint16) bool
	// Serve returns when it has done with the connection, or ctx has ended.
	Serve(ctx context.Context, c Claimed)
}

// Claimed is a connection that an Interceptor takes.
type Claimed struct {
	// Guest reads from the connection's first byte.
	Guest net.Conn
	Host  string
	Port  uint16
	TLS   bool
	// Dial connects as the guest would: the egress policy judges the name and its
	// addresses, records the traffic, and cuts the connection when it forbids it. A
	// refusal is an egress.ErrRefused. ctx bounds only the dial.
	Dial func(ctx context.Context, host string, port uint16) (net.Conn, error)
}
