package ssh

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"

	gossh "golang.org/x/crypto/ssh"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/machine"
)

// service is where a node takes over a client that another has authenticated. The two
// speak SSH to each other, so the machine's node serves it like any other client.
const service = "ssh"

// home is the connection to the node that has a client's machine.
type home struct {
	gossh.Conn
	line     *line
	channels <-chan gossh.NewChannel
	// turn is held while a request waits for its answer.
	turn slots
}

// handOver has the machine's node decide on a client. The result is closed when open ends.
func (s *Server) handOver(open context.Context, c gossh.ConnMetadata, key auth.SSHKey, m machine.Info) (*home, error) {
	stream, err := s.cfg.Cluster.Dial(open, m.Node, service, url.Values{
		"fingerprint": {key.Fingerprint}, "token": {key.TokenID}, "machine": {m.Name},
		"client": {c.RemoteAddr().String()}, "server": {c.LocalAddr().String()},
	})
	if err == nil {
		h := &home{line: &line{Conn: stream}, turn: make(slots, 1)}
		context.AfterFunc(open, func() { stream.Close() })
		var requests <-chan *gossh.Request
		h.Conn, h.channels, requests, err = gossh.NewClientConn(h.line, m.Node, &gossh.ClientConfig{
			HostKeyCallback: gossh.InsecureIgnoreHostKey(), // TLS has shown which node it is
		})
		if err == nil {
			go gossh.DiscardRequests(requests)
			return h, nil
		}
	}
	if kind := fault.KindOf(err); kind != fault.Unavailable && kind != fault.Internal {
		return nil, err
	}
	// That its node is down would give away a hidden machine.
	if refused := key.Authorize(auth.Exec, guard.Target(m)); refused != nil {
		return nil, refused
	}
	if fault.KindOf(err) == fault.Internal {
		err = errHomeLost
	}
	return nil, fault.New(fault.Unavailable, "%q cannot be reached: %s", m.Name, s.cfg.explain(open, err).message)
}

// takeOver serves a client of another node, which records a refusal.
func (s *Server) takeOver(w http.ResponseWriter, r *http.Request) {
	if !s.enter() {
		cluster.Refuse(w, errStopping)
		return
	}
	defer s.serving.Done()
	params := r.URL.Query()
	client, _ := netip.ParseAddrPort(params.Get("client")) // a node has written both
	server, _ := netip.ParseAddrPort(params.Get("server"))
	g, err := s.admitFromNode(r.Context(), params, client)
	if err != nil {
		cluster.Refuse(w, err)
		return
	}
	stream, err := cluster.Accept(w)
	if err != nil {
		return
	}
	defer stream.Close()
	protocol := &gossh.ServerConfig{
		NoClientAuth:         true,
		NoClientAuthCallback: func(gossh.ConnMetadata) (*gossh.Permissions, error) { return g.permissions(), nil },
	}
	protocol.AddHostKey(s.cfg.HostKey)
	if c, err := s.handshake(handedOver{stream, client, server}, protocol); err == nil {
		c.serve()
	}
}

// enter adds to serving, unless the server is stopping.
func (s *Server) enter() bool {
	s.stopping.Lock()
	defer s.stopping.Unlock()
	if s.running.Err() != nil {
		return false
	}
	s.serving.Add(1)
	return true
}

func (s *Server) admitFromNode(ctx context.Context, params url.Values, client netip.AddrPort) (grant, error) {
	if err := s.catchUp(ctx); err != nil {
		return grant{}, err
	}
	places := s.cfg.Keys.SSHKeysOf(params.Get("fingerprint"))
	i := slices.IndexFunc(places, func(k auth.SSHKey) bool { return k.TokenID == params.Get("token") })
	if i < 0 {
		return grant{}, errKeyDeleted
	}
	key := places[i]
	if err := s.checkRoom(key.Fingerprint); err != nil {
		return grant{}, err
	}
	m, err := s.authorize(ctx, key, params.Get("machine"))
	return grant{caller: callerOf(key, client), fingerprint: key.Fingerprint, holder: holderOf(key), machine: m}, err
}

// handedOver is a stream from another node, with the addresses of the client's own connection.
type handedOver struct {
	net.Conn
	client, server netip.AddrPort
}

func (h handedOver) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(h.client) }
func (h handedOver) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(h.server) }
