package link

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/yamux"
	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

const patience = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func echo(conn net.Conn) {
	_, _ = io.Copy(conn, conn)
	conn.Close()
}

// fault is what happens to one connection.
type fault struct {
	// Up and Down are the bytes that get through before it breaks.
	Up, Down int64
	// Garbage comes first, in both directions.
	Garbage []byte
	// Unseen hides the break from the agent, as a serial port may.
	Unseen bool
}

// cable joins hosts to an agent, one connection at a time.
type cable struct {
	agent  *Agent
	faults []fault

	port    net.Conn // the far end of the agent's connection
	serving sync.WaitGroup
	relays  sync.WaitGroup
}

func (c *cable) dial(context.Context) (net.Conn, error) {
	c.relays.Wait()
	f := fault{Up: 1 << 62, Down: 1 << 62}
	if len(c.faults) > 0 {
		f, c.faults = c.faults[0], c.faults[1:]
	}
	if !f.Unseen || c.port == nil {
		c.unplug()
		var agentEnd net.Conn
		c.port, agentEnd = net.Pipe()
		c.serving.Go(func() { _ = c.agent.Serve(agentEnd) })
	}
	port := c.port
	_ = port.SetDeadline(time.Time{})
	hostEnd, socket := net.Pipe()
	relay := func(to, from net.Conn, limit int64) {
		_, _ = io.Copy(to, io.MultiReader(bytes.NewReader(f.Garbage), io.LimitReader(from, limit)))
		_ = port.SetDeadline(time.Unix(1, 0))
		socket.Close()
	}
	c.relays.Go(func() { relay(port, socket, f.Up) })
	c.relays.Go(func() { relay(socket, port, f.Down) })
	return hostEnd, nil
}

func (c *cable) unplug() {
	if c.port != nil {
		c.port.Close()
	}
	c.serving.Wait()
}

func (c *cable) close() {
	c.relays.Wait()
	c.unplug()
	c.agent.Close()
}

func session(t rapid.TB, h *Host) *yamux.Session {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s, err := h.Session(ctx)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func open(t rapid.TB, h *Host) net.Conn {
	conn, err := session(t, h).Open()
	if err != nil {
		t.Fatal(err)
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	return conn
}

func roundTrip(conn net.Conn, data []byte) error {
	go func() { _, _ = conn.Write(data) }()
	got := make([]byte, len(data))
	if _, err := io.ReadFull(conn, got); err != nil {
		return err
	}
	if !bytes.Equal(got, data) {
		return errors.New("other bytes came back")
	}
	return nil
}

func TestStreamsSurviveFaults(t *testing.T) {
	stale := frame{kind: kindData, epoch: 1, payload: make([]byte, 5000)}.append(nil)
	faults := rapid.Custom(func(t *rapid.T) fault {
		return fault{
			Up:   rapid.Int64Range(0, 2*window).Draw(t, "up"),
			Down: rapid.Int64Range(0, 2*window).Draw(t, "down"),
			Garbage: append(rapid.SliceOfN(rapid.Byte(), 0, 50).Draw(t, "noise"),
				stale[:rapid.IntRange(0, len(stale)).Draw(t, "stale")]...),
			Unseen: rapid.Bool().Draw(t, "unseen"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		c := &cable{agent: NewAgent(echo), faults: rapid.SliceOfN(faults, 0, 8).Draw(t, "faults")}
		defer c.close()
		h := NewHost(c.dial)
		defer h.Close()

		sizes := rapid.SliceOfN(rapid.IntRange(1, 3*window/2), 1, 3).Draw(t, "sizes")
		results := make(chan error, len(sizes))
		for i, size := range sizes {
			data := make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(data)
			// A file may hold what looks like the link's own frames.
			copy(data[size/2:], frame{kind: kindHello, payload: []byte("other")}.append(nil))
			conn := open(t, h)
			go func() { results <- roundTrip(conn, data) }()
		}
		for range sizes {
			if err := <-results; err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestNewHostEndsTheOldStreams(t *testing.T) {
	ended := make(chan struct{}, 2)
	c := &cable{faults: []fault{{Up: 1 << 62, Down: 1 << 62}, {Up: 1 << 62, Down: 1 << 62, Unseen: true}}}
	c.agent = NewAgent(func(conn net.Conn) {
		echo(conn)
		ended <- struct{}{}
	})
	defer c.close()
	first := NewHost(c.dial)
	if err := roundTrip(open(t, first), []byte("one")); err != nil {
		t.Fatal(err)
	}
	first.Close()

	second := NewHost(c.dial)
	defer second.Close()
	if err := roundTrip(open(t, second), []byte("two")); err != nil {
		t.Fatal(err)
	}
	select {
	case <-ended:
	case <-time.After(patience):
		t.Error("the first host's stream is still open")
	}
}

func TestNewAgentEndsTheOldStreams(t *testing.T) {
	before, after := &cable{agent: NewAgent(echo)}, &cable{agent: NewAgent(echo)}
	defer before.close()
	defer after.close()
	cables := make(chan *cable, 3)
	cables <- before
	h := NewHost(func(ctx context.Context) (net.Conn, error) {
		select {
		case c := <-cables:
			return c.dial(ctx)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	})
	defer h.Close()
	old := open(t, h)
	if err := roundTrip(old, []byte("one")); err != nil {
		t.Fatal(err)
	}
	before.unplug()
	cables <- after // refuses the old link
	cables <- after
	if err := roundTrip(old, []byte("two")); !errors.Is(err, io.EOF) {
		t.Errorf("the old stream gave %v", err)
	}
	if err := roundTrip(open(t, h), []byte("three")); err != nil {
		t.Error(err)
	}
}

func TestGuestMayNotOpenStreamsOrPing(t *testing.T) {
	for name, provoke := range map[string]func(*yamux.Session){
		"open": func(s *yamux.Session) { _, _ = s.Open() },
		"ping": func(s *yamux.Session) { _, _ = s.Ping() },
	} {
		t.Run(name, func(t *testing.T) {
			c := &cable{agent: NewAgent(func(conn net.Conn) { provoke(conn.(*yamux.Stream).Session()) })}
			defer c.close()
			h := NewHost(c.dial)
			defer h.Close()
			s := session(t, h)
			_, _ = s.Open() // the link may fail before this returns
			select {
			case <-s.CloseChan():
			case <-time.After(patience):
				t.Error("the link is still up")
			}
		})
	}
}
