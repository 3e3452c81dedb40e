package console

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/frontend/console/ui"
)

const (
	// attentionSpan is how long a page that nobody touches may hold its machine awake.
	attentionSpan = 30 * time.Minute
	// maxFromBrowser bounds a message. The script sends long input in pieces.
	maxFromBrowser = 64 << 10
)

// parting is why a socket ends for good. After any other end, its script connects again.
type parting struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (p parting) Error() string { return p.Message }

var (
	errUnattended = parting{"unattended", "Disconnected after half an hour without you, so that the machine can sleep."}
	errAsleep     = parting{"asleep", "The machine is asleep."}
	errStopped    = parting{"stopped", "The machine is stopped."}
	errDestroyed  = parting{"destroyed", "The machine has been destroyed."}
	errRebooted   = parting{"rebooted", "The machine has been restored or restarted."}
)

// lossOf says what has ended everything that ran in a machine.
func lossOf(ctx context.Context, m *client.Machine) error {
	switch info, err := m.Info(ctx); {
	case errors.Is(err, client.ErrNotFound):
		return errDestroyed
	case err != nil:
		return err
	case info.State == client.Stopped:
		return errStopped
	}
	return errRebooted
}

// checkRousing refuses a socket that would disturb its machine more than the visitor has
// asked for: rouse is "wake" or "boot", and empty when the script acts by itself.
func checkRousing(ctx context.Context, m *client.Machine, rouse string) error {
	switch info, err := m.Info(ctx); {
	case errors.Is(err, client.ErrNotFound):
		return errDestroyed
	case err != nil:
		return err
	case info.State == client.Stopped && rouse != "boot":
		return errStopped
	case info.State != client.Running && rouse == "":
		return errAsleep
	}
	return nil
}

// tether is a browser's socket on which something in a machine hangs. It lets go of a
// browser that has vanished, and of a page that has been forgotten.
type tether struct {
	conn    *websocket.Conn
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup
	// messages has what the browser sends. It must be read, or the browser counts as vanished.
	messages chan socketMessage
}

type socketMessage struct {
	kind websocket.MessageType
	data []byte
}

// newTether returns a context whose cause says why the tether has let go. Call close.
func newTether(ctx context.Context, conn *websocket.Conn) (context.Context, *tether) {
	conn.SetReadLimit(maxFromBrowser)
	held, cancel := context.WithCancelCause(ctx)
	t := &tether{conn: conn, cancel: cancel, messages: make(chan socketMessage)}
	t.workers.Go(func() { cancel(t.listen(held)) })
	t.workers.Go(func() { cancel(t.probe(held)) })
	return held, t
}

func (t *tether) listen(held context.Context) error {
	attention := time.AfterFunc(attentionSpan, func() { t.cancel(errUnattended) })
	defer attention.Stop()
	for {
		// The end of a read's context would close the connection before the last words.
		kind, data, err := t.conn.Read(context.WithoutCancel(held))
		if err != nil {
			return err
		}
		// Input is no sign of a person, since a terminal answers its program by itself.
		if kind == websocket.MessageText && typeOf(data) == "attended" {
			attention.Reset(attentionSpan)
			continue
		}
		select {
		case t.messages <- socketMessage{kind, data}:
		case <-held.Done():
		}
	}
}

// probe pings, which a browser answers, and sends a message, which its script can see.
func (t *tether) probe(held context.Context) (err error) {
	for err == nil {
		select {
		case <-held.Done():
			return nil
		case <-time.After(heartbeat):
			if err = t.send(held, typed{"keepalive"}); err == nil {
				err = within(held, heartbeat, t.conn.Ping)
			}
		}
	}
	return err
}

type typed struct {
	Type string `json:"type"`
}

func typeOf(message []byte) string {
	var m typed
	_ = json.Unmarshal(message, &m) // what makes no sense has no type
	return m.Type
}

func (t *tether) send(ctx context.Context, message any) error {
	return within(context.WithoutCancel(ctx), heartbeat, func(ctx context.Context) error { return wsjson.Write(ctx, t.conn, message) })
}

func (t *tether) part(ctx context.Context, p parting) error {
	return t.send(ctx, struct {
		typed
		parting
	}{typed{"parting"}, p})
}

// close tells the browser of a cause that trying again would not remove.
func (t *tether) close(r request, cause error) {
	p, final := errors.AsType[parting](cause)
	if refusal, ok := r.refusalIn(cause); ok {
		p, final = parting{"refused", refusal}, true
	}
	t.cancel(nil)
	if final && t.part(r.Context(), p) == nil {
		_ = t.conn.Close(websocket.StatusNormalClosure, "") // the script has what it needs
	}
	_ = t.conn.CloseNow()
	t.workers.Wait()
}

// refusalIn passes over broken connections, and a server that is shutting down.
func (r request) refusalIn(err error) (message string, ok bool) {
	_, fromAPI := errors.AsType[*client.Error](err)
	_, fromHere := errors.AsType[*fault.Error](err)
	if !fromAPI && !fromHere || errors.Is(err, client.ErrUnavailable) || fault.KindOf(err) == fault.Unavailable {
		return "", false
	}
	return ui.Sentence(r.explain(err).message), true
}

// refuseSocket refuses after the handshake, whose status a browser keeps from its script.
func refuseSocket(w http.ResponseWriter, r request, why error) error {
	if conn := accept(w, r); conn != nil {
		_, t := newTether(r.Context(), conn)
		t.close(r, why)
	}
	return nil
}
