package vm

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// maxMessage bounds what is read from a QEMU that its guest may have taken over.
const maxMessage = 64 << 10

// monitor is one conversation in QEMU's machine protocol. QEMU holds one at a time.
type monitor struct {
	ctx     context.Context
	conn    *net.UnixConn
	lines   *bufio.Scanner
	unwatch func() bool
	lastID  int64
	// stopped says that this conversation has stopped the guest, and not resumed it.
	stopped bool
	// version is QEMU's, from its greeting.
	version string
	// portOpen is set once QEMU has told that the guest opened the agent's port.
	portOpen bool
}

type request struct {
	Execute   string `json:"execute"`
	Arguments any    `json:"arguments,omitempty"`
	ID        int64  `json:"id"`
}

// message is a greeting, a reply or an event.
type message struct {
	QMP *struct {
		Version struct {
			QEMU struct{ Major, Minor, Micro int }
		}
	}
	ID     int64
	Return json.RawMessage
	Error  *struct{ Desc string }
	Event  string
}

// dial connects to a socket that QEMU listens on, with a backlog of one.
func dial(ctx context.Context, path string) (net.Conn, error) {
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
		if !errors.Is(err, unix.EAGAIN) {
			return conn, err
		}
		if err := sleep(ctx, 5*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// openMonitor begins a conversation that fails as soon as ctx ends.
func openMonitor(ctx context.Context, path string) (*monitor, error) {
	conn, err := dial(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("reach QEMU: %w", err)
	}
	m := &monitor{
		conn:  conn.(*net.UnixConn),
		lines: bufio.NewScanner(conn),
		// QEMU may send the reply to an abandoned request on the next connection.
		lastID: time.Now().UnixMicro(),
	}
	m.watch(ctx)
	m.lines.Buffer(nil, maxMessage)
	if err := m.await(func(message) bool { return m.version != "" }); err != nil {
		m.close()
		return nil, fmt.Errorf("read QEMU's greeting: %w", err)
	}
	if err := m.run("qmp_capabilities", nil, nil); err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

// watch makes the conversation fail as soon as ctx ends, until unwatch is called.
func (m *monitor) watch(ctx context.Context) {
	m.ctx, m.unwatch = ctx, context.AfterFunc(ctx, func() { m.conn.Close() })
}

func (m *monitor) close() {
	m.unwatch()
	m.conn.Close()
}

// run executes a command, passing files with it, and decodes its reply into
// result unless that is nil.
func (m *monitor) run(command string, arguments, result any, files ...*os.File) error {
	m.lastID++
	if err := m.send(request{command, arguments, m.lastID}, files); err != nil {
		return fmt.Errorf("QEMU %s: %w", command, m.cause(err))
	}
	var reply message
	err := m.await(func(msg message) bool {
		reply = msg
		return msg.ID == m.lastID
	})
	switch {
	case err == nil && reply.Error != nil:
		err = fmt.Errorf("%.500q", reply.Error.Desc)
	case err == nil && result != nil:
		err = json.Unmarshal(reply.Return, result)
	}
	if err != nil {
		return fmt.Errorf("QEMU %s: %w", command, err)
	}
	return nil
}

func (m *monitor) send(req request, files []*os.File) error {
	text, err := json.Marshal(req)
	if err != nil {
		return err
	}
	var rights []byte
	for _, file := range files {
		rights = append(rights, unix.UnixRights(int(file.Fd()))...)
	}
	_, _, err = m.conn.WriteMsgUnix(text, rights, nil)
	return err
}

// await reads messages until done accepts one.
func (m *monitor) await(done func(message) bool) error {
	for m.lines.Scan() {
		var msg message
		if err := json.Unmarshal(m.lines.Bytes(), &msg); err != nil {
			return m.cause(err)
		}
		if msg.QMP != nil {
			v := msg.QMP.Version.QEMU
			m.version = fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Micro)
		}
		// There is one port, and its first change is to open.
		m.portOpen = m.portOpen || msg.Event == "VSERPORT_CHANGE"
		if done(msg) {
			return nil
		}
	}
	if err := m.lines.Err(); err != nil {
		return m.cause(err)
	}
	return m.cause(io.ErrUnexpectedEOF)
}

// cause prefers the end of the context to the broken connection that follows it.
func (m *monitor) cause(err error) error {
	if m.ctx.Err() != nil {
		return m.ctx.Err()
	}
	return err
}
