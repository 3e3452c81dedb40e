package docker

import (
	"net"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// openingGrace is what the containers of a boot get to open their ports, once they run.
	openingGrace = 15 * time.Second
	probeTimeout = time.Second
)

// Opening reports whether a port that accepts connections is Docker's, for a container
// that the boot has brought back and that does not listen yet. Docker would close each.
func (s *Supervisor) Opening(port int) bool {
	if !s.opening.Load() {
		return false
	}
	files, _ := filepath.Glob(s.path("/proc/[0-9]*/cmdline")) // the pattern is well formed
	for _, file := range files {
		text, _ := readFile(file) // the process may have ended
		if target, ok := proxyTarget(strings.Split(string(text), "\x00"), port); ok {
			conn, err := net.DialTimeout("tcp", target, probeTimeout)
			if err == nil {
				conn.Close()
			}
			return err != nil
		}
	}
	return false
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
