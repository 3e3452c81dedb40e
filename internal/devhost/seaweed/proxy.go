package seaweed

import (
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"time"
)

// Proxy is a way to a server that a test can slow, cut and measure.
type Proxy struct {
	from, to  string
	server    http.Server
	transport http.Transport

	down                     atomic.Bool
	delay                    atomic.Int64
	hook                     atomic.Pointer[func(*http.Request)]
	requests, sent, received atomic.Int64
}

// Counts is what has passed a proxy. Sent and Received are its clients' bytes, with headers.
type Counts struct{ Requests, Sent, Received int64 }

// NewProxy serves on l, or on loopback if that is nil. Call Close.
func (s *Server) NewProxy(l net.Listener) (_ *Proxy, err error) {
	if l == nil {
		if l, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return nil, err
		}
	}
	p := &Proxy{from: l.Addr().String(), to: s.address()}
	p.transport.DialContext, p.transport.MaxIdleConnsPerHost, p.transport.DisableCompression = s.dial, 32, true
	forward := &httputil.ReverseProxy{
		Transport: &p.transport,
		// The Host header stays, as it is signed.
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", p.to },
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	p.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.admit(r)
		forward.ServeHTTP(w, r)
	})
	go func() { _ = p.server.Serve(countingListener{l, p}) }() // until Close
	return p, nil
}

func (p *Proxy) admit(r *http.Request) {
	p.requests.Add(1)
	if hook := p.hook.Load(); hook != nil && *hook != nil {
		(*hook)(r)
	}
	for start := time.Now(); time.Since(start) < time.Duration(p.delay.Load()) && r.Context().Err() == nil; {
		time.Sleep(5 * time.Millisecond)
	}
	if p.down.Load() {
		panic(http.ErrAbortHandler)
	}
}

// URL turns one of the server's URLs into one that leads through the proxy.
func (p *Proxy) URL(direct string) string { return strings.Replace(direct, p.to, p.from, 1) }

// SetDown says whether to cut the connection of each request.
func (p *Proxy) SetDown(down bool) { p.down.Store(down) }

// SetDelay holds each request for so long. It applies to those that wait already.
func (p *Proxy) SetDelay(delay time.Duration) { p.delay.Store(int64(delay)) }

// SetHook has each request wait for a call of hook, which may be nil.
func (p *Proxy) SetHook(hook func(*http.Request)) { p.hook.Store(&hook) }

// Counts returns the totals so far.
func (p *Proxy) Counts() Counts {
	return Counts{Requests: p.requests.Load(), Sent: p.sent.Load(), Received: p.received.Load()}
}

// Close ends the proxy and its connections.
func (p *Proxy) Close() error {
	defer p.transport.CloseIdleConnections()
	p.SetDown(true)
	p.SetDelay(0)
	return p.server.Close()
}

type countingListener struct {
	net.Listener
	proxy *Proxy
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return countingConn{conn, l.proxy}, nil
}

type countingConn struct {
	net.Conn
	proxy *Proxy
}

func (c countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.proxy.sent.Add(int64(n))
	return n, err
}

func (c countingConn) Write(p []byte) (int, error) {
	c.proxy.received.Add(int64(len(p))) // first, so that a client that has its answer finds it counted
	return c.Conn.Write(p)
}
