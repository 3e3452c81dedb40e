package guest_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/link"
	"github.com/roostvm/roost/internal/wire"
)

// beforeSSH returns a client whose agent knows only how to start a command, and the
// commands that it starts. One with input gets to hear one message.
func beforeSSH(t *testing.T) (*guest.Client, <-chan wire.Command, <-chan wire.Message) {
	commands, heard := make(chan wire.Command, 1), make(chan wire.Message, 1)
	agent := link.NewAgent(func(conn net.Conn) {
		defer conn.Close()
		var req wire.Request
		answer := message(wire.KindError, `{"code":"ENOSYS"}`)
		reader := wire.NewReader(conn, wire.MaxRequest)
		if m, err := reader.Next(); err == nil && m.Decode(&req) == nil && req.Op == wire.OpStart {
			commands <- req.Command
			_, _ = conn.Write([]byte(started))
			if answer = exited; req.Command.Stdin {
				m, _ := reader.Next() // the test looks at it
				heard <- m
			}
		}
		_, _ = conn.Write([]byte(answer))
	})
	var serving sync.WaitGroup
	client := guest.New(func(context.Context) (net.Conn, error) {
		serving.Wait()
		ours, theirs := net.Pipe()
		serving.Go(func() { _ = agent.Serve(theirs) })
		return ours, nil
	})
	t.Cleanup(func() {
		client.Close()
		serving.Wait()
		agent.Close()
	})
	return client, commands, heard
}

func TestOldAgentRunsLoginsAndExplainsTheRest(t *testing.T) {
	c, commands, heard := beforeSSH(t)
	for _, tty := range []bool{true, false} {
		session, err := c.Login(t.Context(), wire.Command{TTY: tty, Login: &wire.Login{}})
		if err != nil {
			t.Fatal(err)
		}
		session.Close()
		// The limit kills descendants too, which on a terminal may be days of work.
		if got := <-commands; (got.MaxRunAfterDisconnect == 0) != tty {
			t.Errorf("with tty %v, the limit after a disconnect is %v", tty, got.MaxRunAfterDisconnect)
		}
	}
	endless, err := c.Login(t.Context(), wire.Command{Stdin: true, Login: &wire.Login{}})
	if err != nil {
		t.Fatal(err)
	}
	defer endless.Close()
	if err, m := endless.CloseStdout(), <-heard; err != nil || m.Kind != wire.KindSignal || string(m.Payload) != "PIPE" {
		t.Errorf("a command that nobody reads got %+v, %v", m, err)
	}
	_, sftpErr := c.Login(t.Context(), wire.Command{Login: &wire.Login{SFTP: true}})
	_, listenErr := c.Listen(t.Context(), wire.Socket{Private: true})
	_, dialErr := c.DialUnix(t.Context(), "/run/app.sock")
	for _, err := range []error{sftpErr, listenErr, dialErr} {
		if err == nil || !strings.Contains(err.Error(), "restart the machine") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAListenersAddressIsChecked(t *testing.T) {
	for _, answer := range []string{`{"port":65536}`, `{"port":-1}`, `{"path":"a\u0000b"}`, `{"path":"` + strings.Repeat("a", 200) + `"}`} {
		ctx, c := scripted(t, []byte(message(wire.KindReply, answer)))
		if _, err := c.Listen(ctx, wire.Socket{}); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("%.30s gives %v", answer, err)
		}
	}
}
