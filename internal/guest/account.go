package guest

import (
	"context"

	"github.com/roostvm/roost/internal/wire"
)

// EnsureAccount makes a user, with a group and a home, unless the guest has one of that
// name. It needs no program in the guest, and may be repeated after any failure.
func (c *Client) EnsureAccount(ctx context.Context, account wire.Account) (wire.AccountInfo, error) {
	return askWith[wire.AccountInfo](ctx, c, wire.OpEnsureAccount, account)
}
