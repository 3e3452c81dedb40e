package sprites

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// proxyRequestLimit is how long a client may take to say where it wants to go.
	proxyRequestLimit = 30 * time.Second
	// bootPatience is how long a machine that had to boot gets to open the port. The
	// SDKs wait 10 seconds for the answer.
	bootPatience = 8 * time.Second
	maxHostName  = 253
)

// proxyRequest is the client's first message.
type proxyRequest struct {
	Host string `json:"host"`
	Port int    `json:"port"`
	// HalfClose makes each direction end by itself, with a message of the type eof.
	HalfClose bool `json:"half_close"`
}

type proxyConnected struct {
	Status    string `json:"status"`
	Target    string `json:"target"`
	HalfClose bool   `json:"half_close,omitempty"`
}

type proxyRefused struct {
	Status     string `json:"status"`
	HTTPStatus int    `json:"http_status"`
	failure
}

// proxy carries one TCP connection, which is made from inside the machine.
func (a *api) proxy(w http.ResponseWriter, r request) error {
	if err := checkHandshake(r); err != nil {
		return err
	}
	stopped, err := a.stopped(r)
	if err != nil {
		return err
	}
	// The wake comes before the upgrade, for which the SDKs have more patience.
	lease, err := a.Machines.Use(r.Context(), r.ref())
	if err != nil {
		return err
	}
	defer lease.Release()
	conn, ok := acceptSocket(w, r)
	if !ok {
		return nil
	}
	defer func() { _ = conn.CloseNow() }()

	var inner *machine.Conn
	req, err := readProxyRequest(r.Context(), conn)
	if err == nil {
		r.about(net.JoinHostPort(req.Host, strconv.Itoa(req.Port)))
		target := machine.Target{Host: req.Host, Port: req.Port}
		if stopped {
			target.Patience = bootPatience
		}
		ctx, cancel := context.WithTimeout(r.Context(), answerLimit)
		defer cancel()
		inner, err = lease.Connect(ctx, target)
	}
	if err != nil {
		lease.Release()
		a.refuseProxy(r, conn, err)
		return nil
	}
	defer inner.Close()
	answer := proxyConnected{Status: "connected", Target: net.JoinHostPort(req.Host, strconv.Itoa(req.Port)), HalfClose: req.HalfClose}
	if writeText(r.Context(), conn, answer) == nil {
		conn.SetReadLimit(-1) // messages are passed on as they come
		wire.Splice(&tunnel{conn: conn, halfClose: req.HalfClose}, inner)
	}
	return nil
}

func readProxyRequest(ctx context.Context, conn *websocket.Conn) (req proxyRequest, _ error) {
	ctx, cancel := context.WithTimeout(ctx, proxyRequestLimit)
	defer cancel()
	_, data, err := conn.Read(ctx)
	if err != nil {
		return req, errClientGone
	}
	if jsonapi.Decode(data, &req) != nil {
		return req, fault.New(fault.Invalid, `the first message must be JSON such as {"host":"localhost","port":8080}`)
	}
	req.Host = strings.TrimSuffix(strings.TrimPrefix(cmp.Or(req.Host, "localhost"), "["), "]")
	if len(req.Host) > maxHostName || strings.ContainsFunc(req.Host, notPlain) {
		return req, fault.New(fault.Invalid, "host must be a name or an IP address, not %.50q", req.Host)
	}
	return req, checkPort("port", req.Port)
}

func (a *api) refuseProxy(r request, conn *websocket.Conn, err error) {
	if errors.Is(err, errClientGone) {
		return
	}
	f := a.explain(r.Request, err)
	if e, ok := errors.AsType[*wire.Error](err); ok && f.status != http.StatusConflict {
		f.status, f.Error, f.Code = http.StatusBadGateway, "unreachable", guestText(e.Code)
	}
	ctx, cancel := context.WithTimeout(r.Context(), farewellLimit)
	defer cancel()
	if writeText(ctx, conn, proxyRefused{Status: "error", HTTPStatus: f.status, failure: f}) == nil {
		_ = conn.Close(websocket.StatusInternalError, "") // most clients do not stay for the handshake
	}
}

// tunnel is a proxy's socket as a stream of bytes. Closing it is what ends a Read
// or a Write.
type tunnel struct {
	conn      *websocket.Conn
	halfClose bool
	message   io.Reader // the one being read, if any
}

func (t *tunnel) Read(p []byte) (int, error) {
	for t.message == nil {
		if err := t.next(); err != nil {
			return 0, err
		}
	}
	n, err := t.message.Read(p)
	if err == io.EOF { // a wrapped EOF is a broken connection
		t.message, err = nil, nil
	}
	return n, err
}

// next begins a binary message, or reads a text message whole.
func (t *tunnel) next() error {
	kind, message, err := t.conn.Reader(context.Background())
	switch status := websocket.CloseStatus(err); {
	case status == websocket.StatusNormalClosure, status == websocket.StatusGoingAway, status == websocket.StatusNoStatusRcvd:
		return io.EOF
	case err != nil:
		return errClientGone
	case kind == websocket.MessageBinary:
		t.message = message
		return nil
	}
	text, err := io.ReadAll(io.LimitReader(message, maxTextMessage+1))
	switch {
	case err != nil || len(text) > maxTextMessage:
		return errClientGone
	case t.halfClose && parseControl(text).Type == "eof":
		return io.EOF
	}
	return nil
}

// AwaitHangUp returns when the socket has closed.
func (t *tunnel) AwaitHangUp() { discardMessages(context.Background(), t.conn) }

func (t *tunnel) Write(p []byte) (int, error) {
	if err := t.conn.Write(context.Background(), websocket.MessageBinary, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// CloseWrite closes the socket of a client that knows no half-close.
func (t *tunnel) CloseWrite() error {
	if !t.halfClose {
		return t.Close()
	}
	return writeText(context.Background(), t.conn, noteMessage{Type: "eof"})
}

func (t *tunnel) Close() error { return t.conn.Close(websocket.StatusNormalClosure, "") }

// Abort closes with a code that no SDK takes for the end of the data.
func (t *tunnel) Abort() error {
	return t.conn.Close(websocket.StatusInternalError, "the connection in the machine broke")
}
