package link

import (
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/yamux"
)

// Agent is the guest's end. It holds one link at a time: a hello for another
// ends every stream of the one before.
type Agent struct {
	handle func(net.Conn)
	linked atomic.Bool
	calls  sync.WaitGroup

	// Only Serve and Close use these, and they never run at once.
	stream  *stream
	session *yamux.Session
}

// NewAgent returns an end that calls handle, in a goroutine, with each stream
// that the host opens.
func NewAgent(handle func(net.Conn)) *Agent { return &Agent{handle: handle} }

// Linked reports whether a host is connected.
func (a *Agent) Linked() bool { return a.linked.Load() }

// Serve carries the link over conn until that breaks, and closes it. Closing
// conn must interrupt its reads and writes.
func (a *Agent) Serve(conn io.ReadWriteCloser) error {
	c := newCarrier(conn)
	defer c.close()
	defer a.linked.Store(false)

	resync := func() error {
		a.linked.Store(false)
		c.unbind()
		c.offer(frame{kind: kindResync})
		return nil
	}
	frames := &frameReader{r: conn, onGarbage: resync}
	var epoch uint64
	// The host may not have seen the last connection break.
	err := resync()
	for err == nil {
		var f frame
		switch f, err = frames.next(); {
		case err != nil:
		case f.kind == kindHello || f.kind == kindResume:
			epoch = f.epoch
			err = a.answer(c, f)
		case f.kind != kindData:
		case !a.Linked() || f.epoch != epoch || a.stream.receive(f) != nil:
			err = resync()
		}
	}
	return err
}

func (a *Agent) answer(c *carrier, hello frame) error {
	c.unbind()
	id := string(hello.payload)
	if a.stream == nil || a.stream.id != id {
		a.drop()
		if hello.kind == kindHello {
			if err := a.begin(id); err != nil {
				return err
			}
		}
	}
	if a.stream != nil {
		welcome := a.stream.position(kindWelcome, hello.epoch)
		if c.bind(a.stream, hello, &welcome) {
			a.linked.Store(true)
			return nil
		}
	}
	a.drop()
	c.offer(frame{kind: kindRefuse, epoch: hello.epoch})
	return nil
}

func (a *Agent) begin(id string) error {
	s := newStream(id)
	session, err := agentMux(s)
	if err != nil {
		return err
	}
	a.stream, a.session = s, session
	a.calls.Go(func() {
		for {
			call, err := session.Accept()
			if err != nil {
				return
			}
			a.calls.Go(func() { a.handle(call) })
		}
	})
	return nil
}

func (a *Agent) drop() {
	a.linked.Store(false)
	if a.session != nil {
		a.session.Close()
	}
	a.stream, a.session = nil, nil
}

// Close ends the link and waits for its handlers. Serve must have returned.
func (a *Agent) Close() error {
	a.drop()
	a.calls.Wait()
	return nil
}
