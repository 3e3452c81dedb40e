package ssh

import (
	"cmp"
	"context"
	"errors"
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
	h, err := s.dialHome(open, m.Node, url.Values{
		"fingerprint": {key.Fingerprint}, "token": {key.TokenID}, "machine": {m.Name},
		"client": {c.RemoteAddr().String()}, "server": {c.LocalAddr().String()},
	})
	if _, said := errors.AsType[*fault.Error](err); err != nil && (!said || errors.Is(err, cluster.ErrNodeDown)) {
		err = s.cfg.Router.Unanswered(m.Node, err)
	}
	if fault.KindOf(err) == fault.Unavailable {
		// That its node is down would give away a hidden machine.
		err = cmp.Or(key.Authorize(auth.Exec, guard.Target(m)), err)
	}
	return h, err
}

func (s *Server) dialHome(open context.Context, node string, params url.Values) (*home, error) {
	if err := s.cfg.Router.Reach(open, node); err != nil {
		return nil, err
	}
	stream, err := s.cfg.Cluster.Dial(open, node, service, params)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(open, func() { stream.Close() })
	line := &line{Conn: stream}
	conn, channels, requests, err := gossh.NewClientConn(line, node, &gossh.ClientConfig{
		HostKeyCallback: gossh.InsecureIgnoreHostKey(), // TLS has shown which node it is
	})
	if err != nil {
		return nil, err
	}
	go gossh.DiscardRequests(requests)
	return &home{Conn: conn, line: line, channels: channels, turn: make(slots, 1)}, nil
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
	if err := s.cfg.Router.CatchUp(ctx); err != nil {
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
	name := params.Get("machine")
	if _, err := s.cfg.Machines.Locate(ctx, machine.Ref{Org: key.Org, Name: name}); err != nil { // which takes in one that has just come
		return grant{}, err
	}
	m, err := s.authorize(ctx, key, name)
	return grant{caller: callerOf(key, client), fingerprint: key.Fingerprint, holder: holderOf(key), machine: m}, err
}

// handedOver is a stream from another node, with the addresses of the client's own connection.
type handedOver struct {
	net.Conn
	client, server netip.AddrPort
}

func (h handedOver) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(h.client) }
func (h handedOver) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(h.server) }
