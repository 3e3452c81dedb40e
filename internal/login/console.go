package login

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
)

// Browser is what a browser that comes to the console holds.
type Browser struct {
	From netip.Addr
	// Console are the sessions of its key, and URLs those of its cookie.
	Console, URLs []*auth.Grant
	// AtOwnHost says that it is where the cookie for private URLs is kept.
	AtOwnHost bool
}

// Admission is what a browser is to keep. It keeps what it has in place of an empty part.
type Admission struct {
	// Key must never go in a cookie, and nothing in URLs leads to it.
	Key  string
	URLs Ticket
}

// ConsoleSessions returns those of a console's key that are in force.
func (s *Service) ConsoleSessions(key string) []*auth.Grant { return s.find(key, auth.Console) }

// EnterWithToken signs a browser in to the console as the holder of a token.
func (s *Service) EnterWithToken(ctx context.Context, b Browser, token string) (a Admission, _ error) {
	holder, err := s.config.Tokens.Check(ctx, token)
	if err == nil {
		a, err = s.enter(ctx, b, []auth.Principal{holder})
	}
	s.auditEntry(b, holder, "token", err)
	return a, err
}

func (s *Service) auditEntry(b Browser, holder auth.Principal, method string, err error) {
	s.audit(b.From, journal.Entry{
		Org: holder.Org, Actor: holder.Actor(), Via: journal.ViaConsole, Operation: "user.sign_in", Detail: journal.Detail{"method": method},
	}, err)
}

// enterAsMember gives a browser a session in each of a user's organizations.
func (s *Service) enterAsMember(ctx context.Context, b Browser, userID string) (Admission, error) {
	var holders []auth.Principal
	members := s.config.Tokens.Memberships(userID)
	for _, m := range members[:min(len(members), maxSessions)] {
		holder, err := s.config.Grants.BrowserToken(ctx, m)
		if err != nil {
			return Admission{}, err
		}
		holders = append(holders, holder)
	}
	if len(holders) == 0 {
		return Admission{}, errNoMembership
	}
	return s.enter(ctx, b, holders)
}

// enter ends what the browser had, which it could no longer sign out of. If that is the
// very token's sign-in, it stays, and so do the terminals in the browser's other tabs.
func (s *Service) enter(ctx context.Context, b Browser, holders []auth.Principal) (a Admission, err error) {
	sessions, ending := b.Console, b.URLs
	if len(sessions) == 1 && len(holders) == 1 && s.holderOf(sessions[0]).TokenID == holders[0].TokenID {
		if slices.ContainsFunc(b.URLs, func(g *auth.Grant) bool { return g.Within(sessions[0]) }) {
			return a, nil
		}
	} else {
		ending = slices.Concat(b.Console, b.URLs)
		sessions, a.Key, err = startEach(holders, func(p auth.Principal) (*auth.Grant, string, error) { return s.config.Grants.OpenConsole(ctx, p) })
	}
	if err == nil && b.AtOwnHost {
		a.URLs.Expires = sessions[0].Expires
		_, a.URLs.Value, err = startEach(sessions, func(g *auth.Grant) (*auth.Grant, string, error) { return s.config.Grants.SessionWithin(ctx, g) })
	}
	if err == nil {
		err = s.signOut(ctx, b.From, journal.ViaConsole, ending, s.config.Grants.Supersede)
	}
	return a, err
}

// LeaveConsole is SignOut, from the console.
func (s *Service) LeaveConsole(ctx context.Context, from netip.Addr, sessions []*auth.Grant) error {
	return s.signOut(ctx, from, journal.ViaConsole, sessions, s.config.Grants.SignOut)
}

// holderOf is zero for a session that has just ended.
func (s *Service) holderOf(session *auth.Grant) auth.Principal {
	holder, _ := s.config.Grants.Holder(session)
	return holder
}

var errNoMembership = fault.New(fault.Forbidden, "You are no longer a member of any organization here.")

// startEach returns a session for each item, and their secrets as one text.
func startEach[T any](items []T, start func(T) (*auth.Grant, string, error)) (sessions []*auth.Grant, ticket string, _ error) {
	var secrets []string
	for _, item := range items {
		session, secret, err := start(item)
		if err != nil {
			return nil, "", err
		}
		sessions, secrets = append(sessions, session), append(secrets, secret)
	}
	return sessions, strings.Join(secrets, "."), nil
}
