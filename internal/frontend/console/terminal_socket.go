package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/relay"
)

// maxFromShell has room for the description of a session with a long command line.
const maxFromShell = 8 << 20

var (
	errShellGone = parting{"gone", "That shell is no longer there."}
	// errShellEnded follows the API's message with the status.
	errShellEnded = parting{"exited", "The shell has ended."}
)

// shellID tells sessions apart, whose ids count from 1 again after a boot.
type shellID struct {
	ID      string
	Started time.Time
}

func parseShellID(session, started string) shellID {
	at, _ := time.Parse(time.RFC3339Nano, started) // the zero time is no session's
	return shellID{session, at}
}

func shellIn(query url.Values) shellID {
	return parseShellID(query.Get("session"), query.Get("started"))
}

func (id shellID) is(s client.Session) bool { return id.ID == s.ID && id.Started.Equal(s.Created) }

// terminalAccess is who may use terminals in which machine.
type terminalAccess struct {
	caller  relay.Caller
	machine string
	// mayAttach, unless nil, holds the caller to some of the machine's sessions.
	mayAttach func(shellID) bool
	// started, unless nil, learns of a new shell before the browser does, perhaps twice.
	// After an error the shell is killed.
	started func(shellID) error
}

func (a terminalAccess) allows(id shellID) bool { return a.mayAttach == nil || a.mayAttach(id) }

// sessionInfo is the first message of the API's socket, and so of the browser's.
type sessionInfo struct {
	typed
	ID          string    `json:"session_id"`
	Started     time.Time `json:"started_at"`
	TTY         bool      `json:"tty"`
	Offset      int64     `json:"offset"`
	Dropped     int64     `json:"dropped"`
	Written     int64     `json:"written"`
	InputOffset int64     `json:"input_offset"`
	InputWindow int       `json:"input_window"`
}

// serveTerminal joins a browser to a shell until the request's context ends.
//
// The script speaks the API's own protocol for commands, acknowledgements included. So the
// machine holds back a program that outruns the browser, nothing is buffered here, and the
// script can resume with a server that has never heard of it.
func (c *console) serveTerminal(w http.ResponseWriter, r request, access terminalAccess) error {
	conn := accept(w, r)
	if conn == nil {
		return nil
	}
	ctx, browser := newTether(r.Context(), conn)
	t := terminal{terminalAccess: access, console: c, browser: browser, api: c.Relay.Client(access.caller).Machine(access.machine)}
	err := t.serve(ctx, r.URL.Query())
	browser.close(r, cmp.Or(context.Cause(ctx), err))
	return nil
}

type terminal struct {
	terminalAccess
	console *console
	browser *tether
	api     *client.Machine
}

func (t terminal) serve(ctx context.Context, query url.Values) error {
	wanted, offset := shellIn(query), query.Get("offset")
	if wanted.ID != "" && !t.allows(wanted) {
		return errShellGone
	}
	if err := checkRousing(ctx, t.api, query.Get("rouse")); err != nil {
		return err
	}
	if spares := query.Get("spares"); wanted.ID == "" && spares != "" {
		wanted, offset = t.firstFree(ctx, spares), "0"
	}
	shell, err := t.console.Relay.Socket(ctx, t.caller, "/v1/sprites/"+url.PathEscape(t.machine)+"/exec?"+execQuery(query, wanted.ID, offset).Encode())
	if wanted.ID != "" && (errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrGone) || errors.Is(err, client.ErrInvalid)) {
		return lossOf(ctx, t.api)
	} else if err != nil {
		return err
	}
	defer func() { _ = shell.CloseNow() }()
	shell.SetReadLimit(maxFromShell)
	fate := t.watchFate()
	defer fate.stop()
	if err := t.greet(ctx, shell, wanted); err != nil {
		_ = shell.Close(websocket.StatusNormalClosure, "") // gives up the place in another's session
		return err
	}
	err = t.join(ctx, shell)
	if errors.Is(err, errShellEnded) || errors.Is(err, client.ErrGone) {
		_ = shell.CloseNow()
		return t.reportEnd(ctx, fate, errors.Is(err, errShellEnded))
	}
	return err
}

