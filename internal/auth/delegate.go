package auth

import (
	"cmp"
	"context"

	"github.com/roostvm/roost/internal/store"
)

// Delegate makes a token whose secret nobody has, for a program that by lets act in its
// place. Like an SSH key, it outlasts a member's own sign-in, and ends with any other
// token. save runs in the transaction that stores it.
func (t *Tokens) Delegate(ctx context.Context, by Principal, o TokenOptions, save func(ctx context.Context, q *store.Queries, id string) error) (Token, error) {
	if err := t.changing.Lock(ctx); err != nil {
		return Token{}, err
	}
	defer t.changing.Unlock()
	if err := by.Authorize(Issue, Target{}); err != nil {
		return Token{}, err
	}
	if len(o.Actions) == 0 { // or it could pass for a sign-in
		return Token{}, invalid("a program's token must name its actions")
	}
	by, lasting := t.sponsorLocked(by, "")
	if !by.Expires.IsZero() && o.Expires.After(by.Expires) {
		o.Expires = by.Expires
	}
	row, err := t.draftLocked(by, &o)
	if err != nil {
		return Token{}, err
	}
	if lasting {
		row.Parent = ""
	}
	o.save = save
	made, _, err := t.issueLocked(ctx, row, o)
	return made, err
}

// Sponsor returns the holder of the token with which those that by delegates would end,
// or false if they would hang on by's membership alone.
func (t *Tokens) Sponsor(by Principal) (Principal, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.byID[by.TokenID] == nil {
		return by, true
	}
	by, lasting := t.sponsorLocked(by, "")
	return by, !lasting
}

// Delegated returns the holder of a token that Delegate has made, as Check would. The
// caller has seen a secret that stands for it.
func (t *Tokens) Delegated(id string) (Principal, error) {
	t.mu.RLock()
	k := cmp.Or(t.byID[id], &token{})
	t.mu.RUnlock()
	return t.holder(k.Hash)
}
