package login

import (
	"context"
	"net/netip"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/store"
)

const google = "https://accounts.google.com"

// Join lets the people of an email domain into an organization, once each.
type Join struct {
	Domain, Org string
	Role        auth.Role
}

func (j Join) covers(id identity) bool {
	// A private Google account can have any address that its owner once could read.
	return strings.HasSuffix(id.email, "@"+j.Domain) && (id.issuer != google || id.hostedDomain != "")
}

// admit finds the user behind an identity. With a refusal it gives a reason for the audit log.
func (s *Service) admit(ctx context.Context, from netip.Addr, id identity) (_ auth.User, reason string, err error) {
	if id.email == "" || !id.verified {
		return auth.User{}, "unverified_email", fault.New(fault.Forbidden,
			"%s does not say that your email address is verified. Verify it there, and sign in again.", s.ProviderName())
	}
	if id.email, err = auth.ParseEmail(id.email); err != nil {
		return auth.User{}, "invalid_email", err
	}
	tokens, email := s.config.Tokens, id.email
	if user, linked := tokens.UserByIdentity(id.issuer, id.subject); linked {
		email = user.Email // theirs at the provider may have changed
	} else if err := s.link(ctx, email, id); err != nil { // before a rule adds to another person's memberships
		return auth.User{}, "other_subject", err
	}
	for _, rule := range s.config.Joins {
		if rule.covers(id) {
			if err := s.join(ctx, from, rule, email, id); err != nil {
				return auth.User{}, "", err
			}
		}
	}
	if err := s.link(ctx, email, id); err != nil {
		return auth.User{}, "other_subject", err
	}
	user, ok := tokens.UserByIdentity(id.issuer, id.subject)
	if !ok {
		return auth.User{}, "not_a_member", fault.New(fault.Forbidden,
			"%s is not a member of any organization here. Ask an admin to run: roost member add %[1]s", id.email)
	}
	return user, "", nil
}

// link ties the identity to the user with an address, if there is one.
func (s *Service) link(ctx context.Context, email string, id identity) error {
	user, ok := s.config.Tokens.UserByEmail(email)
	if !ok {
		return nil
	}
	return s.config.Tokens.Link(ctx, user.ID, id.issuer, id.subject)
}

func (s *Service) join(ctx context.Context, from netip.Addr, rule Join, email string, id identity) error {
	if !s.config.Tokens.HasOrg(rule.Org) {
		s.config.Log.Warn("--oidc-join names an organization that does not exist; run: roost org create", "org", rule.Org)
		return nil
	}
	turn := store.CountDomainJoinsParams{Org: rule.Org, Issuer: id.issuer, Subject: id.subject}
	if had, err := s.config.Store.Read.CountDomainJoins(ctx, turn); err != nil || had > 0 {
		return err
	}
	ctx = context.WithoutCancel(ctx) // a browser that leaves must not keep its turn
	user, _ := s.config.Tokens.UserByEmail(email)
	if _, already := memberOf(s.config.Tokens.Memberships(user.ID), rule.Org); !already {
		m, err := s.config.Tokens.Join(ctx, rule.Org, email, rule.Role)
		if err != nil {
			return err
		}
		s.audit(from, journal.Entry{
			Org: m.Org, Actor: journal.Actor{UserID: m.ID, Email: m.Email}, Operation: "member.join", Target: m.Email,
			Detail: journal.Detail{"role": string(m.Role), "domain": rule.Domain},
		}, nil)
	}
	return s.config.Store.Write(ctx, func(q *store.Queries) error { return q.InsertDomainJoin(ctx, store.InsertDomainJoinParams(turn)) })
}

func memberOf(members []auth.Member, org string) (auth.Member, bool) {
	for _, m := range members {
		if m.Org == org {
			return m, true
		}
	}
	return auth.Member{}, false
}
