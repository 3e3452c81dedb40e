package auth

import (
	"cmp"
	"context"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// SignIn starts a session for the holder of a token.
func (gs *Grants) SignIn(ctx context.Context, token string) (session *Grant, secret string, err error) {
	principal, err := gs.tokens.Check(ctx, token)
	if err != nil {
		return nil, "", err
	}
	gs.changing.Lock()
	defer gs.changing.Unlock()
	if err := gs.makeRoomLocked(ctx, Session, principal.hash); err != nil {
		return nil, "", err
	}
	row := store.URLGrant{Kind: string(Session), Token: orNull(hash(token))}
	expires := time.Now().Add(sessionLifetime)
	if !principal.Expires.IsZero() && principal.Expires.Before(expires) {
		expires = principal.Expires
	}
	return gs.issueLocked(ctx, row, Scope{Org: principal.Org}, expires)
}

// SignInMember starts a session for a member who has no token at hand. It makes one,
// whose secret nobody keeps, so that the session follows the membership as any token does.
func (gs *Grants) SignInMember(ctx context.Context, m Member) (session *Grant, secret string, err error) {
	_, token, err := gs.tokens.IssueFor(ctx, m.Org, m.ID, browserToken, time.Now().Add(sessionLifetime))
	if err != nil {
		return nil, "", err
	}
	return gs.SignIn(ctx, token)
}

// OfMember reports whether SignInMember made a session. Any other comes from a token,
// which an admin may have made in a member's name.
func (gs *Grants) OfMember(session *Grant) bool {
	gs.tokens.mu.RLock()
	defer gs.tokens.mu.RUnlock()
	k := gs.tokens.byHash[session.token]
	return k != nil && k.Name == browserToken && k.ofSignIn()
}

// SignOut ends a session, and the token that SignInMember made for it.
func (gs *Grants) SignOut(ctx context.Context, session *Grant) (err error) {
	if gs.OfMember(session) {
		gs.tokens.changing.Lock()
		err = gs.tokens.revokeLocked(ctx, errRevoked, func(k *token) bool { return k.Hash == session.token })
		gs.tokens.changing.Unlock()
	}
	return cmp.Or(err, gs.Revoke(ctx, session))
}

// Holder returns who a session or a pass acts as, with what they may do now.
func (gs *Grants) Holder(g *Grant) (Principal, error) { return gs.tokens.holder(g.token) }

// NewPass gives a session a pass for one URL. The pass opens it only while its
// Holder may visit it.
func (gs *Grants) NewPass(ctx context.Context, session *Grant, scope Scope) (pass *Grant, secret string, err error) {
	gs.changing.Lock()
	defer gs.changing.Unlock()
	if session.Kind != Session || !session.inForce() {
		return nil, "", fault.New(fault.Unauthorized, "the sign-in has ended; sign in again")
	}
	if err := gs.makeRoomLocked(ctx, Pass, session.token); err != nil {
		return nil, "", err
	}
	return gs.issueLocked(ctx, store.URLGrant{Kind: string(Pass), Session: orNull(session.hash)}, scope, session.Expires)
}
