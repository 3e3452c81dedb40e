package ssh

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"sync"

	gossh "golang.org/x/crypto/ssh"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/relay"
)

// commandUser is the user name that leads to the command line, and to no machine.
const commandUser = "roost"

var (
	errUnknownKey = errors.New("unknown key")
	errKeyDeleted = fault.New(fault.Unauthorized, "the SSH key has been deleted")
)

// grant is what a connection may do.
type grant struct {
	caller      relay.Caller
	fingerprint string
	holder      string
	// machine is zero for the command line, whose commands choose among the key's places.
	machine machine.Info
	places  []auth.SSHKey
	// home is nil unless another node has the machine.
	home *home
}

type grantKey struct{}

func (g grant) permissions() *gossh.Permissions {
	return &gossh.Permissions{ExtraData: map[any]any{grantKey{}: g}}
}

// protocol returns the settings of one handshake. open ends with the connection.
func (s *Server) protocol(open context.Context) *gossh.ServerConfig {
	var client gossh.ServerPreAuthConn
	catchUp := sync.OnceValue(func() error { return s.cfg.Router.CatchUp(open) })
	refuse := func(err error) error {
		return &gossh.BannerError{Err: err, Message: ownLine(s.cfg.explain(s.running, err).message) + "\r\n"}
	}
	sound := gossh.SupportedAlgorithms() // the defaults still have SHA-1
	config := &gossh.ServerConfig{
		Config:                  gossh.Config{KeyExchanges: sound.KeyExchanges, Ciphers: sound.Ciphers, MACs: sound.MACs},
		PublicKeyAuthAlgorithms: sound.PublicKeyAuths,
		ServerVersion:           version,
		MaxAuthTries:            maxAuthTries,
		PreAuthConnCallback:     func(c gossh.ServerPreAuthConn) { client = c },
		// Anyone can offer anyone's key, so nothing is decided, told or recorded here.
		PublicKeyCallback: func(_ gossh.ConnMetadata, key gossh.PublicKey) (*gossh.Permissions, error) {
			if err := catchUp(); err != nil {
				return nil, refuse(err)
			}
			if len(s.cfg.Keys.SSHKeysOf(gossh.FingerprintSHA256(key))) == 0 {
				return nil, errUnknownKey
			}
			return &gossh.Permissions{}, nil
		},
		// After a refusal the client shows the reason, and tries its next key.
		VerifiedPublicKeyCallback: func(c gossh.ConnMetadata, key gossh.PublicKey, _ *gossh.Permissions, _ string) (*gossh.Permissions, error) {
			g, notice, err := s.admit(open, c, gossh.FingerprintSHA256(key))
			if notice != "" {
				_ = client.SendAuthBanner(ownLine(notice) + "\r\n") // the handshake fails with it
			}
			if err != nil {
				return nil, refuse(err)
			}
			return g.permissions(), nil
		},
	}
	config.AddHostKey(s.cfg.HostKey)
	return config
}

// admit decides on a client that has signed with a key.
func (s *Server) admit(open context.Context, c gossh.ConnMetadata, fingerprint string) (g grant, notice string, err error) {
	g = grant{fingerprint: fingerprint, places: s.cfg.Keys.SSHKeysOf(fingerprint)}
	if len(g.places) == 0 {
		return g, "", errKeyDeleted
	}
	key := g.places[0]
	g.holder = holderOf(g.places...)
	name, org, _ := strings.Cut(c.User(), "--")
	if c.User() != commandUser {
		// A key that is not in the organization has no log there to be refused in.
		if key, notice, err = s.cfg.Keys.UseSSHKey(fingerprint, org); err != nil {
			return g, "", err
		}
		g.holder = holderOf(key)
	}
	g.caller = callerOf(key, addressOf(c.RemoteAddr()))
	if err = s.checkRoom(fingerprint); err == nil && c.User() != commandUser {
		err = s.cfg.Machines.Reach(open, machine.Ref{Org: key.Org, Name: name}, func(m machine.Info) (err error) {
			if m.Node == s.cfg.Cluster.Name() {
				g.machine, err = s.authorize(open, key, name)
			} else {
				g.home, err = s.handOver(open, c, key, m)
			}
			return err
		})
	}
	if err != nil {
		s.auditRefusal(g.caller, name, err)
	}
	if fault.KindOf(err) == fault.NotFound {
		err = fault.New(fault.NotFound, "there is no machine %.80q; the user name in ssh NAME@HOST is the machine's, and ssh roost@HOST list shows yours", name)
	}
	return g, notice, err
}

// authorize decides on a machine of this node.
func (s *Server) authorize(ctx context.Context, key auth.SSHKey, name string) (machine.Info, error) {
	return guard.Guard{Machines: s.cfg.Machines}.Machine(ctx, key.Principal, auth.Exec, name)
}

func callerOf(key auth.SSHKey, from netip.AddrPort) relay.Caller {
	return relay.Caller{Principal: key.Principal, Via: journal.ViaSSH, Source: from.Addr().String(), Detail: journal.Detail{"fingerprint": key.Fingerprint}}
}

func (s *Server) checkRoom(fingerprint string) error {
	if s.census.add(fingerprint, 0) >= maxPerKey {
		return fault.Over(fault.Count{Limit: maxPerKey, Current: maxPerKey}, "this SSH key has %d connections, which is the limit; close some", maxPerKey)
	}
	return nil
}

// auditRefusal records as refused what the client was told is missing and is only hidden.
func (s *Server) auditRefusal(caller relay.Caller, name string, err error) {
	f := s.cfg.explain(s.running, err)
	if fault.KindOf(err) == fault.NotFound {
		if _, missing := s.cfg.Machines.Locate(s.running, machine.Ref{Org: caller.Principal.Org, Name: name}); missing == nil {
			f.outcome = journal.Refused
		}
	}
	e := entryOf(caller, name, opConnect)
	e.Outcome, e.Error = f.outcome, f.code
	s.cfg.Journal.Audit(e)
}
