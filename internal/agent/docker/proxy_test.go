package docker

import (
	"errors"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
)

func listen(t *testing.T, address string) *net.TCPListener {
	t.Helper()
	l, err := net.Listen("tcp4", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l.(*net.TCPListener)
}

func portOf(l net.Listener) int { return l.Addr().(*net.TCPAddr).Port }

func dialer(l net.Listener, then func()) func() (*net.TCPConn, error) {
	to := l.Addr().(*net.TCPAddr)
	return func() (*net.TCPConn, error) {
		defer then()
		return net.DialTCP("tcp4", nil, to)
	}
}

// showProxy makes the supervisor see a docker-proxy from one port to another on 127.0.0.2.
func showProxy(t *testing.T, s *Supervisor, from, to int) {
	t.Helper()
	args := []string{"/usr/sbin/docker-proxy", "-proto", "tcp", "-host-port", strconv.Itoa(from), "-container-ip", "127.0.0.2", "-container-port", strconv.Itoa(to)}
	err := errors.Join(os.MkdirAll(s.path("/proc/7"), 0o755), os.WriteFile(s.path("/proc/7/cmdline"), []byte(strings.Join(args, "\x00")), 0o644))
	if err != nil {
		t.Fatal(err)
	}
}

func wantDial(t *testing.T, s *Supervisor, port int, dial func() (*net.TCPConn, error), want error) {
	t.Helper()
	conn, err := s.DialPort(port, dial)
	if err == nil {
		conn.Close()
	}
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestNoConnectionIsKeptThatPrecedesItsContainer(t *testing.T) {
	s := New(Config{Root: t.TempDir()})
	s.opening.Store(true)
	proxy := listen(t, "127.0.0.1:0")
	port := portOf(proxy)
	plain := dialer(proxy, func() {})
	container := func() { listen(t, "127.0.0.2:"+strconv.Itoa(port)) }

	wantDial(t, s, port, plain, nil) // it is not Docker's
	wantDial(t, s, port, dialer(proxy, func() { showProxy(t, s, port, port) }), ErrOpening)
	// The container would listen just after the proxy has turned this one away.
	wantDial(t, s, port, dialer(proxy, container), ErrOpening)

	s.opening.Store(false)
	wantDial(t, s, port, plain, nil)
	s.opening.Store(true)
	container()
	wantDial(t, s, port, plain, nil)
}

func TestAPortThatOnlyTheDaemonHoldsIsOpening(t *testing.T) {
	l := listen(t, "127.0.0.1:0")
	port, dial := portOf(l), dialer(l, func() {})
	file, err := l.File()
	if err != nil {
		t.Fatal(err)
	}
	s, _ := startByHand(t, "true", file)
	if err := errors.Join(file.Close(), l.Close()); err != nil {
		t.Fatal(err)
	}
	s.opening.Store(true)
	s.booted.Store(true)
	wantDial(t, s, port, dial, ErrOpening)
	close(s.resumed)
	wantDial(t, s, port, dial, nil)
}
