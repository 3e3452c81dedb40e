package auth

import (
	"cmp"
	"context"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

var errSignedOut = fault.New(fault.Unauthorized, "the sign-in has ended; sign in again")

// SignIn starts a session for the holder of a token.
func (gs *Grants) SignIn(ctx context.Context, token string) (session *Grant, secret string, err error) {
	principal, err := gs.tokens.Check(ctx, token)
	if err != nil {
		return nil, "", err
	}
	return gs.start(ctx, Session, principal)
}

// start signs a browser in as the holder of a token, in the token's own organization.
func (gs *Grants) start(ctx context.Context, kind GrantKind, principal Principal) (_ *Grant, secret string, _ error) {
	if err := gs.changing.Lock(ctx); err != nil {
		return nil, "", err
	}
	defer gs.changing.Unlock()
	if err := gs.makeRoomLocked(ctx, kind, principal.hash); err != nil {
		return nil, "", err
	}
	row := store.URLGrant{Kind: string(kind), Token: orNull(principal.hash)}
	expires := time.Now().Add(sessionLifetime)
	if !principal.Expires.IsZero() && principal.Expires.Before(expires) {
		expires = principal.Expires
	}
	return gs.issueLocked(ctx, row, Scope{Org: principal.Org}, expires)
}

// SignInMember starts a session for a member who has no token at hand.
func (gs *Grants) SignInMember(ctx context.Context, m Member) (session *Grant, secret string, err error) {
	holder, err := gs.BrowserToken(ctx, m)
	if err != nil {
		return nil, "", err
	}
	return gs.start(ctx, Session, holder)
}

// OfMember reports whether a session stands on a BrowserToken. Any other comes from a token,
// which an admin may have made in a member's name.
func (gs *Grants) OfMember(session *Grant) bool {
	gs.tokens.mu.RLock()
	defer gs.tokens.mu.RUnlock()
	k := gs.tokens.byHash[session.token]
	return k != nil && k.Name == browserToken && k.ofSignIn()
}

// SignOut ends a browser's sign-in, to the console and for the URLs alike, given either.
// Its BrowserToken ends too, if it has one.
func (gs *Grants) SignOut(ctx context.Context, session *Grant) (err error) {
	session = cmp.Or(session.parent, session)
	if gs.OfMember(session) {
		if err := gs.tokens.changing.Lock(ctx); err != nil {
			return err
		}
		err = gs.tokens.revokeLocked(ctx, errRevoked, func(k *token) bool { return k.Hash == session.token })
		gs.tokens.changing.Unlock()
	}
	return cmp.Or(err, gs.Revoke(ctx, session))
}

// Supersede is SignOut for a browser that has signed in anew. It leaves a BrowserToken on
// which other tokens or links hang, since nobody has asked for their end.
func (gs *Grants) Supersede(ctx context.Context, session *Grant) error {
	links := gs.where(func(g *Grant) bool { return g.token == session.token && (g.Kind == Share || g.Kind == Shell) })
	if len(links) > 0 || gs.tokens.hasMade(session.token) {
		return gs.Revoke(ctx, cmp.Or(session.parent, session))
	}
	return gs.SignOut(ctx, session)
}

// hasMade reports whether a token that is in force ends with the one that has this hash.
func (t *Tokens) hasMade(hash string) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	maker := t.byHash[hash]
	for _, k := range t.byID {
		if maker != nil && k.Parent == maker.ID && k.ended() == nil {
			return true
		}
	}
	return false
}

// Holder returns who a grant acts as, with what they may do now.
func (gs *Grants) Holder(g *Grant) (Principal, error) { return gs.tokens.holder(g.token) }

// NewPass gives a session a pass for one URL. The pass opens it only while its
// Holder may visit it.
func (gs *Grants) NewPass(ctx context.Context, session *Grant, scope Scope) (pass *Grant, secret string, err error) {
	if err := gs.changing.Lock(ctx); err != nil {
		return nil, "", err
	}
	defer gs.changing.Unlock()
	if session.Kind != Session || !session.inForce() {
		return nil, "", errSignedOut
	}
	if err := gs.makeRoomLocked(ctx, Pass, session.token); err != nil {
		return nil, "", err
	}
	return gs.issueLocked(ctx, store.URLGrant{Kind: string(Pass), Session: orNull(session.hash)}, scope, session.Expires)
}
