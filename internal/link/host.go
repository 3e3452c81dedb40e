package link

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	minRedial, maxRedial = 2 * time.Millisecond, 250 * time.Millisecond
	// A hello is repeated because a guest's port drops what arrives while it is
	// not open.
	minHello, maxHello = 20 * time.Millisecond, time.Second
)

var errRefused = errors.New("the agent cannot continue the link")

// Host is the host's end. It keeps a link to one agent, and begins a new one
// when the old cannot go on.
type Host struct {
	dial   func(context.Context) (net.Conn, error)
	cancel context.CancelFunc
	done   chan struct{}

	mu      sync.Mutex
	session *yamux.Session // nil while no connection carries the link
	changed chan struct{}  // closed and replaced when session is set
}

// NewHost dials in the background, and again after every break.
func NewHost(dial func(context.Context) (net.Conn, error)) *Host {
	ctx, cancel := context.WithCancel(context.Background())
	h := &Host{dial: dial, cancel: cancel, done: make(chan struct{}), changed: make(chan struct{})}
	go h.run(ctx)
	return h
}

// Close ends the link and all its streams.
func (h *Host) Close() error {
	h.cancel()
	<-h.done
	return nil
}

// Session waits until the link is up and returns its multiplexer.
func (h *Host) Session(ctx context.Context) (*yamux.Session, error) {
	for {
		h.mu.Lock()
		session, changed := h.session, h.changed
		h.mu.Unlock()
		if session != nil && !session.IsClosed() {
			return session, nil
		}
		select {
		case <-changed:
		case <-h.done:
			return nil, ErrClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (h *Host) publish(session *yamux.Session) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.session = session
	close(h.changed)
	h.changed = make(chan struct{})
}

// hostLink is one link, over however many connections.
type hostLink struct {
	stream   *stream
	session  *yamux.Session
	accepted bool
}

func (h *Host) run(ctx context.Context) {
	defer close(h.done)
	var pace redialPace
	for ctx.Err() == nil {
		l := &hostLink{stream: newStream(rand.Text())}
		var err error
		if l.session, err = hostMux(l.stream); err != nil {
			return
		}
		for !errors.Is(err, errRefused) && !l.session.IsClosed() && pace.wait(ctx) {
			err = h.connect(ctx, l)
		}
		l.session.Close()
	}
}

// connect carries the link over one connection, until that breaks.
func (h *Host) connect(ctx context.Context, l *hostLink) error {
	conn, err := h.dial(ctx)
	if err != nil {
		return err
	}
	c := newCarrier(conn)
	defer c.close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	frames := &frameReader{r: conn, onGarbage: func() error { return nil }}
	epoch, err := l.greet(c, frames)
	if err != nil {
		return err
	}
	h.publish(l.session)
	defer h.publish(nil)

	frames.onGarbage = func() error { return errOutOfStep }
	for err == nil {
		var f frame
		switch f, err = frames.next(); {
		case err != nil:
		case f.kind == kindResync || f.epoch != epoch:
			err = errOutOfStep
		case f.kind == kindData:
			err = l.stream.receive(f)
		}
	}
	return err
}

// greet says hello until the agent answers, and returns the new epoch.
func (l *hostLink) greet(c *carrier, frames *frameReader) (uint64, error) {
	var random [8]byte
	rand.Read(random[:])
	hello := l.stream.position(kindHello, binary.BigEndian.Uint64(random[:]))
	if l.accepted {
		hello.kind = kindResume
	}
	defer repeat(func() { c.offer(hello) })()
	for {
		f, err := frames.next()
		switch {
		case err != nil:
			return 0, err
		case f.kind == kindResync:
			c.offer(hello)
		case f.epoch != hello.epoch:
		case f.kind == kindWelcome && c.bind(l.stream, f, nil):
			l.accepted = true
			return hello.epoch, nil
		case f.kind == kindWelcome || f.kind == kindRefuse:
			return 0, errRefused
		}
	}
}

// repeat calls f now and at growing intervals, until it is stopped.
func repeat(f func()) (stop func()) {
	stopped := make(chan struct{})
	var wg sync.WaitGroup
	f()
	wg.Go(func() {
		for delay := minHello; ; delay = min(2*delay, maxHello) {
			select {
			case <-time.After(delay):
				f()
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		wg.Wait()
	}
}

// redialPace spaces out dials that follow each other closely, so that neither a
// failing dial nor a guest that keeps hanging up makes the host spin.
type redialPace struct {
	last  time.Time
	delay time.Duration
}

// wait reports whether to dial again.
func (p *redialPace) wait(ctx context.Context) bool {
	elapsed := time.Since(p.last)
	if elapsed > 4*p.delay {
		p.delay = minRedial
	} else {
		select {
		case <-time.After(p.delay - elapsed):
		case <-ctx.Done():
		}
		p.delay = min(p.delay*3/2, maxRedial)
	}
	p.last = time.Now()
	return ctx.Err() == nil
}
