package oauth

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/store"
)

// grant is one consent. All that it may do is in its token, which stays the same while
// access and refresh tokens come and go.
type grant struct {
	// The record changes only with both of the Service's locks. Its Pairs is not kept up.
	store.OauthGrant
	pairs pairs // guarded by mu
}

func (g *grant) collected() bool { return g.FamilyHash != "" }

func (s *Service) load(ctx context.Context, q *store.Queries) (apply func(), _ error) {
	rows, err := q.ListOAuthGrants(ctx)
	grants := make(map[string]*grant, len(rows))
	for _, row := range rows {
		g := &grant{OauthGrant: row}
		if err := json.Unmarshal([]byte(row.Pairs), &g.pairs); err != nil {
			return nil, fmt.Errorf("read the OAuth grant of token %s: %w", row.TokenID, err)
		}
		grants[row.TokenID] = g
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.grants = grants
	}, err
}

// lock takes changing, and sees to it that the token of each grant is known.
func (s *Service) lock(ctx context.Context) error {
	if err := s.changing.Lock(ctx); err != nil {
		return err
	}
	err := s.config.Tokens.CatchUp(ctx)
	if err != nil {
		s.changing.Unlock()
	}
	return err
}

func (s *Service) find(id string) *grant {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.grants[id]
}

// saveLocked changes a grant's secrets. It needs changing.
func (s *Service) saveLocked(ctx context.Context, g *grant, familyHash string, all pairs) error {
	text, err := json.Marshal(all)
	if err != nil {
		return err
	}
	row := g.OauthGrant
	row.FamilyHash, row.Pairs = familyHash, string(text)
	ctx = context.WithoutCancel(ctx) // a commit that is given up on may yet have happened
	if err := s.changing.Write(ctx, func(q *store.Queries) error { return q.SaveOAuthGrant(ctx, store.SaveOAuthGrantParams(row)) }); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	g.FamilyHash, g.pairs = familyHash, all
	return nil
}

// spell gives a secret the form of roost's tokens, so that it is kept out of the audit log
// and out of machines as they are.
func spell(holder auth.Principal, secret string) string {
	return strings.Join([]string{holder.Org, "roost", holder.TokenID, secret}, "/")
}

// parse returns what spell was given, or nothing.
func parse(token string) (id, secret string) {
	if !auth.IsToken(token) {
		return "", ""
	}
	parts := strings.Split(token, "/")
	return parts[2], parts[3]
}

// Check returns the holder of an access token, or of any token that auth knows. auth
// does not know access tokens, so they work only where this is asked.
func (s *Service) Check(ctx context.Context, token string) (auth.Principal, error) {
	id, _ := parse(token)
	g := s.find(id)
	if g == nil {
		return s.config.Tokens.Check(ctx, token)
	}
	if s.config.Store.Shared() {
		if err := s.shareUse(ctx, g, hash(token)); err != nil {
			return auth.Principal{}, err
		}
	}
	s.mu.Lock()
	inForce := g.pairs.access(hash(token), s.config.Now())
	s.mu.Unlock()
	if !inForce {
		return auth.Principal{}, fault.New(fault.Unauthorized, "the access token has expired or is not valid; refresh it")
	}
	holder, err := s.config.Tokens.Delegated(id)
	if err != nil {
		return holder, fault.New(fault.Unauthorized, "%s", grantEnded)
	}
	return holder, nil
}

// shareUse stores that an access token's first use spends the earlier refresh tokens, since
// one of those may be shown to another node.
func (s *Service) shareUse(ctx context.Context, g *grant, tokenHash string) error {
	afterUse := func() (_ pairs, changed bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		all := slices.Clone(g.pairs)
		all.access(tokenHash, s.config.Now())
		return all, !slices.Equal(all, g.pairs)
	}
	if _, changed := afterUse(); !changed {
		return nil
	}
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.changing.Unlock()
	if g = s.find(g.TokenID); g == nil {
		return nil
	}
	all, changed := afterUse()
	if !changed {
		return nil
	}
	return s.saveLocked(ctx, g, g.FamilyHash, all)
}

const grantEnded = "the grant has expired or has been revoked; ask the user's consent again"

// end revokes a grant's token, and records e.
func (s *Service) end(ctx context.Context, holder auth.Principal, e journal.Entry) error {
	err := s.config.Tokens.Revoke(ctx, holder, holder.TokenID)
	e.Org, e.Actor, e.Via, e.Target = holder.Org, holder.Actor(), journal.ViaOAuth, holder.TokenID
	if err != nil {
		e.Outcome, e.Error = journal.Failed, string(fault.KindOf(err))
	}
	s.config.Journal.Audit(e)
	return err
}

// sweep revokes the grants whose code was never used, and forgets those that have ended.
// Their rows go with their tokens'.
func (s *Service) sweep(ctx context.Context) {
	if s.lock(ctx) != nil {
		return // the next sweep does it
	}
	defer s.changing.Unlock()
	ended := map[string]bool{}
	for id, g := range s.grants {
		holder, err := s.config.Tokens.Delegated(id)
		if ended[id] = err != nil; ended[id] || g.collected() || s.config.Now().UnixMilli() < g.CodeExpiresAt {
			continue
		}
		if err := s.end(ctx, holder, journal.Entry{Operation: opRevoke, Detail: journal.Detail{"reason": "code_unused"}}); err != nil {
			s.config.Log.Warn("revoke an OAuth grant that was never collected", "token", id, "error", err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.grants, func(id string, _ *grant) bool { return ended[id] })
}
