package auth

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// keepEnded is how long a token that has ended is still told from a wrong one. It
// also covers a machine that the token was making, and that has no record yet.
const keepEnded = time.Hour

var (
	errRevoked = fault.New(fault.Unauthorized, "the token has been revoked; ask for another, or run: roost login")
	errRemoved = fault.New(fault.Unauthorized, "the token has been revoked, because the membership or the organization that it came from has ended")
	errExpired = fault.New(fault.Unauthorized, "the token has expired; ask for another, or run: roost login")
	errDemoted = fault.New(fault.Forbidden, "the request was ended, because the token's role was lowered; run: roost whoami")
)

// token is a record, and what follows from it and from its makers.
type token struct {
	store.Token
	// limits hold those of its makers too, except for MaxMachines.
	limits Limits
	// key is set if the token stands for an SSH key.
	key *keyRecord

	life context.Context
	end  context.CancelCauseFunc

	// holder.valid lies within life, and demote ends it.
	holder  Principal
	demote  context.CancelCauseFunc
	demoted time.Time
}

// ofSignIn reports whether IssueFor made it. One that Delegate made names its actions.
func (k *token) ofSignIn() bool {
	return k.Parent == "" && k.UserID != "" && k.key == nil && len(k.limits.Actions) == 0
}

func (k *token) standalone() bool { return k.Parent == "" && k.UserID == "" && !isAdmin(k.ID) }

// unlimited reports whether only its makers, its user's role and its expiry hold it back.
func (k *token) unlimited() bool {
	return Role(k.Role) == RoleAdmin && len(k.limits.Actions) == 0 && !k.limits.Scoped() && k.holder.MaxMachines == 0
}

// ended asks the wall clock too, since timers stand still in a suspended host.
func (k *token) ended() error {
	if k.ExpiresAt != 0 && time.Now().UnixMilli() >= k.ExpiresAt {
		k.end(errExpired)
	}
	return context.Cause(k.life)
}

// addLocked leaves the token to be refreshed.
func (t *Tokens) addLocked(row store.Token, limits Limits) *token {
	k := &token{Token: row, limits: limits}
	k.life, k.end = context.WithCancelCause(context.Background())
	if row.RevokedAt != 0 {
		k.end(errRevoked)
	} else if row.ExpiresAt != 0 {
		expiry := time.AfterFunc(time.Until(store.TimeOf(row.ExpiresAt)), func() { k.end(errExpired) })
		context.AfterFunc(k.life, func() { expiry.Stop() })
	}
	t.byHash[k.Hash], t.byID[k.ID] = k, k
	return k
}

func (t *Tokens) dropLocked(k *token, cause error) {
	k.end(cause)
	delete(t.byHash, k.Hash)
	delete(t.byID, k.ID)
	t.dropKeyLocked(k)
}

// lineage yields a token, the token that made it, and so on. It needs a lock.
func (t *Tokens) lineage(id string) iter.Seq[*token] {
	return func(yield func(*token) bool) {
		for k := t.byID[id]; k != nil && yield(k); {
			k = t.byID[k.Parent]
		}
	}
}

// descends reports whether a token is ancestor, or comes from it. It needs a lock.
func (t *Tokens) descends(id, ancestor string) bool {
	for k := range t.lineage(id) {
		if k.ID == ancestor {
			return true
		}
	}
	return false
}

// refreshLocked works out what a token may do now: no more than its own record,
// its user's present role, and the same of each of its makers allow.
func (t *Tokens) refreshLocked(k *token) {
	p := Principal{
		Org: k.Org, Name: k.Name, TokenID: k.ID, UserID: k.UserID, Email: t.users[k.UserID].Email, Role: RoleAdmin,
		Operator: k.Operator, Limits: k.limits, Expires: store.TimeOf(k.ExpiresAt), hash: k.Hash, valid: k.holder.valid,
	}
	for maker := range t.lineage(k.ID) {
		p.Role = lowerRole(p.Role, Role(maker.Role))
		if maker.UserID != "" {
			p.Role = lowerRole(p.Role, Role(t.members[membership{maker.Org, maker.UserID}].Role))
		}
		if n := maker.limits.MaxMachines; n > 0 {
			p.MaxMachines = min(cmp.Or(p.MaxMachines, n), n)
		}
	}
	p.Actions = actionsOf(p)
	if p.valid != nil && p.Role.below(k.holder.Role) {
		k.demote(errDemoted)
		p.valid, k.demoted = nil, time.Now()
	}
	if p.valid == nil {
		p.valid, k.demote = context.WithCancelCause(k.life)
	}
	k.holder = p
}