// firstFree picks a shell that runs and has no client, if there is one, from a list of
// "ID STARTED" between commas. To take it up keeps shells from piling up, where to end it
// could lose work: nothing tells a shell at its prompt from one in a loop of its own.
func (t terminal) firstFree(ctx context.Context, spares string) shellID {
	all, _ := t.api.Sessions(ctx) // the start of a new shell meets the same failure
	free := slices.DeleteFunc(runningTerminals(all), func(s client.Session) bool { return s.Attached > 0 })
	for spare := range strings.SplitSeq(spares, ",") {
		session, started, _ := strings.Cut(spare, " ")
		if id := parseShellID(session, started); slices.ContainsFunc(free, id.is) && t.allows(id) {
			return id
		}
	}
	return shellID{}
}

// execQuery takes from a browser nothing that says what to run.
func execQuery(asked url.Values, session, offset string) url.Values {
	query := url.Values{"attachment": {"console-" + asked.Get("attachment")}, "stdin": {"true"}}
	if session != "" {
		query.Set("id", session)
		query.Set("offset", offset)
		return query
	}
	query["cmd"], query["env"] = []string{"bash", "--login"}, []string{"COLORTERM=truecolor"}
	query["rows"], query["cols"] = asked["rows"], asked["cols"]
	for _, flag := range []string{"tty", "shell", "own_shell"} {
		query.Set(flag, "true")
	}
	return query
}

// greet checks that the session is the one that was wanted, and describes it to the browser.
func (t terminal) greet(ctx context.Context, shell *websocket.Conn, wanted shellID) error {
	var info sessionInfo
	if err := wsjson.Read(ctx, shell, &info); err != nil {
		return err
	}
	switch {
	case wanted.ID != "" && !wanted.Started.Equal(info.Started):
		return errRebooted
	case !info.TTY:
		return fault.New(fault.Invalid, "that session has no terminal; follow it with: roost attach")
	case wanted.ID == "" && t.started != nil:
		if err := t.started(shellID{info.ID, info.Started}); err != nil {
			return errors.Join(err, t.api.Signal(ctx, info.ID, "KILL"))
		}
	}
	return t.browser.send(ctx, info)
}

// join passes messages both ways until the shell or a connection ends.
func (t terminal) join(ctx context.Context, shell *websocket.Conn) error {
	outlasting, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	var sender sync.WaitGroup
	defer sender.Wait()
	defer hangUp()
	sender.Go(func() {
		t.sendInput(ctx, outlasting, shell)
		// Only a browser that may come back keeps its place, which holds up the shell's output.
		if cause := context.Cause(ctx); websocket.CloseStatus(cause) != -1 || errors.Is(cause, errUnattended) {
			_ = shell.Close(websocket.StatusNormalClosure, "")
		}
		if ctx.Err() != nil {
			hangUp()
		}
	})
	defer context.AfterFunc(ctx, func() { time.AfterFunc(hangUpGrace, hangUp) })()
	return t.sendOutput(outlasting, shell)
}

// sendInput drops what it cannot send, since sendOutput meets the same failure after the last output.
func (t terminal) sendInput(held, joined context.Context, shell *websocket.Conn) {
	for {
		select {
		case <-held.Done():
			return
		case <-joined.Done():
			return
		case m := <-t.browser.messages:
			if m.kind == websocket.MessageBinary || typeOf(m.data) == "ack" || typeOf(m.data) == "resize" {
				_ = shell.Write(joined, m.kind, m.data)
			}
		}
	}
}

func (t terminal) sendOutput(ctx context.Context, shell *websocket.Conn) error {
	for {
		kind, data, err := shell.Read(ctx)
		if err != nil {
			return err
		}
		var m struct {
			typed
			Status  int
			Message string
		}
		if kind == websocket.MessageText && json.Unmarshal(data, &m) == nil && m.Type == "error" {
			return &client.Error{StatusCode: m.Status, Message: m.Message}
		}
		if err := t.browser.conn.Write(ctx, kind, data); err != nil {
			return err
		}
		if m.Type == "exit" {
			return errShellEnded
		}
	}
}
