package login

import (
	"context"
	"errors"
	"net/netip"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/journal"
)

// maxSessions is as many secrets as fit a cookie.
const maxSessions = 128

// A browser's sign-in is a session for each organization of its user, so that an
// admin sees it among that organization's tokens, and can revoke it there. Their
// secrets travel in one ticket.

// Sessions returns those of a ticket that are in force.
func (s *Service) Sessions(ticket string) []*auth.Grant { return s.find(ticket, auth.Session) }

func (s *Service) find(ticket string, kind auth.GrantKind) (sessions []*auth.Grant) {
	for _, secret := range strings.SplitN(ticket, ".", maxSessions) {
		if g := s.config.Grants.Find(secret, kind); g != nil {
			sessions = append(sessions, g)
		}
	}
	return sessions
}

// SignIn starts the sessions of a user whom Finish has returned.
func (s *Service) SignIn(ctx context.Context, user auth.User) (Ticket, error) {
	members := s.config.Tokens.Memberships(user.ID)
	if len(members) == 0 {
		return Ticket{}, errNoMembership
	}
	sessions, ticket, err := startEach(members[:min(len(members), maxSessions)], func(m auth.Member) (*auth.Grant, string, error) {
		return s.config.Grants.SignInMember(ctx, m)
	})
	if err != nil {
		return Ticket{}, err
	}
	return Ticket{Value: ticket, Expires: sessions[len(sessions)-1].Expires}, nil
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
func (s *Service) SignOut(ctx context.Context, from netip.Addr, sessions []*auth.Grant) error {
	return s.signOut(ctx, from, journal.ViaURL, sessions, s.config.Grants.SignOut)
}

// Supersede ends the sessions of a browser that has signed in anew.
func (s *Service) Supersede(ctx context.Context, from netip.Addr, sessions []*auth.Grant) error {
	return s.signOut(ctx, from, journal.ViaURL, sessions, s.config.Grants.Supersede)
}

func (s *Service) signOut(ctx context.Context, from netip.Addr, via string, sessions []*auth.Grant, end func(context.Context, *auth.Grant) error) (err error) {
	for _, session := range sessions {
		if session.Valid().Err() != nil {
			continue // it has ended with an earlier one
		}
		holder := s.holderOf(session)
		failure := end(ctx, session)
		s.audit(from, journal.Entry{Org: session.Org, Actor: holder.Actor(), Via: via, Operation: "user.sign_out"}, failure)
		err = errors.Join(err, failure)
	}
	return err
}
