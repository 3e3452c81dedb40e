package auth

import (
	"context"
	"time"

	"github.com/roostvm/roost/internal/store"
)

// OpenConsole signs a browser in to the console as the holder of a token.
func (gs *Grants) OpenConsole(ctx context.Context, p Principal) (_ *Grant, secret string, _ error) {
	gs.changing.Lock()
	defer gs.changing.Unlock()
	if err := gs.makeRoomLocked(ctx, Console, p.hash); err != nil {
		return nil, "", err
	}
	row := store.URLGrant{Kind: string(Console), Token: orNull(p.hash)}
	return gs.issueLocked(ctx, row, Scope{Org: p.Org}, time.Now().Add(sessionLifetime))
}
