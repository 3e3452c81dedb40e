package login

import (
	"cmp"
	"context"
	"net/netip"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
)

// A terminal asks, and shows a code. Its user signs in with any browser, types the
// code, and answers. No link holds the code, so a click alone approves nothing.

const maxName = 64

// TokenLifetime is how long a terminal's token lasts.
func (s *Service) TokenLifetime() time.Duration { return s.config.TokenLifetime }

// isHostName leaves a stranger no way to write a sentence on the page that asks for approval.
func isHostName(text string) bool {
	return len(text) <= maxName && strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789-_.") == ""
}

// Ask starts a terminal's login. The secret is for Collect. It tells nothing of
// which organizations exist.
func (s *Service) Ask(from netip.Addr, device, org string) (_ Request, secret string, _ error) {
	switch {
	case s.config.Provider.Issuer == "":
		return Request{}, "", errNotOffered
	case !isHostName(device) || !isHostName(org):
		return Request{}, "", fault.New(fault.Invalid, "device and organization each take up to %d letters, digits, dots, hyphens and underscores", maxName)
	}
	r, secret, err := s.pending.add(Request{Device: cmp.Or(device, "unnamed"), Org: org, Source: from})
	if err != nil {
		s.audit(from, journal.Entry{Via: journal.ViaAPI, Operation: "login.start"}, err)
	}
	return r, secret, err
}

// Review returns the request that has a code, and the memberships that could meet it.
// members are one user's, from Proven.
func (s *Service) Review(from netip.Addr, members []auth.Member, code string) (Request, []auth.Member, error) {
	if len(members) == 0 {
		return Request{}, nil, fault.New(fault.Unauthorized, "Sign in first.")
	}
	r, err := s.pending.answer(members[0].ID, code, nil)
	if err == nil && r.Org != "" {
		if m, ok := memberOf(members, r.Org); ok {
			return r, []auth.Member{m}, nil
		}
		err = fault.New(fault.Forbidden, "That login is for the organization %s, and you are not a member. Ask one of its admins, or run roost login without --org.", r.Org)
	}
	if err != nil {
		s.audit(from, answerEntry("login.approve", members[0], r), err)
		return Request{}, nil, err
	}
	return r, members, nil
}

// Approve lets the terminal that shows a code have a token in an organization.
func (s *Service) Approve(from netip.Addr, members []auth.Member, code, org string) error {
	r, members, err := s.Review(from, members, code)
	if err != nil {
		return err
	}
	m, ok := memberOf(members, org)
	if !ok {
		return fault.New(fault.Invalid, "Choose one of your organizations.")
	}
	_, err = s.pending.answer(m.ID, code, &verdict{userID: m.ID, org: m.Org})
	s.audit(from, answerEntry("login.approve", m, r), err)
	return err
}

// Deny ends the login that has a code.
func (s *Service) Deny(from netip.Addr, members []auth.Member, code string) error {
	r, members, err := s.Review(from, members, code)
	if err != nil {
		return err
	}
	_, err = s.pending.answer(members[0].ID, code, &verdict{})
	s.audit(from, answerEntry("login.deny", members[0], r), err)
	return err
}

func answerEntry(operation string, m auth.Member, r Request) journal.Entry {
	e := journal.Entry{Org: m.Org, Actor: journal.Actor{UserID: m.ID, Email: m.Email}, Operation: operation, Target: r.Device}
	if r.Source.IsValid() {
		e.Detail = journal.Detail{"terminal": r.Source.String()}
	}
	return e
}

// Collect issues the token of an approved login, once. Until the user answers,
// token is "".
func (s *Service) Collect(ctx context.Context, from netip.Addr, secret string) (_ auth.Token, token string, _ error) {
	w, err := s.pending.collect(secret)
	switch {
	case err != nil || w.verdict == nil:
		return auth.Token{}, "", err
	case w.verdict.org == "":
		return auth.Token{}, "", fault.New(fault.Forbidden, "the login was denied in the browser")
	}
	issued, token, err := s.config.Tokens.IssueFor(ctx, w.verdict.org, w.verdict.userID, "login on "+w.Device, time.Now().Add(s.config.TokenLifetime))
	s.audit(from, journal.Entry{
		Org: w.verdict.org, Actor: journal.Actor{UserID: w.verdict.userID, Email: issued.Email}, Via: journal.ViaAPI,
		Operation: "token.create", Target: issued.TokenID, Detail: journal.Detail{"name": issued.Name},
	}, err)
	return issued, token, err
}
