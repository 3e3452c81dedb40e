package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/fault"
)

const (
	dialTimeout = 5 * time.Second
	// silence is how long a peer may leave packets unanswered.
	silence = 5 * time.Second
	// The dialler gives up an idle connection first, so that it never sends on one that is closing.
	idleDialled, idleAccepted = time.Minute, 2 * time.Minute
	shutdownGrace             = 3 * time.Second
)

var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 4}

// ErrNodeDown is in the error of a call for which no connection could be made, and of which
// the node therefore knows nothing.
var ErrNodeDown = errors.New("the node cannot be reached")

// peers has the connections to and from other nodes.
type peers struct {
	listener  net.Listener // nil without Config.Listen
	server    *http.Server
	transport *http.Transport
	tls       *tls.Config
	services  sync.Map // of http.Handler, by name

	mu    sync.Mutex
	links map[*link]struct{}
}

// link is a connection that can be cut when its node is gone.
type link struct {
	*net.TCPConn
	peers   *peers
	inbound bool
	// node and key are set, under the mu of peers, once a certificate has been seen.
	node, key string
}

func (p *peers) track(conn net.Conn, inbound bool) *link {
	l := &link{TCPConn: conn.(*net.TCPConn), peers: p, inbound: inbound}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links[l] = struct{}{}
	return l
}

func (l *link) Close() error {
	l.peers.mu.Lock()
	delete(l.peers.links, l)
	l.peers.mu.Unlock()
	return l.TCPConn.Close()
}

// cut resets connections, so that the other end cannot take that for the end of the data.
func (p *peers) cut(which func(*link) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		if which(l) {
			_ = l.SetLinger(0) // fails on one that is closed
			l.TCPConn.Close()
			delete(p.links, l)
		}
	}
}

func (s *sight) admits(node, key string) bool {
	n, _ := s.find(node)
	return n.Live && n.key == key
}

func (p *peers) cutAllBut(s *sight) {
	p.cut(func(l *link) bool { return l.node != "" && !s.admits(l.node, l.key) })
}

// cutSilent covers connections with data on its way, which get no keep-alives. TCP's own
// timeout for that would also cut those whose reader is merely slow.
func (p *peers) cutSilent() {
	p.cut(func(l *link) (silent bool) {
		if raw, err := l.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { // fails on one that is closed
				info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
				silent = err == nil && info.Retransmits >= 3 && int64(info.Last_ack_recv) > silence.Milliseconds()
			})
		}
		return silent
	})
}

// secure returns the settings of one connection. Beyond the authority's signature, the
// database must list the peer's key, and its lease must run.
func (c *Cluster) secure(ctx context.Context, l *link) *tls.Config {
	config := c.peers.tls.Clone()
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return nil // a host that wants to join
		}
		node, key := state.PeerCertificates[0].Subject.CommonName, fingerprint(state.PeerCertificates[0].PublicKey)
		if !c.sight().admits(node, key) {
			if err := c.Refresh(ctx); err != nil {
				return err
			}
		}
		c.peers.mu.Lock()
		defer c.peers.mu.Unlock()
		if !c.sight().admits(node, key) {
			return fmt.Errorf("the node %s has no lease, or has been removed", node)
		}
		l.node, l.key = node, key
		return nil
	}
	return config
}

// tracker makes links of the connections that it accepts.
type tracker struct {
	net.Listener
	peers *peers
}

func (t tracker) Accept() (net.Conn, error) {
	conn, err := t.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return t.peers.track(conn, true), nil
}

func (c *Cluster) listen() error {
	p := &c.peers
	p.links, p.tls = map[*link]struct{}{}, c.cfg.Identity.tlsConfig()
	p.tls.ClientAuth = tls.VerifyClientCertIfGiven
	p.transport = &http.Transport{
		DisableCompression: true, MaxIdleConnsPerHost: 32, IdleConnTimeout: idleDialled, ExpectContinueTimeout: time.Second,
		DialTLSContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			node, _, _ := net.SplitHostPort(address) // the transport has added a port
			return c.connect(ctx, node)
		},
	}
	p.server = &http.Server{
		Handler: http.HandlerFunc(c.dispatch), ReadHeaderTimeout: 30 * time.Second, IdleTimeout: idleAccepted,
		ErrorLog: slog.NewLogLogger(c.cfg.Log.Handler(), slog.LevelWarn),
	}
	if c.cfg.Listen == "" {
		return nil
	}
	l, err := (&net.ListenConfig{KeepAliveConfig: keepAlive}).Listen(context.Background(), "tcp", c.cfg.Listen)
	if err != nil {
		return fmt.Errorf("%w; stop what uses that address, or choose another with --cluster-listen", err)
	}
	c.address = c.cfg.Address
	if _, _, noPort := net.SplitHostPort(c.address); noPort != nil {
		c.address = net.JoinHostPort(c.address, strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
	}
	p.listener = tls.NewListener(tracker{l, p}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		return c.secure(hello.Context(), hello.Conn.(*link)), nil
	}})
	return nil
}

func (p *peers) serve() {
	if p.listener != nil {
		go func() { _ = p.server.Serve(p.listener) }() // fails only when it is closed
	}
}

func (p *peers) stopServing(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, shutdownGrace)
	defer cancel()
	_ = p.server.Shutdown(ctx) // what outlasts the grace is cut
	p.cut(func(l *link) bool { return l.inbound })
}

func (p *peers) close() {
	if p.listener != nil {
		p.listener.Close()
	}
	p.cut(func(*link) bool { return true })
}

// connect makes a new connection to a node.
func (c *Cluster) connect(ctx context.Context, node string) (*tls.Conn, error) {
	n, err := c.Node(ctx, node)
	if err != nil {
		return nil, unreached{err, nil}
	} else if !n.Live {
		return nil, unreached{fault.New(fault.Unavailable, "the node %s is down; try again when it is back, and see: roost node list", node), nil}
	}
	ctx, cancel := context.WithTimeout(ctx, 2*dialTimeout)
	defer cancel()
	tcp, err := (&net.Dialer{Timeout: dialTimeout, KeepAliveConfig: keepAlive}).DialContext(ctx, "tcp", n.Address)
	if err == nil {
		l := c.peers.track(tcp, false)
		config := c.secure(ctx, l)
		config.ServerName = node
		conn := tls.Client(l, config)
		if err = conn.HandshakeContext(ctx); err == nil {
			return conn, nil
		}
		l.Close()
	}
	return nil, unreached{fault.New(fault.Unavailable, "the node %s does not answer; try again shortly, and see: roost node list", node), err}
}

// unreached is a fault for users, with its cause for the log.
type unreached struct{ fault, cause error }

func (u unreached) Error() string {
	if u.cause == nil {
		return u.fault.Error()
	}
	return fmt.Sprintf("%v (%v)", u.fault, u.cause)
}

func (u unreached) Unwrap() []error { return []error{u.fault, ErrNodeDown} }
