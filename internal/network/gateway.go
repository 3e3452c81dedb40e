package network

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/network/egress"
)

const (
	// retryDelay follows a failed accept or receive, such as when the server is
	// out of descriptors.
	retryDelay = 100 * time.Millisecond
	// logInterval is the least time between two of a gateway's log lines, since
	// the guest decides how often it is refused.
	logInterval = time.Second
)

// Stats is a gateway's traffic since it was opened.
type Stats struct {
	// Sent and Received count the TCP, UDP and DNS payload from and to the guest,
	// and Bytes is their sum.
	Bytes, Sent, Received int64
	// Connections counts outbound TCP connections, open or being dialled.
	Connections int
}

// Gateway carries one machine's outbound traffic.
type Gateway struct {
	network *Network
	spec    Spec
	sockets *sockets

	// ctx ends at Close, which then waits for workers.
	ctx       context.Context
	cancel    context.CancelFunc
	workers   sync.WaitGroup
	closeOnce sync.Once

	connections, flows, queries *quota

	bytesSent, bytesReceived atomic.Int64
	// arrivals counts what OnData has yet to be told of.
	arrivals atomic.Int64
	lastLog  atomic.Pointer[time.Time]

	ech echAnswers

	mu        sync.Mutex
	attempts  map[flowKey]*attempt
	flowConns map[flowKey]*udpFlow
}

func newGateway(n *Network, spec Spec, socks *sockets) *Gateway {
	g := &Gateway{
		network:     n,
		spec:        spec,
		sockets:     socks,
		connections: newQuota("TCP connections", n.config.MaxConnections),
		flows:       newQuota("UDP flows", n.config.MaxFlows),
		queries:     newQuota("DNS queries", n.config.MaxQueries),
		attempts:    make(map[flowKey]*attempt),
		flowConns:   make(map[flowKey]*udpFlow),
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g
}

// Open makes a gateway from Lay the machine's that spec describes, and starts to carry its
// traffic. The link stays as it was laid. Call it once, before any other use but Close.
func (g *Gateway) Open(spec Spec) {
	if spec.Guard == nil {
		spec.Guard = egress.NewGuard(nil)
	}
	g.spec.OnData, g.spec.Guard, g.spec.Peers, g.spec.Interceptor = spec.OnData, spec.Guard, spec.Peers, spec.Interceptor
	g.workers.Go(func() { g.repeat(g.receiveSYN) })
	g.workers.Go(func() { g.repeat(g.acceptConnection) })
	g.workers.Go(func() { g.repeat(g.receiveDatagram) })
}

// Namespace returns the path of the network namespace for the runtime.
func (g *Gateway) Namespace() string {
	if g.spec.Tap {
		return filepath.Join(g.spec.Dir, gatewayFile)
	}
	return filepath.Join(g.spec.Dir, guestFile)
}

// Stats returns the traffic so far.
func (g *Gateway) Stats() Stats {
	sent, received := g.bytesSent.Load(), g.bytesReceived.Load()
	return Stats{Bytes: sent + received, Sent: sent, Received: received, Connections: g.connections.used()}
}

// Close resets the guest's connections and stops listening, after which its
// packets are dropped. The namespaces stay, for Adopt or Remove. Repeating
// Close does nothing.
func (g *Gateway) Close() (err error) {
	g.closeOnce.Do(func() {
		g.cancel()
		err = g.sockets.close()
		g.workers.Wait()
	})
	return err
}

// repeat runs step until the gateway closes.
func (g *Gateway) repeat(step func() error) {
	for g.ctx.Err() == nil {
		if err := step(); err != nil {
			g.log(slog.LevelWarn, "gateway cannot receive", "error", err)
			select {
			case <-g.ctx.Done():
			case <-time.After(retryDelay):
			}
		}
	}
}

// begin has the machine's egress policy judge a new flow, which the caller ends.
func (g *Gateway) begin(protocol string, remote netip.AddrPort) *egress.Flow {
	return g.spec.Guard.Begin(g.ctx, protocol, remote, g.lookup)
}

// dial connects to an address that the guest chose, if both the machine's policy
// and the server's permit it. ctx is the flow's, or ends with it.
func (g *Gateway) dial(ctx context.Context, flow *egress.Flow, protocol string, remote netip.AddrPort) (net.Conn, error) {
	if flow.Refused() {
		return nil, egress.ErrRefused
	}
	if err := g.network.policy.decide(remote.Addr()); err != nil {
		if errors.Is(err, errRefused) {
			flow.RefusePrivate()
		}
		g.log(slog.LevelInfo, "outbound traffic refused", "protocol", protocol, "to", remote, "reason", err)
		return nil, err
	}
	conn, err := g.network.uplink.dial(ctx, protocol, remote)
	if err != nil {
		g.log(slog.LevelDebug, "outbound connection failed", "error", err)
	}
	return conn, err
}

// sent records n bytes from the guest.
func (g *Gateway) sent(n int) { g.bytesSent.Add(int64(n)) }

// arrived records n bytes for the guest, or with 0 the start or end of a
// connection.
func (g *Gateway) arrived(n int) {
	g.bytesReceived.Add(int64(n))
	if g.spec.OnData != nil && g.arrivals.Add(1) == 1 {
		go g.announce()
	}
}

// announce calls OnData until a call has begun after the latest arrival.
func (g *Gateway) announce() {
	for pending := g.arrivals.Load(); pending > 0 && g.ctx.Err() == nil; pending = g.arrivals.Add(-pending) {
		g.spec.OnData()
	}
}

func (g *Gateway) log(level slog.Level, message string, args ...any) {
	log, last := g.network.config.Log, g.lastLog.Load()
	if g.ctx.Err() != nil || !log.Enabled(g.ctx, level) || last != nil && time.Since(*last) < logInterval {
		return
	}
	if g.lastLog.CompareAndSwap(last, new(time.Now())) {
		log.With("gateway", g.spec.Dir).Log(g.ctx, level, message, args...)
	}
}
