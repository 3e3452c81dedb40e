package ssh

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	gossh "golang.org/x/crypto/ssh"
)

// answering is a client that answers probes until it is stopped.
type answering struct {
	gossh.Conn
	line    *line
	stopped atomic.Bool
	gone    <-chan struct{}
}

func (a *answering) SendRequest(string, bool, []byte) (bool, []byte, error) {
	if a.stopped.Load() {
		<-a.gone
		return false, nil, net.ErrClosed
	}
	a.line.heard.Store(true)
	return false, nil, nil
}

func TestOnlyAClientThatDoesNotAnswerIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, _ := net.Pipe()
		c := &connection{Config: &Config{Timeout: time.Minute}, line: &line{Conn: conn}}
		c.ctx, c.cut = context.WithCancelCause(t.Context())
		client := &answering{line: c.line, gone: c.ctx.Done()}
		c.secure = &gossh.ServerConn{Conn: client}
		c.work.Go(c.probe)
		defer c.work.Wait()
		defer c.cut(nil)

		time.Sleep(time.Hour + time.Second)
		client.stopped.Store(true)
		if time.Sleep(c.Timeout / 2); c.ctx.Err() != nil {
			t.Fatalf("a quiet client was dropped: %v", context.Cause(c.ctx))
		}
		if time.Sleep(c.Timeout); c.ctx.Err() == nil {
			t.Error("a client that has stopped is kept")
		}
	})
}
