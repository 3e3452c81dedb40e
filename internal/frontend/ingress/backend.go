package ingress

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/sandbox"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// defaultPort is where the main URL leads if no service has an HTTP port.
	defaultPort = 8080

	// maxVisits and maxIdle leave some of a machine's connections to its owner's
	// proxies and ports, however many strangers come.
	maxVisits = 768
	maxIdle   = 128
	// idleTimeout is shorter than any common server's. A server that was paused
	// past its own would close the connection just as a request arrives on it.
	idleTimeout    = time.Second
	maxHeaderBytes = 256 << 10

	// serviceMemory is how long the answer to which service has the URL is used.
	serviceMemory = 100 * time.Millisecond
	// agentTimeout bounds a question to the agent.
	agentTimeout = 30 * time.Second
)

// backend is what the visits to a machine share, until its connections are lost.
type backend struct {
	machines        *machine.Manager
	byAgent, byLink *http.Transport
	// linkAvoided holds, by port, the time until which byLink is not tried.
	linkAvoided sync.Map
	visits      atomic.Int64

	asking  chan struct{} // holds a value while service is renewed
	service atomic.Pointer[knownService]

	mu sync.Mutex
	// waiting has a channel for each port that visits wait for, which is closed when
	// the one that keeps trying is done.
	waiting map[int]chan struct{}
}

// backends holds a *backend for each context from Lease.Connected.
type backends struct{ sync.Map }

func (bs *backends) of(machines *machine.Manager, lease *machine.Lease) *backend {
	connected := lease.Connected()
	if b, ok := bs.Load(connected); ok {
		return b.(*backend)
	}
	b := &backend{machines: machines, asking: make(chan struct{}, 1), waiting: map[int]chan struct{}{}}
	b.byAgent, b.byLink = newPool(b.connect), newPool(b.dialLink)
	if other, lost := bs.LoadOrStore(connected, b); lost {
		return other.(*backend)
	}
	context.AfterFunc(connected, func() {
		bs.Delete(connected)
		b.byAgent.CloseIdleConnections()
		b.byLink.CloseIdleConnections()
	})
	return b
}

func newPool(dial func(*visit) (net.Conn, error)) *http.Transport {
	return &http.Transport{
		DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(visitOf(ctx)) },
		MaxIdleConns:           maxIdle,
		MaxIdleConnsPerHost:    maxIdle,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
		DisableCompression:     true,
		// Only the guest can be at the other end, and its certificate is its own.
		TLSClientConfig:     &tls.Config{ServerName: "localhost", InsecureSkipVerify: true},
		TLSHandshakeTimeout: agentTimeout,
	}
}

// toBackend sends a request by its visit's backend.
type toBackend struct{}

// RoundTrip prefers the guest's link, which is cheap but can be cut, for a request
// that can be sent again. The agent's connections last through a hibernation.
func (toBackend) RoundTrip(r *http.Request) (*http.Response, error) {
	v := visitOf(r.Context())
	if isPlainRead(r) && !v.backend.avoidsLink(v.guestPort) {
		if resp, err := v.backend.byLink.RoundTrip(r); err == nil || v.ctx.Err() != nil {
			return resp, err
		}
	}
	return v.backend.byAgent.RoundTrip(r)
}

func isPlainRead(r *http.Request) bool {
	return (r.Method == http.MethodGet || r.Method == http.MethodHead) && r.Body == nil &&
		r.Header.Get("Upgrade") == "" && !strings.Contains(r.Header.Get("Accept"), "text/event-stream")
}

// route decides which of the guest's ports a visit goes to.
func (b *backend) route(v *visit) error {
	if v.guestPort = v.port; v.port == 0 {
		known, err := b.httpService(v)
		if err != nil {
			return err
		}
		v.service, v.guestPort = known.Name, cmp.Or(known.Port, defaultPort)
	}
	if v.sandboxID != "" && sandbox.HostServes(v.guestPort) {
		return errHostPort
	}
	return nil
}

// httpService has one visit ask at a time. The others go on meanwhile, if the last
// answer has only just expired.
func (b *backend) httpService(v *visit) (*knownService, error) {
	known := b.service.Load()
	if known.within(serviceMemory) || known.within(2*serviceMemory) && len(b.asking) > 0 {
		return known, nil
	}
	select {
	case b.asking <- struct{}{}:
		defer func() { <-b.asking }()
	case <-v.ctx.Done():
		return nil, v.ctx.Err()
	}
	if known = b.service.Load(); known.within(serviceMemory) {
		return known, nil
	}
	service, err := ask(v, v.lease.Guest().HTTPService)
	if err != nil {
		return nil, err
	}
	known = &knownService{service, time.Now()}
	b.service.Store(known)
	return known, nil
}

type knownService struct {
	wire.HTTPService
	at time.Time
}

func (k *knownService) within(age time.Duration) bool { return k != nil && time.Since(k.at) < age }

func ask[T any](v *visit, question func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(v.ctx, agentTimeout)
	defer cancel()
	return question(ctx)
}
