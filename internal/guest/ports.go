package guest

import (
	"context"
	"math"
	"net/netip"

	"github.com/roostvm/roost/internal/wire"
)

// Ports lists the TCP ports that are listened on, in order of port and address. A
// port appears once for each address that it is bound to.
func (c *Client) Ports(ctx context.Context) ([]wire.Port, error) {
	ports, err := ask[[]wire.Port](ctx, c, wire.Request{Op: wire.OpPorts})
	if err != nil {
		return nil, err
	}
	return checkPorts(ports)
}

func checkPorts(ports []wire.Port) ([]wire.Port, error) {
	if len(ports) > wire.MaxPorts {
		return nil, malformed("%d ports", len(ports))
	}
	for _, p := range ports {
		// A zone may be any text.
		if address, err := netip.ParseAddr(p.Address); err != nil || address.Zone() != "" ||
			p.Port < 1 || p.Port > math.MaxUint16 || p.PID < 0 {
			return nil, malformed("a port that cannot exist")
		}
	}
	return ports, nil
}
