package ssh

import (
	"errors"
	"strings"

	gossh "golang.org/x/crypto/ssh"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/relay"
)

// commandUser is the user name that leads to the command line, and to no machine.
const commandUser = "roost"

var errUnknownKey = errors.New("unknown key")

// grant is what a connection may do.
type grant struct {
	caller      relay.Caller
	fingerprint string
	holder      string
	// machine is zero for the command line, whose commands choose among the key's places.
	machine machine.Info
	places  []auth.SSHKey
}

type grantKey struct{}

// protocol returns the settings of one handshake.
func (s *Server) protocol() *gossh.ServerConfig {
	var client gossh.ServerPreAuthConn
	sound := gossh.SupportedAlgorithms() // the defaults still have SHA-1
	config := &gossh.ServerConfig{
		Config:                  gossh.Config{KeyExchanges: sound.KeyExchanges, Ciphers: sound.Ciphers, MACs: sound.MACs},
		PublicKeyAuthAlgorithms: sound.PublicKeyAuths,
		ServerVersion:           version,
		MaxAuthTries:            maxAuthTries,
		PreAuthConnCallback:     func(c gossh.ServerPreAuthConn) { client = c },
		// Anyone can offer anyone's key, so nothing is decided, told or recorded here.
		PublicKeyCallback: func(_ gossh.ConnMetadata, key gossh.PublicKey) (*gossh.Permissions, error) {
			if len(s.cfg.Keys.SSHKeysOf(gossh.FingerprintSHA256(key))) == 0 {
				return nil, errUnknownKey
			}
			return &gossh.Permissions{}, nil
		},
		// After a refusal the client shows the reason, and tries its next key.
		VerifiedPublicKeyCallback: func(c gossh.ConnMetadata, key gossh.PublicKey, _ *gossh.Permissions, _ string) (*gossh.Permissions, error) {
			g, notice, err := s.admit(c, gossh.FingerprintSHA256(key))
			if notice != "" {
				_ = client.SendAuthBanner(ownLine(notice) + "\r\n") // the handshake fails with it
			}
			if err != nil {
				return nil, &gossh.BannerError{Err: err, Message: ownLine(s.cfg.explain(s.running, err).message) + "\r\n"}
			}
			return &gossh.Permissions{ExtraData: map[any]any{grantKey{}: g}}, nil
		},
	}
	config.AddHostKey(s.cfg.HostKey)
	return config
}

// admit decides on a client that has signed with a key.
func (s *Server) admit(c gossh.ConnMetadata, fingerprint string) (g grant, notice string, err error) {
	g = grant{fingerprint: fingerprint, places: s.cfg.Keys.SSHKeysOf(fingerprint)}
	if len(g.places) == 0 {
		return g, "", fault.New(fault.Unauthorized, "the SSH key has been deleted")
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
	g.caller = relay.Caller{
		Principal: key.Principal, Via: journal.ViaSSH, Source: addressOf(c.RemoteAddr()).Addr().String(),
		Detail: journal.Detail{"fingerprint": fingerprint},
	}
	if s.census.add(fingerprint, 0) >= maxPerKey {
		err = fault.Over(fault.Count{Limit: maxPerKey, Current: maxPerKey}, "this SSH key has %d connections, which is the limit; close some", maxPerKey)
	} else if c.User() != commandUser {
		g.machine, err = s.cfg.Guard.Machine(s.running, key.Principal, auth.Exec, name)
	}
	if err != nil {
		s.auditRefusal(g.caller, name, err)
	}
	if fault.KindOf(err) == fault.NotFound {
		err = fault.New(fault.NotFound, "there is no machine %.80q; the user name in ssh NAME@HOST is the machine's, and ssh roost@HOST list shows yours", name)
	}
	return g, notice, err
}

// auditRefusal records as refused what the client was told is missing and is only hidden.
func (s *Server) auditRefusal(caller relay.Caller, name string, err error) {
	f := s.cfg.explain(s.running, err)
	if fault.KindOf(err) == fault.NotFound {
		if _, missing := s.cfg.Guard.Machines.Get(s.running, machine.Ref{Org: caller.Principal.Org, Name: name}); missing == nil {
			f.outcome = journal.Refused
		}
	}
	e := entryOf(caller, name, opConnect)
	e.Outcome, e.Error = f.outcome, f.code
	s.cfg.Journal.Audit(e)
}
