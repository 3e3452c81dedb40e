package ingress

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
)

// visitKey finds the *visit in a request's context.
type visitKey struct{}

func visitOf(ctx context.Context) *visit { return ctx.Value(visitKey{}).(*visit) }

func (in *Ingress) newProxy() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite:    in.rewrite,
		Transport:  toBackend{},
		BufferPool: &buffers{},
		ModifyResponse: func(resp *http.Response) error {
			if resp.StatusCode == http.StatusSwitchingProtocols { // which bypasses WriteHeader
				visitOf(resp.Request.Context()).answer.confine(resp.Header)
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, r *http.Request, err error) { visitOf(r.Context()).failure = err },
		ErrorLog:     slog.NewLogLogger(in.Log.Handler(), slog.LevelDebug), // a guest decides how often it fails
	}
}

// pass wakes the machine and proxies the request.
func (in *Ingress) pass(w http.ResponseWriter, r *http.Request, v *visit, fromSibling bool) {
	lease, err := in.Machines.Use(v.ctx, machine.Ref{Org: v.Org, Name: v.Name, ID: v.machineID})
	if err == nil {
		defer lease.Release()
		err = v.ctx.Err() // a wake outlasts a revocation
	}
	if fault.KindOf(err) == fault.NotFound && in.passedOn(w, r, v.target, v.admission, in.Router.Follow(w, v.whole, v.machineID)) {
		return
	}
	if err != nil {
		in.showFailure(w, r, v, err)
		return
	}
	if v.sandboxID != "" { // only now, since the pause that this has ended must not end it
		defer in.sandboxes.Follow(v.holder, v.sandbox, func(cause error) { v.end(errors.Join(errRevoked, cause)) })()
	}
	v.lease, v.backend = lease, in.backends.of(in.Machines, lease)
	defer v.backend.visits.Add(-1)
	if err = errCrowded; v.backend.visits.Add(1) <= maxVisits {
		err = v.backend.route(v)
	}
	if err != nil {
		in.showFailure(w, r, v, err)
		return
	}

	// The guest's headers are kept apart from roost's until they have been confined.
	v.answer = answer{ResponseWriter: w, header: http.Header{}, setsNoCookies: fromSibling}
	request := r.WithContext(v.ctx)
	control := http.NewResponseController(w)
	if r.ContentLength != 0 && r.ProtoMajor == 1 {
		_ = control.EnableFullDuplex() // HTTP/2 needs no asking
		v.answer.upload = &upload{ReadCloser: r.Body}
		request.Body = v.answer.upload
	}
	defer cutOnRevocation(v, control)()
	in.proxy.ServeHTTP(&v.answer, request)
	if v.failure != nil && !v.answer.begun.Load() {
		v.answer.closeIfUploading()
		in.showFailure(w, r, v, v.failure)
	}
}

// cutOnRevocation frees a revoked visit that waits for its client, who could
// otherwise keep the machine awake by not reading.
func cutOnRevocation(v *visit, control *http.ResponseController) (stop func()) {
	cut := make(chan struct{})
	stopWaiting := context.AfterFunc(v.ctx, func() {
		defer close(cut)
		if errors.Is(context.Cause(v.ctx), errRevoked) && (v.answer.begun.Load() || v.answer.upload != nil) {
			_ = control.SetReadDeadline(time.Now()) // fails only if it is closed already
			_ = control.SetWriteDeadline(time.Now())
		}
	})
	return func() {
		if !stopWaiting() {
			<-cut // control must not be used once the handler has returned
		}
	}
}

func (in *Ingress) rewrite(r *httputil.ProxyRequest) {
	out, v := r.Out, visitOf(r.Out.Context())
	// The host of the URL selects pooled connections. The app sees the Host header.
	out.URL.Scheme, out.URL.Host = "http", "guest:"+strconv.Itoa(v.guestPort)
	network := networkOf(v.sandbox)
	if slices.Contains(network.TLSPorts, v.guestPort) {
		out.URL.Scheme = "https"
	}
	if network.HostMask != "" {
		out.Host = network.HostFor(v.guestPort)
	}
	out.URL.RawQuery = r.In.URL.RawQuery
	if in.BehindProxy && r.In.TLS == nil { // a worker also gets what came to another node directly
		out.Header["X-Forwarded-For"] = r.In.Header["X-Forwarded-For"]
	}
	r.SetXForwarded()
	out.Header.Set("X-Forwarded-Proto", in.Site.scheme())
	out.Header.Del("Expect") // net/http answers it
	// After this upgrade the client's later requests would pass unread, tokens and all.
	if strings.Contains(strings.ToLower(out.Header.Get("Upgrade")), "h2c") {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
}

// upload is the body of an HTTP/1 request.
type upload struct {
	io.ReadCloser
	complete atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p)
	if err == io.EOF {
		u.complete.Store(true)
	}
	return n, err
}

// answer is where the proxy writes the guest's response.
type answer struct {
	http.ResponseWriter
	header        http.Header
	upload        *upload
	setsNoCookies bool

	begun atomic.Bool
	// left is how much of a body of known length is still to come.
	left int64
}

func (a *answer) Unwrap() http.ResponseWriter { return a.ResponseWriter }

// Header gives out the real header once the answer has begun, for its trailers.
func (a *answer) Header() http.Header {
	if a.begun.Load() {
		return a.ResponseWriter.Header()
	}
	return a.header
}

func (a *answer) confine(h http.Header) {
	if a.setsNoCookies {
		delete(h, "Set-Cookie")
	}
	confine(h)
}

// closeIfUploading gives up the connection of a request that is answered before
// its end. In full duplex, net/http does not see to that.
func (a *answer) closeIfUploading() {
	if a.upload != nil && !a.upload.complete.Load() {
		a.ResponseWriter.Header().Set("Connection", "close")
	}
}

func (a *answer) WriteHeader(status int) {
	a.confine(a.header)
	h := a.ResponseWriter.Header()
	if status < http.StatusOK { // roost's own headers are for the final answer
		own := maps.Clone(h)
		clear(h)
		maps.Copy(h, a.header)
		a.ResponseWriter.WriteHeader(status)
		clear(h)
		maps.Copy(h, own)
		return
	}
	own := h["Set-Cookie"]
	for name, values := range a.header {
		h[name] = append(h[name], values...)
	}
	if len(own) > 0 {
		h.Set("Cache-Control", "no-store") // or a shared cache would hand out the secret
	}
	if h["Content-Type"] == nil {
		h["Content-Type"] = nil // keeps net/http from guessing one
	}
	a.closeIfUploading()
	a.left, _ = strconv.ParseInt(h.Get("Content-Length"), 10, 64) // the proxy flushes a body of unknown length
	a.begun.Store(true)
	a.ResponseWriter.WriteHeader(status)
}

// Write holds nothing back, yet sends a small answer whole, in one packet.
func (a *answer) Write(p []byte) (int, error) {
	n, err := a.ResponseWriter.Write(p)
	if a.left -= int64(n); a.left > 0 && err == nil {
		err = http.NewResponseController(a.ResponseWriter).Flush()
	}
	return n, err
}

// Hijack is the start of a WebSocket.
func (a *answer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	a.begun.Store(true)
	return http.NewResponseController(a.ResponseWriter).Hijack()
}

const bufferSize = 32 << 10

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buf, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buf[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buf []byte) { b.pool.Put((*[bufferSize]byte)(buf)) }
