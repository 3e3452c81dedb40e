package connector

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/network"
)

// Bounds on what one machine makes the server hold.
const (
	maxConnections = 256
	maxRequests    = 256
	maxStreams     = 100 // on one HTTP/2 connection
	maxHeaderBytes = 64 << 10
	// window is how much is taken from one side that the other has not read.
	window        = 512 << 10
	headerTimeout = 30 * time.Second
	idleTimeout   = 90 * time.Second
)

const httpPort = 80

// quiet takes net/http's complaints, which can quote a request, and whose number a
// guest decides.
var quiet = log.New(io.Discard, "", 0)

// guest answers one machine's connections to its connectors' hosts, and to the gateway.
type guest struct {
	*Service
	org string
	// self describes the machine as it is now.
	self                  func() Machine
	connections, requests atomic.Int64
	opened                atomic.Pointer[openedHeaders]
}

// Interceptor returns what serves one machine. self must not block.
func (s *Service) Interceptor(org string, self func() Machine) network.Interceptor {
	return &guest{Service: s, org: org, self: self}
}

// admitting returns the connectors that admit the machine and have a site that fits.
func (g *guest) admitting(fits func(site) bool) (found []*entry) {
	self := sync.OnceValue(g.self)
	for _, e := range g.entries(g.org) {
		if !e.Pending && slices.ContainsFunc(e.places, fits) && e.Policy.Admits(self()) {
			found = append(found, e)
		}
	}
	return found
}

func (g *guest) Watches(port uint16) bool {
	return len(g.admitting(func(s site) bool { return s.port == port })) > 0 || port == httpsPort && g.self().Headers != nil
}

func (g *guest) Claims(host string, port uint16) bool {
	if host == network.LocalName {
		return port == httpPort || port == httpsPort
	}
	return len(g.admitting(func(s site) bool { return s.address == address{host, port} })) > 0 ||
		port == httpsPort && g.self().Headers.patternFor(host) != ""
}

// session is one connection of a guest's, and those made on its behalf.
type session struct {
	*guest
	network.Claimed
	ctx       context.Context
	transport *http.Transport

	// serving is read-locked by each request, and locked for good at the session's end.
	serving sync.RWMutex
}

func (g *guest) Serve(ctx context.Context, c network.Claimed) {
	defer c.Guest.Close()
	defer g.connections.Add(-1)
	if g.connections.Add(1) > maxConnections {
		g.audit(journal.Entry{Outcome: journal.Refused, Error: "too_many_connections", Detail: journal.Detail{"host": c.Host}})
		return
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	defer context.AfterFunc(ctx, func() { _ = c.Guest.Close() })()
	conn := net.Conn(&closeHook{Conn: c.Guest, closed: end})
	if c.TLS {
		var err error
		if conn, err = g.terminate(ctx, conn, c.Host); err != nil {
			// Most often a program that has its own list of authorities.
			g.audit(journal.Entry{Outcome: journal.Failed, Error: "handshake_failed", Detail: journal.Detail{"host": c.Host}})
			return
		}
	}
	s := &session{guest: g, Claimed: c, ctx: ctx}
	s.transport = &http.Transport{
		DialContext: s.dial, TLSClientConfig: &tls.Config{RootCAs: g.cfg.Roots}, ForceAttemptHTTP2: true, DisableCompression: true,
		TLSHandshakeTimeout: headerTimeout, ExpectContinueTimeout: time.Second, IdleConnTimeout: idleTimeout,
		MaxIdleConns: 2, MaxResponseHeaderBytes: maxHeaderBytes, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: window},
	}
	server := &http.Server{
		Handler: s, BaseContext: func(net.Listener) context.Context { return ctx }, ErrorLog: quiet,
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes, DisableGeneralOptionsHandler: true,
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: maxStreams, MaxReceiveBufferPerConnection: window, MaxReadFrameSize: 16 << 10},
	}
	_ = server.Serve(&single{conn: conn, done: ctx.Done()}) // ends with the connection
	s.serving.Lock()
}

func (g *guest) terminate(ctx context.Context, conn net.Conn, host string) (net.Conn, error) {
	leaf, err := g.authority.leaf(host)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, headerTimeout)
	defer cancel()
	secure := tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{*leaf}, NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true})
	return secure, secure.HandshakeContext(ctx)
}

// dial makes a connection that ends with the session.
func (s *session) dial(ctx context.Context, _, hostPort string) (net.Conn, error) {
	to, _ := parseAddress(hostPort) // forward wrote it
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	conn, err := s.Dial(ctx, to.host, to.port)
	if err != nil {
		return nil, dialError{err}
	}
	stop := context.AfterFunc(s.ctx, func() { _ = conn.Close() })
	return &closeHook{Conn: conn, closed: func() { stop() }}, nil
}

func (s *session) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !s.serving.TryRLock() {
		panic(http.ErrAbortHandler)
	}
	defer s.serving.RUnlock()
	defer s.requests.Add(-1)
	switch {
	case s.requests.Add(1) > maxRequests:
		w.Header().Set("Retry-After", "1")
		s.refuse(w, r, nil, http.StatusTooManyRequests, "too_many_requests", "this machine has too many requests open through connectors; wait for some to end")
	case s.Host == network.LocalName:
		s.serveGateway(w, r)
	default:
		s.serveHost(w, r)
	}
}

// closeHook is a connection that tells of its closing.
type closeHook struct {
	net.Conn
	closed func()
}

func (c *closeHook) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// single is a listener that has one connection.
type single struct {
	conn     net.Conn
	accepted bool
	done     <-chan struct{}
}

func (l *single) Accept() (net.Conn, error) {
	if l.accepted {
		<-l.done
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.conn, nil
}

func (l *single) Close() error   { return nil }
func (l *single) Addr() net.Addr { return l.conn.LocalAddr() }
