package network

import (
	"path/filepath"

	"github.com/vishvananda/netlink"
)

// GatewayNamespace returns the path of the namespace that holds the listeners.
func (g *Gateway) GatewayNamespace() string { return filepath.Join(g.spec.Dir, gatewayFile) }

// ListenerPort returns the port to which the guest's TCP is steered.
func (g *Gateway) ListenerPort() uint16 {
	tcp, _ := g.sockets.ports()
	return tcp
}

// ConfigureGuest addresses eth0 in the calling thread's namespace.
func ConfigureGuest() error { return configureGuest(new(netlink.Handle)) }

// ECHConfig returns the ECHConfig for a server's key.
var ECHConfig = echConfig
