package agent_test

import (
	"io"
	"net"
	"os"
	"slices"
	"testing"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

// echoAt serves on a free port of a loopback address.
func echoAt(t *testing.T, address string) (port int) {
	t.Helper()
	listener, err := net.Listen("tcp", address+":0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				// The wrappers keep the copy from opening pipes of its own.
				_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, 64))
			}()
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

func (m *machine) wantEcho(conn *guest.Conn) {
	m.t.Helper()
	defer conn.Close()
	check(m.t, second(io.WriteString(conn, "hello")), conn.CloseWrite())
	got, err := io.ReadAll(conn)
	check(m.t, err)
	want(m.t, string(got), "hello")
}

func TestDialFindsTheAddressOfAPort(t *testing.T) {
	m := newMachine(t)
	port := echoAt(t, "127.0.0.9")
	ports, err := m.Ports(m.ctx)
	check(t, err)
	want(t, slices.Contains(ports, wire.Port{Port: port, Address: "127.0.0.9", PID: os.Getpid()}), true)

	conn, err := m.Dial(m.ctx, "", port)
	check(t, err)
	m.cut() // as a snapshot does
	m.wantEcho(conn)
	wantCode(t, second(m.Dial(m.ctx, "", 65536)), "EINVAL")
}

func TestOpenConnectionsLeaveRoomForCommands(t *testing.T) {
	const limit = 1024
	m := newMachine(t)
	port := echoAt(t, "127.0.0.1")
	conns := make([]*guest.Conn, limit)
	for i := range conns {
		var err error
		conns[i], err = m.Dial(m.ctx, "", port)
		check(t, err)
	}
	wantCode(t, second(m.Dial(m.ctx, "", port)), "EAGAIN")
	want(t, m.run(sh("echo room")).stdout, "room\n")
	check(t, m.Sync(m.ctx))

	m.wantEcho(conns[0])
	conn, err := m.Dial(m.ctx, "", port)
	check(t, err)
	m.wantEcho(conn)
}
