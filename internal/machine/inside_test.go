package machine

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	agentlink "github.com/roostvm/roost/internal/link"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

// insideOf serves a link whose agent gives every call the same answer. It returns
// the count of those calls, and a channel that is closed when the serving ends.
func insideOf(t *testing.T, kind wire.Kind, answer any) (*Manager, *atomic.Int32, <-chan struct{}) {
	message, err := wire.JSON(kind, answer)
	if err != nil {
		t.Fatal(err)
	}
	var calls atomic.Int32
	agent := agentlink.NewAgent(func(call net.Conn) {
		defer call.Close()
		calls.Add(1)
		_, _ = call.Write(message.Append(nil))
		_, _ = io.Copy(io.Discard, call)
	})
	var serving sync.WaitGroup
	l := &link{agent: guest.New(func(context.Context) (net.Conn, error) {
		serving.Wait()
		ours, theirs := net.Pipe()
		serving.Go(func() { _ = agent.Serve(theirs) })
		return ours, nil
	})}
	l.closed, l.cancel = context.WithTimeout(t.Context(), time.Minute)
	mg, ended := &Manager{callers: make(chan *Caller), closing: l.closed}, make(chan struct{})
	go func() {
		defer close(ended)
		(&machine{mg: mg}).serveInside(l)
	}()
	t.Cleanup(func() {
		l.close()
		<-ended
		serving.Wait()
		agent.Close()
	})
	return mg, &calls, ended
}

func TestAnAgentWithoutASocketIsAskedOnce(t *testing.T) {
	_, calls, ended := insideOf(t, wire.KindError, wire.Error{Code: "ENOSYS"})
	if <-ended; calls.Load() != 1 {
		t.Errorf("it was asked %d times", calls.Load())
	}
}

func TestAnAgentThatKeepsFailingIsAskedSlowly(t *testing.T) {
	began := time.Now()
	_, calls, _ := insideOf(t, wire.KindError, wire.Error{Code: "EIO"})
	time.Sleep(acceptRetry)
	if got, most := int(calls.Load()), 1+int(time.Since(began)/acceptRetry); got > most {
		t.Errorf("it was asked %d times, want at most %d", got, most)
	}
}

func TestCallersAreBoundedInNumberAndRate(t *testing.T) {
	began := time.Now()
	mg, calls, _ := insideOf(t, wire.KindReply, wire.Caller{})
	listener := mg.Callers()
	defer listener.Close()
	accept := func() net.Conn {
		conn, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		return conn
	}
	var held []net.Conn
	for range maxCallers {
		held = append(held, accept())
	}
	if time.Sleep(100 * time.Millisecond); calls.Load() != maxCallers {
		t.Errorf("%d callers were taken at once, want %d", calls.Load(), maxCallers)
	}
	held[0].Close()
	for range 2 * callerBurst {
		accept().Close()
	}
	if got, most := int(calls.Load()), callerBurst+2+int(time.Since(began)/callerInterval); got > most {
		t.Errorf("%d callers were taken, want at most %d", got, most)
	}
}
