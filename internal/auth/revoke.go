package auth

import (
	"cmp"
	"context"
	"slices"

	"github.com/roostvm/roost/internal/fault"
)

// manages reports whether by may see and revoke k. It needs a lock.
func (t *Tokens) manages(by Principal, k *token) bool {
	switch {
	case by.Machine != "" || k.Org != by.Org || k.ended() != nil:
		return false
	case t.descends(k.ID, by.TokenID):
		return true
	case k.Operator:
		return by.Operator
	case by.May(Admin):
		return true
	}
	own := t.byID[by.TokenID]
	return own != nil && own.unlimited() && k.UserID != "" && k.UserID == by.UserID
}

// List returns the tokens that by may revoke, oldest first: itself and those that
// come from it, with a user's unlimited token that user's, and for an admin all.
func (t *Tokens) List(by Principal) (tokens []Token) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, k := range t.byID {
		if k.key == nil && t.manages(by, k) {
			tokens = append(tokens, k.describe())
		}
	}
	slices.SortFunc(tokens, oldestFirst)
	return tokens
}

func oldestFirst(a, b Token) int {
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.TokenID, b.TokenID))
}

// Revoke ends a token and those that come from it. Any token may revoke itself.
func (t *Tokens) Revoke(ctx context.Context, by Principal, id string) error {
	if err := t.changing.Lock(ctx); err != nil {
		return err
	}
	defer t.changing.Unlock()
	switch k := t.byID[id]; {
	case k == nil || !t.manages(by, k) && (id != by.TokenID || by.Machine != ""):
		// The id is not repeated, since it may be a secret given by mistake.
		return fault.New(fault.NotFound, "there is no token with that id; run: roost token list")
	case isAdmin(id) && (!t.store.Shared() || t.descends(by.TokenID, id)): // a node that is lost cannot rotate its own
		return fault.New(fault.Conflict, "the admin token cannot be revoked; to rotate it, delete admin.token and restart the server")
	}
	return t.revokeLocked(ctx, errRevoked, func(k *token) bool { return k.ID == id })
}
