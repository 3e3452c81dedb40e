// Package relay lets a front end use the REST API, within the server, for someone whom
// it has authenticated in its own way. A tool, a page or a command is then authorized,
// limited and audited by the very code that serves the API, and cannot drift from it.
package relay

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/journal"
)

const (
	// origin is never looked up.
	origin        = "http://roost"
	headerTimeout = 30 * time.Second
	// reconnectTimeout is only for a command that was cut off to learn why.
	reconnectTimeout = 2 * time.Second
)

// Caller is whom a front end acts for.
type Caller struct {
	// Principal must come from a token. Each request has the rights that it has by then.
	Principal auth.Principal
	// Via is how the caller came, such as journal.ViaMCP, and Source is from which address.
	Via, Source string
	// Detail is added to each of the caller's entries in the audit log.
	Detail journal.Detail
}

// CallerAt returns the caller who sent an HTTP request.
func CallerAt(r *http.Request, p auth.Principal, via string) Caller {
	source, _, _ := net.SplitHostPort(r.RemoteAddr)
	// Anyone can send this header, so it does not replace the source.
	forwarded := strings.Join(r.Header.Values("X-Forwarded-For"), ", ")
	return Caller{Principal: p, Via: via, Source: source, Detail: journal.Detail{"forwarded_for": forwarded}}
}

type callerKey struct{}

// CallerOf returns the caller of a request that came through a Relay. Nothing in a
// request from outside can set it.
func CallerOf(ctx context.Context) (Caller, bool) {
	c, ok := ctx.Value(callerKey{}).(Caller)
	return c, ok
}

// WithCaller is for a request that came through another node's Relay.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// Relay serves the API on connections that have no address.
type Relay struct {
	server   *http.Server
	arrivals *arrivals
	serving  sync.WaitGroup
}

// New returns a Relay whose requests wait for Start. Call Close.
func New(log *slog.Logger) *Relay {
	return &Relay{arrivals: newArrivals(), server: &http.Server{
		ReadHeaderTimeout: headerTimeout,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return WithCaller(ctx, c.(*conn).caller)
		},
	}}
}

// Start serves api.
func (r *Relay) Start(api http.Handler) {
	r.server.Handler = api
	r.serving.Go(func() { _ = r.server.Serve(r.arrivals) }) // it ends only by Close
}

// Close breaks every connection, WebSockets included.
func (r *Relay) Close() {
	r.arrivals.Close()
	r.serving.Wait()
}

// Serve answers the requests on a connection as the caller's, whatever token they
// carry. It takes over the connection, and does not wait for its end.
func (r *Relay) Serve(ctx context.Context, caller Caller, c net.Conn) error {
	return r.arrivals.add(ctx, &conn{Conn: c, caller: caller, arrivals: r.arrivals})
}

// Client returns a client that acts as the caller. It keeps no idle connection, so it
// needs no closing.
func (r *Relay) Client(caller Caller) *client.Client {
	c, _ := client.New(origin, "", client.WithHTTPClient(r.httpClient(caller)), // origin is a valid URL
		client.WithOrg(caller.Principal.Org), client.WithReconnectTimeout(reconnectTimeout))
	return c
}

func (r *Relay) httpClient(caller Caller) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true, DisableCompression: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return r.dial(ctx, caller) },
	}}
}

// dial uses a socket pair, since both ends of a net.Pipe would block if both wrote.
func (r *Relay) dial(ctx context.Context, caller Caller) (net.Conn, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	var ends [2]net.Conn
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "relay")
		end, fileErr := net.FileConn(file)
		ends[i], err = end, errors.Join(err, fileErr, file.Close())
	}
	if err == nil {
		err = r.Serve(ctx, caller, ends[1])
	}
	if err == nil {
		return ends[0], nil
	}
	for _, end := range ends {
		if end != nil {
			end.Close()
		}
	}
	return nil, err
}
