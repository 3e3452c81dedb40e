package commands

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/relay"
)

const (
	maxMessage = 4096
	// maxConnections is for one child at a time.
	maxConnections = 16
)

// order is what a child is to run. It comes on a pipe, whose end is the child's end too.
type order struct {
	Line []byte // which need not be UTF-8
	Term string
}

// ask and answer are the messages of a child's control socket. The first ask settles the
// organization, and each later one is answered with a new connection to the API.
type (
	ask    struct{ Org []byte }
	answer struct{ Error, Notice string }
)

// door is one child's way to the API. It trusts nothing that the child says.
type door struct {
	*Runner
	control     *net.UnixConn
	caller      relay.Caller
	fingerprint string
	// org is for a command without --org. It may be empty.
	org  string
	open atomic.Int32
}

// orgIn reads the one variable of the client's that counts.
func orgIn(env []string) (org string) {
	for _, pair := range env {
		if value, ok := strings.CutPrefix(pair, "ROOST_ORG="); ok {
			org = strings.ToLower(value)
		}
	}
	return org
}

// serve answers the child until its socket closes. It calls kill if the key ends first.
func (d *door) serve(ctx context.Context, kill func()) {
	var asked ask
	if !receive(d.control, &asked) {
		return
	}
	key, notice, err := d.Tokens.UseSSHKey(d.fingerprint, cmp.Or(string(asked.Org), d.org))
	if err != nil {
		d.send(answer{Error: err.Error()}, nil)
		return
	}
	d.caller.Principal, d.caller.Detail = key.Principal, maps.Clone(d.caller.Detail)
	d.caller.Detail["ssh_key"] = key.Name
	// The API cuts the child off at once. This is for one that waits for input instead.
	stop := context.AfterFunc(key.Valid(), func() { time.AfterFunc(farewell, kill) })
	context.AfterFunc(ctx, func() { stop() })
	d.send(answer{Notice: notice}, nil)
	for receive(d.control, &asked) {
		d.connect(ctx)
	}
}

func receive(control *net.UnixConn, message any) bool {
	text := make([]byte, maxMessage)
	n, err := control.Read(text)
	return err == nil && json.Unmarshal(text[:n], message) == nil
}

// send ignores errors, which mean that the child has ended.
func (d *door) send(a answer, rights []byte) {
	const most = maxMessage / 8 // even if each byte needs an escape
	a.Error, a.Notice = a.Error[:min(len(a.Error), most)], a.Notice[:min(len(a.Notice), most)]
	text, _ := json.Marshal(a)
	_, _, _ = d.control.WriteMsgUnix(text, rights, nil)
}

func (d *door) connect(ctx context.Context) {
	if d.open.Load() >= maxConnections {
		d.send(answer{Error: "the command has too many connections open"}, nil)
		return
	}
	own, other, err := socketPair(unix.SOCK_STREAM)
	if err == nil {
		defer other.Close()
		d.open.Add(1)
		err = d.Relay.Serve(ctx, d.caller, countedConn{own, sync.OnceFunc(func() { d.open.Add(-1) })})
	}
	if err != nil {
		d.send(answer{Error: "the server takes no more connections"}, nil)
		return
	}
	d.send(answer{}, unix.UnixRights(int(other.Fd())))
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
