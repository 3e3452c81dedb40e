package docker

import (
	"errors"
	"net"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/agent/listening"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// openingGrace is what the containers of a boot get to open their ports, once they run.
	openingGrace = 15 * time.Second
	probeTimeout = time.Second
)

// ErrOpening is for a port of Docker's whose container the boot has brought back, and
// which does not listen yet. Docker would accept a connection, and close it.
var ErrOpening = errors.New("the port's container does not listen yet")

// DialPort connects to one of the guest's own ports with dial, or returns ErrOpening.
func (s *Supervisor) DialPort(port int, dial func() (*net.TCPConn, error)) (*net.TCPConn, error) {
	if !s.opening.Load() {
		return dial()
	}
	// What holds after a connection was made need not have held for it, so the container
	// must listen before, and a port that has become Docker's meanwhile is tried again.
	target, proxied := s.containerBehind(port)
	if proxied {
		probe, err := net.DialTimeout("tcp", target, probeTimeout)
		if err != nil {
			return nil, ErrOpening
		}
		probe.Close()
		return dial()
	}
	conn, err := dial()
	if err != nil {
		return nil, err
	}
	held := s.Resuming() && s.daemonListensOn(port)
	if _, proxied := s.containerBehind(port); held || proxied {
		conn.Close()
		return nil, ErrOpening
	}
	return conn, nil
}

// daemonListensOn is true while a daemon that opens ports itself has yet to start their proxy.
func (s *Supervisor) daemonListensOn(port int) bool {
	ports, _ := new(listening.Monitor).List() // then the port is taken for another program's
	pid := s.runningDaemon()
	return pid != 0 && slices.ContainsFunc(ports, func(p wire.Port) bool { return p.Port == port && p.PID == pid })
}

// containerBehind returns the address to which a docker-proxy forwards the port.
func (s *Supervisor) containerBehind(port int) (address string, ok bool) {
	files, _ := filepath.Glob(s.path("/proc/[0-9]*/cmdline")) // the pattern is well formed
	for _, file := range files {
		text, _ := readFile(file) // the process may have ended
		if target, ok := proxyTarget(strings.Split(string(text), "\x00"), port); ok {
			return target, true
		}
	}
	return "", false
}

// proxyTarget returns the container's address, if args are those of a TCP port's docker-proxy.
func proxyTarget(args []string, port int) (address string, ok bool) {
	flag := func(name string) string {
		if i := slices.Index(args, name); i >= 0 && i+1 < len(args) {
			return args[i+1]
		}
		return ""
	}
	ok = path.Base(args[0]) == "docker-proxy" && flag("-proto") == "tcp" && flag("-host-port") == strconv.Itoa(port)
	return net.JoinHostPort(flag("-container-ip"), flag("-container-port")), ok
}
