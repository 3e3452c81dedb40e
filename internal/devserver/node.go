package devserver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/roostvm/roost/internal/cluster/watchdog"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/setup"
)

// NodeOptions describes one node.
type NodeOptions struct {
	// Args are more flags for its join and its server, such as --role and --region.
	Args []string
	// Env is added to the server's environment.
	Env []string
	// Port is the API's, by default 7700.
	Port int
}

// Node is a host of a Cluster. Its clients connect from inside its namespace, so no fault of
// the network keeps them from it. Kill, Stop and Restart concern only its server.
type Node struct {
	*Server
	// Addr is its address on the cluster's network, where it listens as on its loopback.
	Name, Addr string
	// Namespace is the path of its network namespace, and HTTP a client that dials there.
	Namespace string
	HTTP      *http.Client

	host host
}

func newNode(h host, cluster ClusterOptions, own NodeOptions) (*Node, error) {
	n := &Node{Name: h.name, Addr: h.addr, Namespace: h.namespace(), host: h}
	n.HTTP = &http.Client{Transport: &http.Transport{DialContext: n.DialContext}}
	err := h.create()
	if err != nil {
		return nil, err
	}
	ssh := strconv.Itoa(config.DefaultSSHPort)
	n.Server, err = prepare(Options{
		Isolation: cluster.Isolation, Dev: cluster.Dev, Namespace: n.Namespace, HTTP: n.HTTP,
		Args: slices.Concat(cluster.Args, own.Args), Env: slices.Concat([]string{"ROOST_SSH_LISTEN=:" + ssh}, cluster.Env, own.Env),
	})
	if err != nil {
		return nil, err
	}
	n.listen = ":" + strconv.Itoa(cmp.Or(own.Port, 7700))
	return n, nil
}

// DialContext dials a numeric address from the node's namespace.
func (n *Node) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return dialIn(ctx, n.Namespace, network, address)
}

// Command prepares the CLI to run on this node's host.
func (n *Node) Command(args ...string) *exec.Cmd {
	direct := n.Server.Command(args...)
	line := inNamespace(n.Namespace, direct.Args)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Env = direct.Env
	return cmd
}

// Join runs "roost node join" without the start. args come after the node's own.
func (n *Node) Join(token string, args ...string) error {
	cmd := n.Command(slices.Concat([]string{"node", "join", "-", "--no-start", "--node-name", n.Name}, n.options.Args, args)...)
	cmd.Stdin = strings.NewReader(token)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("roost node join: %w: %s", err, bytes.TrimSpace(out))
	}
	return nil
}

// Start heals the node's network, starts its server unless that runs, and waits until it serves.
func (n *Node) Start() error {
	err := errors.Join(n.Heal(), n.Continue())
	if err == nil && !n.Running() {
		n.HTTP.CloseIdleConnections()
		err = n.start(n.listen)
	}
	if err == nil {
		err = n.AwaitServing()
	}
	if err == nil && n.Client == nil {
		err = n.connect()
		n.SSH = net.JoinHostPort(n.Addr, strconv.Itoa(config.DefaultSSHPort))
	}
	return err
}

// AwaitServing waits for a server that has started to have its lease, and for its API if it has one.
func (n *Node) AwaitServing() error {
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		switch serving := setup.Waiting(n.Data) == "" && n.healthy(); {
		case !n.Running():
			return fmt.Errorf("the server of %s has ended:\n%s", n.Name, n.Log())
		case serving:
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("%s does not serve:\n%s", n.Name, n.Log())
		}
	}
}

func (n *Node) hasAPI() bool {
	_, err := os.Stat(n.Data.URLFile())
	return err == nil
}

func (n *Node) healthy() bool {
	if !n.hasAPI() {
		return true
	}
	response, err := (&http.Client{Transport: n.HTTP.Transport, Timeout: patience}).Get("http://127.0.0.1" + n.listen + "/healthz")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (n *Node) signal(signal syscall.Signal) error {
	if !n.Running() {
		return nil
	}
	return syscall.Kill(n.PID(), signal)
}

// Suspend sends SIGSTOP to the server alone.
func (n *Node) Suspend() error { return n.signal(syscall.SIGSTOP) }

// Continue undoes Suspend.
func (n *Node) Continue() error { return n.signal(syscall.SIGCONT) }

// CutDatabase makes the node's packets for PostgreSQL vanish.
func (n *Node) CutDatabase() error { return n.host.lose(DatabaseAddr, true) }

// CutOff makes all packets to and from the node vanish.
func (n *Node) CutOff() error { return n.host.plug(false) }

// Heal undoes CutDatabase and CutOff.
func (n *Node) Heal() error { return errors.Join(n.host.lose(DatabaseAddr, false), n.host.plug(true)) }

// PowerOff ends the server, the watchdog and the machines without a word to anyone, and drops
// their mounts. What has been written stays, synced or not.
func (n *Node) PowerOff() error {
	err := n.CutOff()
	n.Kill()
	return errors.Join(err, setup.Release(context.Background(), n.Data))
}

// WatchdogPID is 0 if the node has none.
func (n *Node) WatchdogPID() int { return watchdog.PID(n.Data) }
