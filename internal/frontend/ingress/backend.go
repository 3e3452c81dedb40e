package ingress

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/machine"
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

// How long a request waits for a closed port.
const (
	// httpServiceWait is for the port that a service has declared.
	httpServiceWait = time.Minute
	// startWait is for any other port of a machine that has services, from the
	// machine's wake or a service's start.
	startWait = 15 * time.Second
	// leastWait covers a development server that restarts.
	leastWait = 2 * time.Second

	minRetry, maxRetry = 5 * time.Millisecond, 100 * time.Millisecond
)

// backend is what the visits to a machine share, until its connections are lost.
type backend struct {
	machines  *machine.Manager
	transport *http.Transport
	visits    atomic.Int64

	asking  chan struct{} // holds a value while service is read or renewed
	service wire.HTTPService
	asked   time.Time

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
	b.transport = &http.Transport{
		DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return b.connect(visitOf(ctx)) },
		MaxIdleConns:           maxIdle,
		MaxIdleConnsPerHost:    maxIdle,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
		DisableCompression:     true,
	}
	if other, lost := bs.LoadOrStore(connected, b); lost {
		return other.(*backend)
	}
	context.AfterFunc(connected, func() {
		bs.Delete(connected)
		b.transport.CloseIdleConnections()
	})
	return b
}

// toBackend sends a request by its visit's backend.
type toBackend struct{}

func (toBackend) RoundTrip(r *http.Request) (*http.Response, error) {
	return visitOf(r.Context()).backend.transport.RoundTrip(r)
}

// route decides which of the guest's ports a visit goes to.
func (b *backend) route(v *visit) error {
	if v.guestPort = v.port; v.port != 0 {
		return nil
	}
	select {
	case b.asking <- struct{}{}:
		defer func() { <-b.asking }()
	case <-v.ctx.Done():
		return v.ctx.Err()
	}
	if time.Since(b.asked) > serviceMemory {
		service, err := ask(v, v.lease.Guest().HTTPService)
		if err != nil {
			return err
		}
		b.service, b.asked = service, time.Now()
	}
	v.service, v.guestPort = b.service.Name, cmp.Or(b.service.Port, defaultPort)
	return nil
}

func ask[T any](v *visit, question func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(v.ctx, agentTimeout)
	defer cancel()
	return question(ctx)
}

func hasCode(err error, code string) bool {
	e, ok := errors.AsType[*wire.Error](err)
	return ok && e.Code == code
}

func isClosedPort(err error) bool { return hasCode(err, "ECONNREFUSED") }

func dial(v *visit) (net.Conn, error) {
	return ask(v, func(ctx context.Context) (net.Conn, error) {
		conn, err := v.lease.Dial(ctx, v.guestPort)
		if err != nil {
			return nil, err
		}
		return conn, nil
	})
}

// connect waits for a port that is about to open. One visit keeps trying while the
// others wait for it, so that a crowd does not slow the start that it waits for.
func (b *backend) connect(v *visit) (net.Conn, error) {
	arrived := time.Now()
	for {
		conn, err := dial(v)
		// A new server's backlog may be too short for the crowd.
		if hasCode(err, "ETIMEDOUT") && time.Since(arrived) < httpServiceWait {
			continue
		} else if !isClosedPort(err) {
			return conn, err
		}
		b.mu.Lock()
		done, taken := b.waiting[v.guestPort]
		if !taken {
			done = make(chan struct{})
			b.waiting[v.guestPort] = done
		}
		b.mu.Unlock()
		if !taken {
			conn, err = keepDialling(v, b.deadline(v, arrived))
			b.mu.Lock()
			delete(b.waiting, v.guestPort)
			b.mu.Unlock()
			close(done)
			return conn, err
		}
		select {
		case <-done:
		case <-v.ctx.Done():
			return nil, v.ctx.Err()
		}
		if time.Since(arrived) > httpServiceWait {
			return dial(v)
		}
	}
}

func keepDialling(v *visit, deadline time.Time) (net.Conn, error) {
	for delay := minRetry; ; delay = min(2*delay, maxRetry) {
		conn, err := dial(v)
		if !isClosedPort(err) || time.Now().After(deadline) {
			return conn, err
		}
		select {
		case <-time.After(delay):
		case <-v.ctx.Done():
			return nil, v.ctx.Err()
		}
	}
}

// deadline says until when a closed port is worth waiting for.
func (b *backend) deadline(v *visit, arrived time.Time) time.Time {
	if v.service != "" {
		_, _ = ask(v, v.lease.Guest().HTTPService) // starts it, if it was stopped since route asked
		return arrived.Add(httpServiceWait)
	}
	wait := leastWait
	services, _ := ask(v, v.lease.Guest().Services) // the next dial reports a failure
	info, _ := b.machines.Get(v.ctx, v.Ref)
	for _, s := range services {
		switch status := s.State.Status; {
		case status == wire.ServiceStopped || status == wire.ServiceStopping:
		case s.Definition.HTTPPort == v.guestPort:
			wait = httpServiceWait
		case status == wire.ServiceStarting:
			wait = max(wait, startWait)
		case status == wire.ServiceRunning:
			wait = max(wait, startWait-max(0, min(arrived.Sub(s.State.Started), arrived.Sub(info.LastRunning))))
		}
	}
	return arrived.Add(wait)
}
