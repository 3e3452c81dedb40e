package guest

import (
	"context"
	"math"
	"net/netip"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

// maxSocketPath is the size of a Unix socket's address.
const maxSocketPath = 108

// Login is the session of a command that has a wire.Login.
type Login struct {
	*Session
	// oldPipes says that it has no terminal, and that the agent does not know of logins.
	oldPipes bool
}

// Login is Start for a command that has a Login. An agent from before those still
// runs one for the shell, as it runs any other.
func (c *Client) Login(ctx context.Context, cmd wire.Command) (Login, error) {
	const runAfterDisconnect = 10 * time.Second
	session, err := c.attach(ctx, wire.Request{Op: wire.OpLogin, Command: cmd})
	if !isUnknownOp(err) {
		return Login{Session: session}, err
	}
	if cmd.Login.SFTP {
		return Login{}, tooOld("SFTP, which scp uses unless it has -O")
	}
	if !cmd.TTY {
		cmd.MaxRunAfterDisconnect = runAfterDisconnect
	}
	session, err = c.Start(ctx, cmd, wire.Attach{})
	return Login{Session: session, oldPipes: !cmd.TTY}, err
}

// CloseStdout makes a login's next write to its stdout fail, unless that is a terminal.
// An old agent can only send the signal that such a write would bring.
func (l Login) CloseStdout() error {
	if l.oldPipes {
		return l.Signal("PIPE")
	}
	return l.queue(wire.Message{Kind: wire.KindCloseStdout})
}

func tooOld(what string) error {
	return &wire.Error{Code: "ENOSYS", Message: "this machine's agent is too old for " + what + "; restart the machine"}
}

// openConnection starts a call that counts as a connection, and reads its reply.
func (c *Client) openConnection(ctx context.Context, op wire.Op, args, result any) (*call, error) {
	call, err := c.openLasting(ctx, c.connections, "connections", op, args)
	if err != nil {
		return nil, err
	}
	if err = call.reply(ctx, result); err == nil {
		return call, nil
	}
	if call.close(); isUnknownOp(err) {
		err = tooOld("this kind of forwarding")
	}
	return nil, err
}

// DialUnix connects to a Unix socket in the guest, as the machine's user.
func (c *Client) DialUnix(ctx context.Context, path string) (*Conn, error) {
	call, err := c.openConnection(ctx, wire.OpDialUnix, wire.Socket{Path: path}, &struct{}{})
	if err != nil {
		return nil, err
	}
	return newConn(call), nil
}

// Listener is a socket in the guest whose connections come to the host. It lasts
// through sleep, and a copy of the machine does not have it.
type Listener struct {
	// Socket has the port or the path that the listener got.
	wire.Socket

	client *Client
	call   *call
	id     uint64
}

// Listen listens in the guest, as the machine's user. ctx covers only the start.
func (c *Client) Listen(ctx context.Context, at wire.Socket) (*Listener, error) {
	var got wire.Listening
	call, err := c.openConnection(ctx, wire.OpListen, at, &got)
	if err != nil {
		return nil, err
	}
	if !isPort(got.Port) || len(got.Path) > maxSocketPath || strings.ContainsRune(got.Path, 0) {
		call.close()
		return nil, malformed("a listener's address")
	}
	return &Listener{Socket: got.Socket, client: c, call: call, id: got.ID}, nil
}

func isPort(n int) bool { return n >= 0 && n <= math.MaxUint16 }

// Accept waits for the next connection. Those that nobody waits for stay in the guest.
// from is zero for a Unix socket. After ctx has ended, call Close.
func (l *Listener) Accept(ctx context.Context) (_ *Conn, from netip.AddrPort, _ error) {
	var peer wire.Socket
	call, err := l.client.openConnection(ctx, wire.OpTake, l.id, &peer)
	if err != nil {
		return nil, from, err
	}
	if ip, err := netip.ParseAddr(peer.Host); err == nil && isPort(peer.Port) {
		from = netip.AddrPortFrom(ip.WithZone(""), uint16(peer.Port))
	}
	return newConn(call), from, nil
}

// Close ends the listener, and does not wait for the guest.
func (l *Listener) Close() { l.call.close() }

// Free is Close, and returns once the address can be used again.
func (l *Listener) Free(ctx context.Context) error {
	defer l.Close()
	return l.client.tellWith(ctx, wire.OpUnlisten, l.id)
}
