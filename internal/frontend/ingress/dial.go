package ingress

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// linkTimeout is how long a port gets to answer over the link, where a firewall
	// may drop the attempt.
	linkTimeout = 500 * time.Millisecond
	// After a failure the link is avoided, for longer if finding out was slow.
	avoidRefusal, avoidSilence = time.Second, 30 * time.Second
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

func hasCode(err error, code string) bool {
	e, ok := errors.AsType[*wire.Error](err)
	return ok && e.Code == code
}

func isClosedPort(err error) bool { return hasCode(err, "ECONNREFUSED") }

func (b *backend) avoidsLink(port int) bool {
	until, ok := b.linkAvoided.Load(port)
	return ok && time.Now().Before(until.(time.Time))
}

func (b *backend) dialLink(v *visit) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(v.lease.Connected(), linkTimeout) // the pool can use it, if v does not
	defer cancel()
	conn, err := v.lease.DialLink(ctx, uint16(v.guestPort))
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		b.linkAvoided.Store(v.guestPort, time.Now().Add(avoidSilence))
	} else if err != nil {
		b.linkAvoided.Store(v.guestPort, time.Now().Add(avoidRefusal))
	}
	return conn, err
}

func dial(v *visit) (net.Conn, error) {
	conn, err := ask(v, func(ctx context.Context) (*guest.Conn, error) { return v.lease.Dial(ctx, v.guestPort) })
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// connect goes through the agent, and waits for a port that is about to open. One visit keeps trying while the
// others wait for it, so that a crowd does not slow the start that it waits for.
func (b *backend) connect(v *visit) (net.Conn, error) {
	arrived := time.Now()
	for {
		conn, err := dial(v)
		// A new server's backlog may be too short for the crowd.
		if hasCode(err, "ETIMEDOUT") && time.Since(arrived) < httpServiceWait {
			time.Sleep(minRetry)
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
