package auth

import (
	"context"
	"time"

	"github.com/roostvm/roost/internal/store"
)

// OpenConsole signs a browser in to the console as the holder of a token. It makes no
// token, so what the browser makes hangs on that one.
func (gs *Grants) OpenConsole(ctx context.Context, p Principal) (_ *Grant, secret string, _ error) {
	holder, err := gs.tokens.Current(p)
	if err != nil {
		return nil, "", err
	}
	return gs.start(ctx, Console, holder)
}

// SessionWithin returns a session for the private URLs that ends with a sign-in to the
// console. Its secret goes in a cookie, and does not lead back to the console's.
func (gs *Grants) SessionWithin(ctx context.Context, console *Grant) (_ *Grant, secret string, _ error) {
	if err := gs.changing.Lock(ctx); err != nil {
		return nil, "", err
	}
	defer gs.changing.Unlock()
	if console.Kind != Console || !console.inForce() {
		return nil, "", errSignedOut
	}
	if err := gs.makeRoomLocked(ctx, Session, console.token); err != nil {
		return nil, "", err
	}
	return gs.issueLocked(ctx, store.URLGrant{Kind: string(Session), Session: orNull(console.hash)}, console.Scope, console.Expires)
}

// BrowserToken makes the token behind a member's single sign-on. Nobody keeps its secret:
// it is there so that the sign-in follows the membership as any token does.
func (gs *Grants) BrowserToken(ctx context.Context, m Member) (Principal, error) {
	token, _, err := gs.tokens.IssueFor(ctx, m.Org, m.ID, browserToken, time.Now().Add(sessionLifetime))
	return token.Principal, err
}

// Within reports whether g was made within another grant.
func (g *Grant) Within(other *Grant) bool { return g.parent == other }
