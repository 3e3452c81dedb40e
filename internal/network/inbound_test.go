package network_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/network/namespace"
)

func TestDialAndHush(t *testing.T) {
	w := newWorld(t, network.Config{})
	g := w.attach(network.Spec{})
	listener, err := namespace.Open(g.Namespace(), func() (net.Listener, error) { return net.Listen("tcp4", ":80") })
	check(t, err)
	defer listener.Close()
	connect := func() (host, guest net.Conn) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		host, err := g.Dial(ctx, 80)
		check(t, err)
		guest, err = listener.Accept()
		check(t, err)
		t.Cleanup(func() { host.Close(); guest.Close() })
		return host, guest
	}
	read := func(conn net.Conn, limit time.Duration) error {
		_ = conn.SetReadDeadline(time.Now().Add(limit)) // the read fails too
		_, err := conn.Read(make([]byte, 1))
		return err
	}

	host, guest := connect()
	release, err := g.Hush()
	check(t, err)
	_, err = io.WriteString(host, "a")
	check(t, err)
	if err := read(guest, 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a hushed guest's read: %v", err)
	}
	check(t, release())
	check(t, read(guest, patience))

	// The server dies in a hush.
	_, err = g.Hush()
	check(t, err)
	check(t, g.Close())
	if err := read(host, patience); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a connection of a closed gateway: %v", err)
	}
	g.Gateway, err = w.network.Adopt(g.spec)
	check(t, err)
	connect()
}
