package guest

import (
	"context"
	"strconv"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

var errOneUser = &wire.Error{Code: "ENOSYS", Message: "this machine's agent is too old to run a command as another user; restart the machine"}

// Start runs a command and attaches to it. A program that is missing or cannot
// be executed is no error here: it gives text on stderr and status 127 or 126.
// ctx covers only the start.
func (c *Client) Start(ctx context.Context, cmd wire.Command, attach wire.Attach) (*Session, error) {
	if cmd.User != "" && c.oneUser.Load() {
		return nil, errOneUser
	}
	return c.attach(ctx, wire.Request{Op: wire.OpStart, Command: cmd, Attach: attach})
}

// StartDetached runs a command with nobody attached.
func (c *Client) StartDetached(ctx context.Context, cmd wire.Command) (wire.SessionInfo, error) {
	if cmd.User != "" && c.oneUser.Load() {
		return wire.SessionInfo{}, errOneUser
	}
	info, err := ask[wire.SessionInfo](ctx, c, wire.Request{Op: wire.OpStartDetached, Command: cmd})
	if err == nil {
		err = checkSession(info)
	}
	return info, err
}

// Attach joins a command that runs or has lately ended. ctx covers only the
// attaching.
func (c *Client) Attach(ctx context.Context, id string, attach wire.Attach) (*Session, error) {
	return c.attach(ctx, wire.Request{Op: wire.OpAttach, Session: id, Attach: attach})
}

// Sessions lists the commands that run or have lately ended, oldest first.
func (c *Client) Sessions(ctx context.Context) ([]wire.SessionInfo, error) {
	infos, err := collect[wire.SessionInfo](ctx, c, wire.Request{Op: wire.OpSessions})
	for _, info := range infos {
		if err := checkSession(info); err != nil {
			return nil, err
		}
	}
	return infos, err
}

// Signal signals a command's process group. The signal is a number, or a name
// with or without SIG.
func (c *Client) Signal(ctx context.Context, id, signal string) error {
	return c.tell(ctx, wire.Request{Op: wire.OpSignal, Session: id, Signal: signal})
}

// Kill signals a command and all its descendants, waits up to timeout for them
// to end, and sends SIGKILL to the rest.
func (c *Client) Kill(ctx context.Context, id, signal string, timeout time.Duration) (wire.KillResult, error) {
	return ask[wire.KillResult](ctx, c, wire.Request{Op: wire.OpKill, Session: id, Signal: signal, Timeout: timeout})
}

func (c *Client) attach(ctx context.Context, req wire.Request) (*Session, error) {
	call, err := c.open(ctx, req)
	if err != nil {
		return nil, err
	}
	var info wire.Attached
	if err = call.reply(ctx, &info); err == nil {
		err = checkAttached(info)
	}
	if err != nil {
		call.close()
		return nil, err
	}
	return newSession(c.closed, call, info), nil
}

func checkSession(info wire.SessionInfo) error {
	if _, err := strconv.ParseUint(info.ID, 10, 64); err != nil || len(info.ID) > 20 {
		return malformed("a session id that is not a number")
	}
	return nil
}

func checkAttached(info wire.Attached) error {
	const maxOffset = 1 << 62 // leaves room to count on without overflow
	for _, n := range []int64{info.Offset, info.Dropped, info.InputOffset, info.StderrOffset} {
		if n < 0 || n > maxOffset {
			return malformed("offset %d", n)
		}
	}
	return checkSession(info.SessionInfo)
}