// actionsOf returns what p's role and limits leave it.
func actionsOf(p Principal) []Action {
	return keep(operatorActions, func(action Action) bool {
		named := slices.Contains(p.Actions, action)
		switch {
		case p.Operator:
			return true
		case action == Metrics:
			return named
		case p.Scoped() && slices.Contains(sharedActions, action), p.MaxMachines > 0 && action == Admin:
			return false
		}
		return slices.Contains(actionsByRole[p.Role], action) && (named || len(p.Actions) == 0)
	})
}

// revokeLocked ends the tokens that match, and those that come from them. It needs changing.
func (t *Tokens) revokeLocked(ctx context.Context, cause error, match func(*token) bool) error {
	write, apply := t.revocation(cause, match)
	return t.change(ctx, write, apply)
}

// revocation is revokeLocked in two halves, for a change that does more.
func (t *Tokens) revocation(cause error, match func(*token) bool) (write func(context.Context, *store.Queries) error, apply func()) {
	var doomed []*token
	for _, k := range t.byID {
		if k.RevokedAt == 0 && slices.ContainsFunc(slices.Collect(t.lineage(k.ID)), match) {
			doomed = append(doomed, k)
		}
	}
	now := time.Now().UnixMilli()
	write = func(ctx context.Context, q *store.Queries) error {
		for _, k := range doomed {
			if err := q.RevokeToken(ctx, store.RevokeTokenParams{ID: k.ID, RevokedAt: now}); err != nil {
				return err
			}
		}
		return nil
	}
	return write, func() {
		for _, k := range doomed {
			k.RevokedAt = now
			k.end(cause)
		}
	}
}

// sweepLocked forgets the tokens that ended a while ago, unless a machine or a
// token that is kept comes from them. It needs changing.
func (t *Tokens) sweepLocked(ctx context.Context, now time.Time) error {
	stale := map[string]*token{}
	for id, k := range t.byID {
		if at := cmp.Or(k.RevokedAt, k.ExpiresAt); at != 0 && now.Sub(store.TimeOf(at)) > keepEnded {
			stale[id] = k
		}
	}
	if len(stale) == 0 {
		return nil
	}
	needed, err := t.store.Read.TokensWithMachines(ctx)
	if err != nil {
		return err
	}
	for id := range t.byID {
		if stale[id] == nil {
			needed = append(needed, id)
		}
	}
	for _, id := range needed {
		for k := range t.lineage(id) {
			delete(stale, k.ID)
		}
	}
	if len(stale) == 0 {
		return nil
	}
	return t.change(ctx, func(ctx context.Context, q *store.Queries) error {
		for id := range stale {
			if err := q.DeleteToken(ctx, id); err != nil {
				return err
			}
		}
		return nil
	}, func() {
		for _, k := range stale {
			t.dropLocked(k, errExpired)
		}
	})
}

// CheckCount refuses n more machines by a token, if they would take it or one of its
// makers past its count. creators yields how many machines each token has,
// and is not run for a token without a count.
func (t *Tokens) CheckCount(id string, n int, creators iter.Seq2[string, int]) error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for k := range t.lineage(id) {
		limit, made := k.limits.MaxMachines, 0
		if limit == 0 {
			continue
		}
		for creator, count := range creators {
			if t.descends(creator, k.ID) {
				made += count
			}
		}
		if made+n > limit {
			return fault.Over(fault.Count{Code: "concurrent_sprite_limit_exceeded", Limit: limit, Current: made},
				"the token %q may have %s, counting forks and those of the tokens that it made; it has %d, "+
					"and %d more would pass that; destroy some, or use another token", k.Name, machines(limit), made, n)
		}
	}
	return nil
}

func machines(n int) string {
	if n == 1 {
		return "1 machine"
	}
	return strconv.Itoa(n) + " machines"
}
