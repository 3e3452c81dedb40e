package console

import (
	"bufio"
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
)

// pipeEnd answers a handshake without a network, on which a fake clock would not advance.
type pipeEnd struct {
	*httptest.ResponseRecorder
	near, far net.Conn
	accepted  *websocket.Conn
}

func (p *pipeEnd) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return p.near, bufio.NewReadWriter(bufio.NewReader(p.near), bufio.NewWriter(p.near)), nil
}

func (p *pipeEnd) RoundTrip(r *http.Request) (_ *http.Response, err error) {
	p.accepted, err = websocket.Accept(p, r, nil)
	return &http.Response{StatusCode: p.Code, Header: p.Header(), Body: p.far}, err
}

func tethered(t *testing.T) (held context.Context, browser *websocket.Conn) {
	t.Helper()
	end := &pipeEnd{ResponseRecorder: httptest.NewRecorder()}
	end.near, end.far = net.Pipe()
	browser, _, err := websocket.Dial(t.Context(), "ws://roost", &websocket.DialOptions{HTTPClient: &http.Client{Transport: end}}) //nolint:bodyclose // Dial owns the body
	if err != nil {
		t.Fatal(err)
	}
	held, tether := newTether(t.Context(), end.accepted)
	t.Cleanup(func() {
		tether.close(request{Request: httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)}, nil)
		_ = browser.CloseNow()
	})
	go func() {
		for {
			select {
			case <-tether.messages:
			case <-held.Done():
				return
			}
		}
	}()
	return held, browser
}

func TestAVanishedBrowserIsLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		held, _ := tethered(t)
		time.Sleep(3 * heartbeat)
		if cause := context.Cause(held); cause == nil || errors.Is(cause, errUnattended) {
			t.Errorf("the cause is %v", cause)
		}
	})
}

func TestAForgottenPageIsLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		held, browser := tethered(t)
		go func() { // a browser answers pings by itself
			for err := error(nil); err == nil; {
				_, _, err = browser.Read(t.Context())
			}
		}()
		after := func(kind websocket.MessageType, message string) error {
			if err := browser.Write(t.Context(), kind, []byte(message)); err != nil {
				t.Fatal(err)
			}
			time.Sleep(attentionSpan * 3 / 4)
			return context.Cause(held)
		}
		for range 3 {
			if err := after(websocket.MessageText, `{"type":"attended"}`); err != nil {
				t.Fatalf("a page in use was let go: %v", err)
			}
		}
		if err := after(websocket.MessageBinary, "\x1b[?1;2c"); !errors.Is(err, errUnattended) {
			t.Errorf("after a terminal's own answer, the cause is %v", err)
		}
	})
}
