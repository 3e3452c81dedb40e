package traffic

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"connectrpc.com/connect"

	"github.com/roostvm/roost/internal/fault"
)

const (
	// maxMessage bounds a request's message. It is what Linux allows a command line.
	maxMessage = 2 << 20
	// maxDrained bounds what is read of a request that is too long.
	maxDrained = 256 << 20

	keepaliveHeader  = "Keepalive-Ping-Interval"
	defaultKeepalive = 90 * time.Second
)

// rpc returns the route of one procedure of a Connect handler that was made with rpcOptions.
func rpc(h http.Handler, procedure, operation string) route {
	return rpcWithin(h, procedure, operation, maxMessage)
}

// rpcWithin refuses a request that is longer than limit. Connect would call that
// resource_exhausted, and the SDKs would say to try again later.
func rpcWithin(h http.Handler, procedure, operation string, limit int64) route {
	return route{pattern: "POST " + procedure, operation: operation, connect: true,
		serve: func(w http.ResponseWriter, r *http.Request, _ *visit) error {
			if r.ContentLength > limit {
				_, _ = io.CopyN(io.Discard, r.Body, maxDrained) // or the client may hear only of a broken pipe
				return errTooLong(limit)
			}
			h.ServeHTTP(w, r)
			return nil
		}}
}

func errTooLong(limit int64) error {
	return fault.New(fault.TooLarge, "the request is longer than %d MiB; send long data in pieces, or write it to a file", limit>>20)
}

// rpcOptions lets a service's methods return any error that explain knows.
func (rt *Router) rpcOptions() []connect.HandlerOption {
	return []connect.HandlerOption{
		connect.WithInterceptors(explainer{rt}),
		connect.WithReadMaxBytes(maxMessage),
		connect.WithCompression("gzip", nil, nil), // none: it would cost more time than it saves
	}
}

// explainer turns the errors of methods into Connect's.
type explainer struct{ rt *Router }

func (e explainer) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	f := e.rt.explain(ctx, err)
	visitOf(ctx).failed(f)
	return f.connectError()
}

// WrapUnary implements connect.Interceptor.
func (e explainer) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
		res, err := next(ctx, req)
		return res, e.explain(ctx, err)
	}
}

// WrapStreamingHandler implements connect.Interceptor.
func (e explainer) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		return e.explain(ctx, next(ctx, conn))
	}
}

// WrapStreamingClient implements connect.Interceptor.
func (explainer) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

// unlessLeft returns the error that ended a stream. For its client to leave is no failure.
func unlessLeft(ctx context.Context, err error) error {
	if errors.Is(context.Cause(ctx), context.Canceled) {
		return nil
	}
	return err
}

// keepaliveOf returns the silence after which a stream's client wants a keepalive event.
func keepaliveOf(h http.Header) time.Duration {
	seconds, err := strconv.ParseUint(h.Get(keepaliveHeader), 10, 16)
	if err != nil || seconds == 0 {
		return defaultKeepalive
	}
	return time.Duration(seconds) * time.Second
}
