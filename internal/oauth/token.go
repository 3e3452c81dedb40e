package oauth

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/journal"
)

// familyLength is that of the part which all the refresh tokens of a grant share. It tells
// a spent token from a guess, so that spent ones need not be kept.
const familyLength = 26

func familyOf(secret string) string { return secret[:min(len(secret), familyLength)] }

// Issued is the answer to a token request.
type Issued struct {
	AccessToken  string `json:"access_token"`
	TokenType    string `json:"token_type"`
	ExpiresIn    int64  `json:"expires_in"`
	RefreshToken string `json:"refresh_token"`
	Scope        string `json:"scope"`
}

// Token answers a token request that was made to an issuer.
func (s *Service) Token(ctx context.Context, issuer string, shown Credentials, params url.Values) (Issued, error) {
	exchange, needed := s.redeemLocked, []string{"code", "code_verifier"}
	switch params.Get("grant_type") {
	case grantByCode:
	case grantByRefresh:
		exchange, needed = s.refreshLocked, []string{"refresh_token"}
	case "":
		return Issued{}, Refuse(InvalidRequest, "grant_type is missing")
	default:
		return Issued{}, Refuse(UnsupportedGrantType, "grant_type must be one of: %s", strings.Join(GrantTypes, ", "))
	}
	c, err := s.authenticate(shown)
	if err != nil {
		return Issued{}, err
	}
	for _, name := range needed {
		if params.Get(name) == "" {
			return Issued{}, Refuse(InvalidRequest, "%s is missing", name)
		}
	}
	if err := checkResources(issuer, params["resource"]); err != nil {
		return Issued{}, err
	}
	if err := s.lock(ctx); err != nil {
		return Issued{}, err
	}
	defer s.changing.Unlock()
	return exchange(ctx, c, shown.Source, params)
}

// redeemLocked lets a wrong request change nothing. Otherwise whoever had seen a code, in a
// browser's history for instance, could end the grant.
func (s *Service) redeemLocked(ctx context.Context, c client, source string, params url.Values) (Issued, error) {
	id, secret, _ := strings.Cut(params.Get("code"), ".")
	g := s.find(id)
	holder, err := s.config.Tokens.Delegated(id)
	switch verifier := params.Get("code_verifier"); {
	case g == nil || g.CodeHash != hash(secret) || g.Client != c.Key:
		return Issued{}, Refuse(InvalidGrant, "the code is not one of this client's")
	case len(verifier) < 43 || len(verifier) > 128:
		return Issued{}, Refuse(InvalidGrant, "the code_verifier must have 43 to 128 characters")
	case oauth2.S256ChallengeFromVerifier(verifier) != g.Challenge:
		return Issued{}, Refuse(InvalidGrant, "the code_verifier does not match the code_challenge")
	case cmp.Or(params.Get("redirect_uri"), g.RedirectUri) != g.RedirectUri: // OAuth 2.1 does without
		return Issued{}, Refuse(InvalidGrant, "the redirect_uri is not that of the authorization request")
	case err != nil:
		return Issued{}, Refuse(InvalidGrant, grantEnded)
	case g.collected():
		return Issued{}, s.replayed(ctx, holder, source, "code")
	case s.config.Now().UnixMilli() >= g.CodeExpiresAt:
		return Issued{}, Refuse(InvalidGrant, "the code has expired; ask the user's consent again")
	}
	family := random()
	issued, first := s.mint(g, holder, family)
	return issued, s.saveLocked(ctx, g, hash(family), pairs{first})
}

// refreshLocked leaves the scope as the person chose it, whichever is asked for.
func (s *Service) refreshLocked(ctx context.Context, c client, source string, params url.Values) (Issued, error) {
	token := params.Get("refresh_token")
	id, secret := parse(token)
	g := s.find(id)
	holder, err := s.config.Tokens.Delegated(id)
	if err != nil || g == nil || g.FamilyHash != hash(familyOf(secret)) || g.Client != c.Key {
		return Issued{}, Refuse(InvalidGrant, "the refresh token is not this client's, or %s", grantEnded)
	}
	issued, next := s.mint(g, holder, familyOf(secret))
	s.mu.Lock()
	all, ok := g.pairs.refresh(hash(token), next, s.config.Now())
	s.mu.Unlock()
	if !ok {
		return Issued{}, s.replayed(ctx, holder, source, "refresh_token")
	}
	return issued, s.saveLocked(ctx, g, g.FamilyHash, all)
}

func (s *Service) mint(g *grant, holder auth.Principal, family string) (Issued, pair) {
	lifetime := min(accessLifetime, time.Until(holder.Expires))
	issued := Issued{
		AccessToken: spell(holder, random()), RefreshToken: spell(holder, family+random()),
		TokenType: "Bearer", ExpiresIn: max(1, int64(lifetime/time.Second)), Scope: g.Scope, // 0 would mean for ever to some
	}
	return issued, pair{AccessHash: hash(issued.AccessToken), RefreshHash: hash(issued.RefreshToken), AccessEnds: s.config.Now().Add(lifetime).UnixMilli()}
}

// replayed ends a grant that two may hold, since there is no telling which is the thief.
func (s *Service) replayed(ctx context.Context, holder auth.Principal, source, what string) error {
	e := journal.Entry{Operation: opReplay, Source: source, Outcome: journal.Refused, Error: string(InvalidGrant), Detail: journal.Detail{"replayed": what}}
	if err := s.end(ctx, holder, e); err != nil {
		return err
	}
	return Refuse(InvalidGrant, "the %s has been used before, so its grant has been revoked; ask the user's consent again", what)
}

// Revoke ends the grant of an access or a refresh token. One that it does not know is no
// error (RFC 7009).
func (s *Service) Revoke(ctx context.Context, shown Credentials, token string) error {
	c, err := s.authenticate(shown)
	if err != nil {
		return err
	}
	if token == "" {
		return Refuse(InvalidRequest, "token is missing")
	}
	id, secret := parse(token)
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.changing.Unlock()
	s.mu.Lock()
	g := s.grants[id]
	known := g != nil && (g.FamilyHash == hash(familyOf(secret)) || slices.ContainsFunc(g.pairs, func(p pair) bool { return p.AccessHash == hash(token) }))
	s.mu.Unlock()
	holder, ended := s.config.Tokens.Delegated(id)
	switch {
	case known && g.Client != c.Key:
		return Refuse(InvalidGrant, "the token is another client's")
	case known && ended == nil:
		return s.end(ctx, holder, journal.Entry{Operation: opRevoke, Source: shown.Source})
	}
	return nil
}
