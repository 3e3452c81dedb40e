package sdk

import (
	"net"
	"net/http"
	"os/exec"
	"testing"

	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/testnet"
)

// target is the server that a suite runs against.
type target struct {
	*devserver.Server
	// net is nil unless the server has a network of its own.
	net     *testnet.Net
	restart func() error
}

func startTarget(t *testing.T, options roosttest.Options) target {
	t.Helper()
	s := roosttest.Start(t, options).Server
	return target{Server: s, restart: s.Restart}
}

// node prepares Node.js to run on the server's host.
func (s target) node(t *testing.T, args ...string) *exec.Cmd {
	if s.net == nil {
		return exec.CommandContext(t.Context(), "node", args...)
	}
	return exec.CommandContext(t.Context(), "nsenter", append([]string{"--net=" + s.net.Namespace(), "node"}, args...)...)
}

func (s target) httpClient() *http.Client {
	if s.net == nil {
		return &http.Client{Transport: &http.Transport{}}
	}
	return s.net.HTTPClient()
}

// listen opens a port on the loopback of the server's host.
func (s target) listen(t *testing.T) net.Listener {
	t.Helper()
	if s.net != nil {
		return s.net.Listen("127.0.0.1:0")
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return l
}
