// Package network gives each machine a way out that only the server can open.
//
// A guest's one link ends in a gateway namespace that has no other device.
// There, nftables hands every TCP connection and UDP datagram to sockets that
// the server holds, and drops the rest. The server judges the destination and
// dials it from its own namespace, in which it changes nothing.
package network

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"path/filepath"
	"sync"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/network/namespace"
	"github.com/roostvm/roost/internal/network/resolver"
	"github.com/roostvm/roost/internal/undo"
)

// Every machine has the same link, so a snapshot loads anywhere as it is.
const (
	// GuestMAC is the hardware address of the guest's interface.
	GuestMAC = "02:72:6f:6f:73:02"
	// TapName is a VM's device in the gateway namespace.
	TapName = "tap0"
	// MTU is the link's. The gateway ends each TCP connection, so the MTU of the
	// host's own network does not matter.
	MTU = 1500

	gatewayMAC = "02:72:6f:6f:73:01"
)

// The link's addresses are from the range that RFC 7335 sets aside for use
// inside a host, so they hide no network that a guest may need.
var (
	// GuestPrefix is the guest's address and its subnet.
	GuestPrefix = netip.MustParsePrefix("192.0.0.2/30")
	// GatewayAddr is the guest's router and name server.
	GatewayAddr = netip.MustParseAddr("192.0.0.1")
)

// The limits of one machine, where Config sets none.
const (
	DefaultMaxConnections = 1024
	DefaultMaxFlows       = 256
	DefaultMaxQueries     = 128
)

// The files in Spec.Dir on which the namespaces are mounted.
const (
	gatewayFile = "gateway.net"
	guestFile   = "guest.net"
)

// Config holds the settings that all machines share. The zero value works.
type Config struct {
	// Allow opens private ranges. The host's own addresses, the clouds' metadata
	// addresses and those in Refuse open only to an entry that is one address.
	Allow []netip.Prefix
	// Refuse lists further addresses to protect like the host's own.
	Refuse []netip.Prefix

	// MaxConnections, MaxFlows and MaxQueries cap each machine's TCP connections,
	// UDP flows and DNS queries in flight. Zero means the default.
	MaxConnections, MaxFlows, MaxQueries int

	// ResolvConf and Hosts are the host's resolver files. Empty means those in /etc.
	ResolvConf, Hosts string
	// Resolvers, if any, are asked in place of the name servers in ResolvConf.
	Resolvers []netip.AddrPort
	// Uplink is the path of the network namespace from which guests' traffic
	// leaves. Empty means the server's own.
	Uplink string

	// Log gets refusals and failures. Nil discards them.
	Log *slog.Logger
}

// Spec describes one machine's attachment.
type Spec struct {
	// Dir is an existing directory that holds the namespaces' mounts.
	Dir string
	// Tap asks for a tap device, which the user and group TapOwner may open.
	// Otherwise the guest's end is eth0 in a second namespace.
	Tap      bool
	TapOwner int
	// OnData, if set, is called when data arrives for the guest, or when one of
	// its connections opens, fails or ends. Calls come one at a time, and arrivals
	// during one lead to one more. Neither traffic nor Close waits for a call, so
	// one may outlast Close.
	OnData func()
	// Guard holds the machine's egress policy. Nil means one without a policy.
	Guard *egress.Guard
	// Peers and Interceptor may be nil.
	Peers       Peers
	Interceptor Interceptor
}

// Network makes gateways. It is safe for concurrent use on different
// directories.
type Network struct {
	config   Config
	policy   *policy
	uplink   *uplink
	resolver *resolver.Resolver

	// closing counts netfilter sockets that are being closed in the background.
	closing sync.WaitGroup
}

// New checks the configuration and returns a Network.
func New(config Config) (*Network, error) {
	if min(config.MaxConnections, config.MaxFlows, config.MaxQueries) < 0 {
		return nil, fault.New(fault.Invalid, "a network limit is negative; give a positive number, or 0 for the default")
	}
	config.MaxConnections = cmp.Or(config.MaxConnections, DefaultMaxConnections)
	config.MaxFlows = cmp.Or(config.MaxFlows, DefaultMaxFlows)
	config.MaxQueries = cmp.Or(config.MaxQueries, DefaultMaxQueries)
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))

	up, err := openUplink(config.Uplink)
	if err != nil {
		return nil, err
	}
	pol, err := newPolicy(config.Allow, config.Refuse, up.isHost)
	if err != nil {
		up.close()
		return nil, err
	}
	res := resolver.New(resolver.Config{
		ResolvConf: config.ResolvConf, Hosts: config.Hosts, Servers: config.Resolvers, Dial: up.dial,
		Own: map[string]netip.Addr{LocalName + ".": GatewayAddr},
	})
	return &Network{config: config, policy: pol, uplink: up, resolver: res}, nil
}

// Close releases what the gateways share. Close them first.
func (n *Network) Close() error {
	n.closing.Wait()
	n.uplink.close()
	return nil
}

// Attach is Lay and Open.
func (n *Network) Attach(spec Spec) (*Gateway, error) {
	g, err := n.Lay(spec)
	if err == nil {
		g.Open(spec)
	}
	return g, err
}

// Lay makes a machine's namespaces and link, replacing any that are left in spec.Dir.
// The gateway lets nothing out until it is opened. The gvisor driver strips the addresses
// from the link that it hands to a sandbox, so each run needs a new one.
func (n *Network) Lay(spec Spec) (_ *Gateway, err error) {
	if err := Remove(spec.Dir); err != nil {
		return nil, err
	}
	var u undo.Stack
	defer u.RunIfError(&err)
	u.Push(func() error { return Remove(spec.Dir) })

	if err := createLink(spec); err != nil {
		return nil, fmt.Errorf("create the machine's link: %w", err)
	}
	return n.listen(spec)
}

// Adopt starts a gateway in the namespaces that an earlier Lay made. The
// guest's connections through the earlier gateway are reset.
func (n *Network) Adopt(spec Spec) (*Gateway, error) {
	g, err := n.listen(spec)
	if err == nil {
		g.Open(spec)
	}
	return g, err
}

func (n *Network) listen(spec Spec) (*Gateway, error) {
	socks, err := namespace.Open(filepath.Join(spec.Dir, gatewayFile), n.intercept)
	if err != nil {
		return nil, fmt.Errorf("open the machine's gateway: %w", err)
	}
	return newGateway(n, spec, socks), nil
}

// intercept opens the gateway's sockets in the calling thread's namespace and
// steers the guest's packets to them.
func (n *Network) intercept() (*sockets, error) {
	if err := endHush(); err != nil { // of a server that died in one
		return nil, err
	}
	socks, err := openSockets()
	if err != nil {
		return nil, err
	}
	if err := n.installRules(socks.ports()); err != nil {
		return nil, errors.Join(err, socks.close())
	}
	return socks, nil
}

// Remove deletes the namespaces in dir, if there are any.
func Remove(dir string) error {
	return errors.Join(
		namespace.Remove(filepath.Join(dir, guestFile)),
		namespace.Remove(filepath.Join(dir, gatewayFile)),
	)
}
