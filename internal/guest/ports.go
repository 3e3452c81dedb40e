package guest

import (
	"context"
	"math"
	"net/netip"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

// portNewsGap is the least time between two lists of a watch, so that a guest cannot
// keep the host busy with them.
const portNewsGap = 50 * time.Millisecond

// Ports lists the TCP ports that are listened on, in order of port and address. A
// port appears once for each address that it is bound to.
func (c *Client) Ports(ctx context.Context) ([]wire.Port, error) {
	ports, err := ask[[]wire.Port](ctx, c, wire.Request{Op: wire.OpPorts})
	if err != nil {
		return nil, err
	}
	return checkPorts(ports)
}

// PortWatch follows the ports that are listened on.
type PortWatch struct {
	call *call
	last time.Time
}

// WatchPorts starts a watch of all ports, or with a session of those that belong to
// that command and its descendants. The caller closes it.
func (c *Client) WatchPorts(ctx context.Context, session string) (*PortWatch, error) {
	call, err := c.openLasting(ctx, c.portWatches, "watches of ports", wire.OpWatchPorts, wire.WatchPorts{Session: session})
	if err != nil {
		return nil, err
	}
	return &PortWatch{call: call}, nil
}

// Next returns all the ports: the first time at once, and then after a change. An
// error, that of ctx included, is the end of the watch.
func (w *PortWatch) Next(ctx context.Context) ([]wire.Port, error) {
	time.Sleep(portNewsGap - time.Since(w.last))
	m, err := await(ctx, w.call.next)
	if err != nil {
		return nil, err
	}
	w.last = time.Now()
	var ports []wire.Port
	if err := decode(m, wire.KindItem, &ports); err != nil {
		return nil, err
	}
	return checkPorts(ports)
}

// Close ends the watch, without waiting for the guest.
func (w *PortWatch) Close() { w.call.close() }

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
