package login

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
)

// maxSessions is as many secrets as fit a cookie.
const maxSessions = 128

// A browser's sign-in is a session for each organization of its user, so that an
// admin sees it among that organization's tokens, and can revoke it there. Their
// secrets travel in one ticket.

// Sessions returns those of a ticket that are in force.
func (s *Service) Sessions(ticket string) (sessions []*auth.Grant) {
	for _, secret := range strings.SplitN(ticket, ".", maxSessions) {
		if g := s.config.Grants.Find(secret); g != nil && g.Kind == auth.Session {
			sessions = append(sessions, g)
		}
	}
	return sessions
}

// SignIn starts the sessions of a user whom Finish has returned.
func (s *Service) SignIn(ctx context.Context, user auth.User) (Ticket, error) {
	var secrets []string
	var expires time.Time
	members := s.config.Tokens.Memberships(user.ID)
	for _, m := range members[:min(len(members), maxSessions)] {
		session, secret, err := s.config.Grants.SignInMember(ctx, m)
		if err != nil {
			return Ticket{}, err
		}
		secrets, expires = append(secrets, secret), session.Expires
	}
	if len(secrets) == 0 {
		return Ticket{}, fault.New(fault.Forbidden, "You are no longer a member of any organization here.")
	}
	return Ticket{Value: strings.Join(secrets, "."), Expires: expires}, nil
}

// SignInWithToken starts a session that can do what a token can.
func (s *Service) SignInWithToken(ctx context.Context, from netip.Addr, token string) (Ticket, error) {
	holder, _ := s.config.Tokens.Check(ctx, token) // SignIn tells
	session, secret, err := s.config.Grants.SignIn(ctx, token)
	s.audit(from, journal.Entry{Org: holder.Org, Actor: holder.Actor(), Operation: "user.sign_in", Detail: journal.Detail{"method": "token"}}, err)
	if err != nil {
		return Ticket{}, err
	}
	return Ticket{Value: secret, Expires: session.Expires}, nil
}

// SignOut ends sessions.
func (s *Service) SignOut(ctx context.Context, from netip.Addr, sessions []*auth.Grant) (err error) {
	for _, session := range sessions {
		holder, _ := s.config.Grants.Holder(session) // one that has just ended is recorded without
		failure := s.config.Grants.SignOut(ctx, session)
		s.audit(from, journal.Entry{Org: session.Org, Actor: holder.Actor(), Operation: "user.sign_out"}, failure)
		err = errors.Join(err, failure)
	}
	return err
}
