package oauth

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/store"
)

// The operations in the audit log.
const (
	opApprove = "oauth.approve"
	opDeny    = "oauth.deny"
	opReplay  = "oauth.replay"
	opRevoke  = "token.revoke"
)

const (
	// namePrefix keeps a client from naming its token as a person would name theirs.
	namePrefix  = "MCP: "
	maxLifetime = 366 * 24 * time.Hour
	maxGrants   = 1000 // of one user in one organization
)

// writeActions are what the tools need, without those that loosen what holds a machine.
var writeActions = []auth.Action{auth.Create, auth.Destroy, auth.Exec, auth.Lifecycle, auth.Checkpoint}

// MayWrite reports whether by has anything to give but reading.
func MayWrite(by auth.Principal) bool { return slices.ContainsFunc(writeActions, by.May) }

// Choice is what a person allows a client. The limits of their own token apply too.
type Choice struct {
	// Policy and Expose count only with Write.
	Write, Policy, Expose bool
	Prefix                string
	Labels                []string
	// MaxMachines is 0 for no bound.
	MaxMachines int
	Lifetime    time.Duration
}

func (c Choice) options(r Request, by auth.Principal) (o auth.TokenOptions, scope string, _ error) {
	switch {
	case r.Problem != nil:
		return o, "", fault.New(fault.Invalid, "%s", r.Problem.Description)
	case c.Write && !r.Write:
		return o, "", fault.New(fault.Invalid, "the client asks only to read, so it cannot be given more")
	case c.Write && !MayWrite(by):
		return o, "", fault.New(fault.Forbidden, "you may not change machines in %s, so neither may a client; choose read only", by.Org)
	case c.Lifetime <= 0 || c.Lifetime > maxLifetime:
		return o, "", fault.New(fault.Invalid, "a client's access lasts for up to a year; choose when it expires")
	}
	o = auth.TokenOptions{
		Name: namePrefix + r.Client, Role: auth.RoleViewer, Expires: time.Now().Add(c.Lifetime),
		Limits: auth.Limits{Actions: []auth.Action{auth.Read}, Prefix: c.Prefix, Labels: c.Labels},
	}
	if !c.Write {
		return o, ScopeRead, nil
	}
	o.Role, o.MaxMachines = auth.RoleMember, c.MaxMachines
	o.Actions = append(o.Actions, slices.DeleteFunc(slices.Clone(writeActions), func(a auth.Action) bool { return !by.May(a) })...)
	if c.Policy {
		o.Actions = append(o.Actions, auth.Policy)
	}
	if c.Expose {
		o.Actions = append(o.Actions, auth.Expose)
	}
	if c.Expose && by.May(auth.Visit) { // only who may open a URL can share it
		o.Actions = append(o.Actions, auth.Visit)
	}
	return o, ScopeRead + " " + ScopeWrite, nil
}

// Approve makes a grant in by's organization, and returns where to send the browser.
// source is the browser's address.
func (s *Service) Approve(ctx context.Context, r Request, by auth.Principal, source string, c Choice) (string, error) {
	made, code, err := s.approve(ctx, r, by, c)
	e := r.entry(opApprove, by, source)
	if err != nil {
		e.Outcome, e.Error = journal.Failed, string(fault.KindOf(err))
		if kind := fault.KindOf(err); kind == fault.Forbidden || kind == fault.OverLimit {
			e.Outcome = journal.Refused
		}
		s.config.Journal.Audit(e)
		return "", err
	}
	e.Target, e.Detail["actions"], e.Detail["expires_at"] = made.TokenID, strings.Trim(fmt.Sprint(made.Actions), "[]"), made.Expires.Format(time.RFC3339)
	e.Detail["prefix"], e.Detail["labels"] = made.Prefix, strings.Join(made.Labels, ", ")
	if made.MaxMachines > 0 {
		e.Detail["max_machines"] = strconv.Itoa(made.MaxMachines)
	}
	s.config.Journal.Audit(e)
	return r.answer(url.Values{"code": {code}}), nil
}

func (s *Service) approve(ctx context.Context, r Request, by auth.Principal, c Choice) (made auth.Token, code string, _ error) {
	options, scope, err := c.options(r, by)
	if err != nil {
		return made, "", err
	}
	if err := s.lock(ctx); err != nil {
		return made, "", err
	}
	defer s.changing.Unlock()
	if err := s.checkCountLocked(by); err != nil {
		return made, "", err
	}
	secret := random()
	g := &grant{OauthGrant: store.OauthGrant{
		Client: r.clientKey, Scope: scope, RedirectUri: r.Destination.URI, Challenge: r.challenge,
		CodeHash: hash(secret), CodeExpiresAt: s.config.Now().Add(codeLifetime).UnixMilli(), Pairs: "[]",
	}}
	made, err = s.config.Tokens.Delegate(ctx, by, options, func(ctx context.Context, q *store.Queries, id string) error {
		g.TokenID = id
		return cmp.Or(s.changing.Touch(ctx, q), q.SaveOAuthGrant(ctx, store.SaveOAuthGrantParams(g.OauthGrant)))
	})
	if err != nil {
		return made, "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grants[g.TokenID] = g
	return made, g.TokenID + "." + secret, nil
}

// checkCountLocked needs changing.
func (s *Service) checkCountLocked(by auth.Principal) error {
	held := 0
	for id := range s.grants {
		if holder, err := s.config.Tokens.Delegated(id); err == nil && holder.Org == by.Org && holder.UserID == by.UserID {
			held++
		}
	}
	if held >= maxGrants {
		return fault.Over(fault.Count{Limit: maxGrants, Current: held}, "a user may let in %d clients; revoke the tokens of some", maxGrants)
	}
	return nil
}

// Deny returns where to send the browser of a person who has said no.
func (s *Service) Deny(r Request, by auth.Principal, source string) string {
	s.config.Journal.Audit(r.entry(opDeny, by, source))
	return r.ErrorURL(Refuse(AccessDenied, "the user has denied the request"))
}

func (r Request) entry(operation string, by auth.Principal, source string) journal.Entry {
	// The query may hold a secret of the client's.
	to, _, _ := strings.Cut(r.Destination.URI, "?")
	return journal.Entry{
		Org: by.Org, Actor: by.Actor(), Via: journal.ViaConsole, Source: source, Operation: operation,
		Detail: journal.Detail{"client": r.Client, "redirect_uri": to},
	}
}
