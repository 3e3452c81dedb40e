// Package ssh is the SSH server. The protocol ends on the host, so no sshd runs in a
// guest: a connection's user name says which machine it is for, and each of its channels
// becomes a call to that machine's agent. If another node has the machine, the channels
// are passed on to that node's server.
package ssh

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	gossh "golang.org/x/crypto/ssh"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/machine"
)

const (
	// version starts as OpenSSH's does, since only to such a server does ssh say that its
	// stdout has been closed. Without that, "ssh NAME@HOST yes | head" would never end.
	version = "SSH-2.0-OpenSSH_compatible roost"
	// handshakeLimit leaves a person time to compare the host key and type a passphrase.
	handshakeLimit = 2 * time.Minute
	// maxAuthTries allows for an agent that holds many keys.
	maxAuthTries = 20
	// acceptPause is for a host that is out of descriptors.
	acceptPause = 100 * time.Millisecond
)

var errStopping = fault.New(fault.Unavailable, "the server is shutting down; connect again when it is back")

// Keys is what a Server asks of *auth.Tokens.
type Keys interface {
	SSHKeysOf(fingerprint string) []auth.SSHKey
	UseSSHKey(fingerprint, org string) (_ auth.SSHKey, notice string, _ error)
}

// Config is what a Server needs.
type Config struct {
	HostKey  gossh.Signer
	Keys     Keys
	Guard    guard.Guard
	Machines *machine.Manager
	// Cluster is nil on a single host.
	Cluster *cluster.Cluster
	Router  *forward.Router
	// Commands serves a session of the user name roost, and returns its exit status. It
	// must return once its context has ended. It may be nil.
	Commands func(context.Context, Command) int
	Journal  *journal.Journal
	// Arguments keeps whole command lines in the audit log.
	Arguments bool
	// Timeout is how long a client may leave probes unanswered. Zero means for ever.
	Timeout time.Duration
	Log     *slog.Logger
}

// Server serves SSH on one listener, and to the other nodes.
type Server struct {
	cfg      Config
	listener net.Listener
	lobby    lobby
	// census has the connections by key, and shares the channels by holder.
	census, shares census
	running        context.Context
	stop           context.CancelCauseFunc
	// stopping keeps serving from growing once Close waits for it.
	stopping sync.Mutex
	serving  sync.WaitGroup
}

// Start serves on a listener, which it takes over and which may be nil. Call Close.
func Start(listener net.Listener, cfg Config) *Server {
	s := &Server{cfg: cfg, listener: listener}
	s.running, s.stop = context.WithCancelCause(context.Background())
	cfg.Cluster.Handle(service, http.HandlerFunc(s.takeOver))
	if listener != nil {
		s.serving.Go(s.accept)
	}
	return s
}

// Close tells the clients, ends their connections, and waits for that.
func (s *Server) Close() {
	s.stopping.Lock()
	s.stop(errStopping)
	s.stopping.Unlock()
	if s.listener != nil {
		s.listener.Close()
	}
	s.serving.Wait()
}

func (s *Server) accept() {
	for failing := false; ; {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			if !failing {
				s.cfg.Log.Warn("cannot accept SSH connections", "error", err)
			}
			failing = true
			time.Sleep(acceptPause)
			continue
		}
		failing = false
		leave := s.lobby.enter(conn)
		s.serving.Go(func() {
			defer conn.Close()
			open, cancel := context.WithCancel(s.running)
			defer cancel()
			c, err := s.handshake(conn, s.protocol(open))
			// A failure is a stranger's, who could fill any log.
			if leave(); err == nil {
				c.serve()
			}
		})
	}
}

func (s *Server) handshake(conn net.Conn, protocol *gossh.ServerConfig) (*connection, error) {
	defer context.AfterFunc(s.running, func() { conn.Close() })()
	if err := conn.SetDeadline(time.Now().Add(handshakeLimit)); err != nil {
		return nil, err
	}
	line := &line{Conn: conn}
	secure, channels, requests, err := gossh.NewServerConn(line, protocol)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Time{}) // a closed connection ends by itself
	return &connection{
		Config: &s.cfg, server: s, line: line, secure: secure, channels: channels, requests: requests,
		grant: secure.Permissions.ExtraData[grantKey{}].(grant),
	}, nil
}
