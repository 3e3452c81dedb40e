package sprites

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/wire"
)

const (
	maxSubscriptions    = 16 // on one socket
	maxSubscribeMessage = 256 << 10
)

type subscribeMessage struct {
	Type       string   `json:"type"`
	Paths      []string `json:"paths"`
	Recursive  bool     `json:"recursive"`
	WorkingDir string   `json:"workingDir"`
	AsRoot     bool     `json:"asRoot"`
}

type subscribedMessage struct {
	Type  string   `json:"type"`
	Paths []string `json:"paths"`
}

type fileEventMessage struct {
	Type      string    `json:"type"`
	Path      string    `json:"path"`
	Event     string    `json:"event"`
	Timestamp time.Time `json:"timestamp"`
	Size      int64     `json:"size"`
	IsDir     bool      `json:"isDir"`
}

// missedMessage is an error after which the subscription goes on.
type missedMessage struct {
	Type    string `json:"type"`
	Message string `json:"message"`
	Missed  bool   `json:"missed"`
}

// fileSocket serves the subscriptions of one WebSocket.
type fileSocket struct {
	conn    *websocket.Conn
	lease   *machine.Lease
	explain func(error) failure
	active  atomic.Int32
}

func (a *api) watchFiles(w http.ResponseWriter, r request) error {
	if err := checkHandshake(r); err != nil {
		return err
	}
	lease, err := a.Machines.Use(r.Context(), r.ref())
	if err != nil {
		return err
	}
	defer lease.Release()
	lease.Attach()
	conn, ok := acceptSocket(w, r)
	if !ok {
		return nil
	}
	conn.SetReadLimit(maxSubscribeMessage)
	s := &fileSocket{conn: conn, lease: lease, explain: func(err error) failure { return a.explain(r.Request, fileError{err}) }}
	s.serve(r.Context())
	return nil
}

func (s *fileSocket) serve(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	defer func() { _ = s.conn.CloseNow() }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	workers.Go(func() { s.ping(ctx) })
	for {
		_, data, err := s.conn.Read(ctx)
		if err != nil {
			return
		}
		var m subscribeMessage
		if err = jsonapi.Decode(data, &m); err == nil && m.Type != "subscribe" {
			continue
		}
		if s.active.Add(1) > maxSubscriptions {
			err = fault.New(fault.Invalid, "a socket takes %d subscriptions; open another", maxSubscriptions)
		}
		if err != nil {
			s.end(ctx, err)
			continue
		}
		noteWatched(ctx, m.Paths)
		workers.Go(func() { s.end(ctx, s.follow(ctx, m)) })
	}
}

// ping keeps proxies from closing a quiet socket. The JavaScript SDK would hand a
// keepalive message to its caller as an event.
func (s *fileSocket) ping(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(keepalivePeriod):
		}
		pong, cancel := context.WithTimeout(ctx, keepalivePeriod)
		_ = s.conn.Ping(pong) // no pong is required
		cancel()
	}
}

// end says why a subscription is over. The socket closes with the last one, or
// the client would wait for ever.
func (s *fileSocket) end(ctx context.Context, why error) {
	if ctx.Err() != nil || wsjson.Write(ctx, s.conn, newErrorMessage(s.explain(why))) != nil {
		return
	}
	if s.active.Add(-1) == 0 {
		_ = s.conn.Close(websocket.StatusNormalClosure, "") // the client may not stay for the handshake
	}
}

func (s *fileSocket) subscribe(ctx context.Context, m subscribeMessage) (*guest.FileWatch, error) {
	if err := s.lease.Wake(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, treeLimit)
	defer cancel()
	return s.lease.Guest().WatchFiles(ctx, wire.WatchFiles{Paths: m.Paths, WorkingDir: m.WorkingDir, AsRoot: m.AsRoot, Recursive: m.Recursive})
}

func (s *fileSocket) follow(ctx context.Context, m subscribeMessage) error {
	watch, err := s.subscribe(ctx, m)
	if err != nil {
		return err
	}
	defer watch.Close()
	var message any = subscribedMessage{"subscribed", orEmpty(watch.Paths)}
	for wsjson.Write(ctx, s.conn, message) == nil {
		e, err := watch.Next(ctx)
		switch {
		case err != nil:
			return err
		case e.Kind == wire.FileMissed:
			message = missedMessage{"error", guestText(e.Message), true}
		default:
			message = fileEventMessage{"event", e.Path, e.Kind, time.Now().UTC(), e.Size, e.IsDir}
		}
	}
	return context.Canceled // the client has gone, so nobody hears of it
}
