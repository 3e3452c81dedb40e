package forward

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
)

const (
	// maxHops has room for a machine that moves, or a leader that changes, twice on the way.
	maxHops = 3

	lingerLimit = 2 * time.Second

	// warmDelay keeps a handshake from competing with a short command for the processor.
	warmDelay   = 100 * time.Millisecond
	pingService = "ping"
	pingTimeout = 10 * time.Second
)

// To has a node answer a request, and then returns ErrAnswered. It returns nil if the node
// is this one. After any other error nothing has been written. The error is of the kind
// Unavailable, or Gone if a request that is no GET may have taken effect.
func (rt *Router) To(w http.ResponseWriter, r *http.Request, node string) error {
	if rt.IsHere(node) {
		return nil
	}
	j := journeyOf(r.Context())
	if j.hops >= maxHops {
		return fault.New(fault.Unavailable, "the nodes do not agree on which of them serves this, as can happen during a move; try again")
	}
	if err := rt.Reach(r.Context(), node); err != nil {
		return err
	}
	own := w.Header().Clone()
	clear(w.Header()) // the other node sets the same
	j.away.Store(true)
	t := &trip{rt: rt, node: node, w: w, first: j.hops == 0}
	err := t.make(r)
	if err == nil {
		return ErrAnswered
	}
	j.away.Store(false)
	clear(w.Header())
	maps.Copy(w.Header(), own)
	t.closeIfUploading()
	return rt.explain(r, node, t.sent.Load(), err)
}

// trip is one attempt to have another node answer.
type trip struct {
	rt    *Router
	node  string
	w     http.ResponseWriter
	first bool

	// upload is nil unless the request is of HTTP/1 and has a body.
	upload *lent
	// sent says that the node may have the request.
	sent atomic.Bool
	// status is 0 until the client may have some of the answer.
	status int
}

func (t *trip) make(r *http.Request) (failure error) {
	ctx, cancel := atMostOnce(r.Context(), &t.sent)
	defer cancel()
	r = r.WithContext(ctx)
	touched := rewind(r)
	if r.ContentLength != 0 {
		body := &lent{Reader: r.Body}
		if r.Body = body; r.ProtoMajor == 1 {
			t.upload = body
			_ = http.NewResponseController(t.w).EnableFullDuplex() // HTTP/2 needs no asking
		}
	}
	(&httputil.ReverseProxy{
		Transport: t.rt.cfg.Cluster.Transport(t.node, requestService), FlushInterval: -1, ModifyResponse: t.answer,
		Rewrite: func(p *httputil.ProxyRequest) {
			// The proxy has taken these out, and tidied the query.
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := p.In.Header[name]; ok {
					p.Out.Header[name] = values
				}
			}
			p.Out.URL.RawQuery = p.In.URL.RawQuery
			if touched { // the client has been told to go on
				p.Out.Header.Del("Expect")
			}
			p.Out.Header.Set(envelopeHeader, t.rt.seal(p.In))
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
		ErrorLog:     slog.NewLogLogger(t.rt.cfg.Log.Handler(), slog.LevelDebug), // a guest decides how often it fails
	}).ServeHTTP(t.w, r)
	if failure != nil && t.status != 0 {
		panic(http.ErrAbortHandler)
	}
	if t.status >= http.StatusBadRequest {
		t.linger()
	}
	return failure
}

// atMostOnce returns the context for a request that is never repeated, and sets sent once it may
// have left. net/http repeats a GET whose connection broke, but one that opens a WebSocket may
// start a command.
func atMostOnce(ctx context.Context, sent *atomic.Bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteHeaders: func() { sent.Store(true) },
		GetConn: func(string) {
			if sent.Load() {
				cancel()
			}
		},
		// The transport may take an idle connection in spite of the cancel, and write to it.
		GotConn: func(got httptrace.GotConnInfo) {
			if sent.Load() {
				got.Conn.Close()
			}
		},
	}), cancel
}

// linger reads on for a while after a refusal. To close on a client that still sends would reset
// the connection before it has heard, and many clients listen only once they have sent all.
func (t *trip) linger() {
	control := http.NewResponseController(t.w)
	if t.uploading() && control.Flush() == nil && control.SetReadDeadline(time.Now().Add(lingerLimit)) == nil {
		_, _ = io.Copy(io.Discard, t.upload) // any end is the end
	}
}

func (t *trip) uploading() bool { return t.upload != nil && !t.upload.complete.Load() }

func (t *trip) answer(response *http.Response) error {
	if response.StatusCode == http.StatusServiceUnavailable && response.Header.Get(receivedHeader) == "" {
		var refusal struct{ Message string }
		if err := json.NewDecoder(io.LimitReader(response.Body, jsonapi.MaxBody)).Decode(&refusal); err != nil {
			return err
		}
		return fault.New(fault.Unavailable, "%s", refusal.Message)
	}
	if t.first {
		response.Header.Del(receivedHeader)
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		time.AfterFunc(warmDelay, func() { t.rt.warm(t.node) })
	} else if response.Header["Content-Type"] == nil {
		t.w.Header()["Content-Type"] = nil // keeps net/http from guessing one
	}
	t.closeIfUploading()
	t.status = response.StatusCode
	return nil
}

// closeIfUploading gives up the connection of a request that is answered before its end. In
// full duplex, net/http does not see to that.
func (t *trip) closeIfUploading() {
	if t.uploading() {
		t.w.Header().Set("Connection", "close")
	}
}

// warm replaces the pooled connection that a WebSocket has taken, so that the next command
// waits for no handshake.
func (rt *Router) warm(node string) {
	ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
	defer cancel()
	_ = rt.cfg.Cluster.Call(ctx, node, pingService, nil, nil) // the next request finds out for itself
}

// explain puts a failure to forward in words for the client.
func (rt *Router) explain(r *http.Request, node string, sent bool, err error) error {
	switch {
	case r.Context().Err() != nil:
		return r.Context().Err()
	case errors.Is(err, cluster.ErrNodeDown) && !sent:
		return rt.Unanswered(node, err)
	case fault.KindOf(err) == fault.Unavailable && !errors.Is(err, cluster.ErrNodeDown):
		return err
	}
	rt.cfg.Log.Warn("lost the connection to a node during a request", "node", node, "error", err)
	kind := fault.Gone
	if !sent || r.Method == http.MethodGet || r.Method == http.MethodHead {
		kind = fault.Unavailable
	}
	return fault.New(kind, "the connection to the node %s broke during the request; look whether it took effect before you send it again, and see: roost node list", node)
}
