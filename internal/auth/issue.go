package auth

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const (
	maxTokenName   = 128
	maxPrefix      = 63
	maxScopeLabels = 16
	maxLabelBytes  = 128
	// These bound what one token can make the server keep. The operator has no bound.
	maxGenerations = 8
	maxDescendants = 10000
	maxStandalone  = 1000 // of one organization
)

// Token describes a token that is in force, without its secret.
type Token struct {
	Principal
	// MadeBy is the id of the token that it ends with. A sign-in has none, nor has a
	// standalone token.
	MadeBy     string
	Standalone bool
	Created    time.Time
	// AllActions says that it is not limited by action.
	AllActions bool
}

func (k *token) describe() Token {
	return Token{Principal: k.holder, MadeBy: k.Parent, Standalone: k.standalone(), Created: store.TimeOf(k.CreatedAt), AllActions: len(k.limits.Actions) == 0}
}

// Describe returns a principal's token. If its role has been lowered within the time
// steady, it returns the fault that ended its requests instead.
func (t *Tokens) Describe(p Principal, steady time.Duration) (Token, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	k := t.byID[p.TokenID]
	switch {
	case k == nil:
		return Token{}, errUnknownToken
	case time.Since(k.demoted) < steady:
		return Token{}, errDemoted
	}
	token := k.describe()
	token.Org = p.Org
	return token, nil
}

// TokenOptions describes a new token. It gets the limits of its maker where they
// are left out.
type TokenOptions struct {
	Name string
	// Email makes it another member's. Without it, it is its maker's user's, or nobody's.
	Email string
	// Role is the highest that it can have. Without it, a user's token follows the
	// user, and any other is a member's.
	Role     Role
	Operator bool
	// Standalone makes it the organization's: it has no user, and outlasts its maker.
	Standalone bool
	Limits
	Expires time.Time

	// save and added, if set, record what the token stands for, in the step that makes it.
	save  func(ctx context.Context, q *store.Queries, id string) error
	added func(*token)
}

// Issue makes a token in by's organization. It can do no more than by and,
// unless it is standalone, ends when by does.
func (t *Tokens) Issue(ctx context.Context, by Principal, o TokenOptions) (_ Token, secret string, _ error) {
	if err := t.changing.Lock(ctx); err != nil {
		return Token{}, "", err
	}
	defer t.changing.Unlock()
	row, err := t.draftLocked(by, &o)
	if err != nil {
		return Token{}, "", err
	}
	return t.issueLocked(ctx, row, o)
}

// draftLocked judges and completes the options of a token that by is to make.
func (t *Tokens) draftLocked(by Principal, o *TokenOptions) (store.Token, error) {
	if err := cmp.Or(by.Authorize(Issue, Target{}), o.check()); err != nil {
		return store.Token{}, err
	}
	row := store.Token{Org: by.Org, Parent: by.TokenID, UserID: by.UserID, Operator: o.Operator}
	if o.Operator {
		row.Org = DefaultOrg
	}
	if o.Standalone {
		if err := t.checkStandaloneLocked(by); err != nil {
			return store.Token{}, err
		}
		row.Parent, row.UserID, by.Expires = "", "", time.Time{}
	}
	if o.Email != "" {
		member, err := t.memberLocked(by.Org, o.Email)
		if err != nil {
			return store.Token{}, err
		}
		if row.UserID = member.ID; row.UserID != by.UserID {
			if err := by.Authorize(Admin, Target{Kind: OnMember, Role: member.Role}); err != nil {
				return store.Token{}, err
			}
		}
	}
	if err := o.narrow(by, t.byID[by.TokenID].limits.Actions); err != nil {
		return store.Token{}, err
	}
	if err := t.checkBroodLocked(by); err != nil {
		return store.Token{}, err
	}
	if o.Role == "" && (row.UserID != "" || o.Operator || slices.Contains(o.Actions, Admin) || slices.Contains(o.Actions, Audit)) {
		o.Role = RoleAdmin
	}
	o.Role = cmp.Or(o.Role, RoleMember)
	return row, o.checkActions()
}

// IssueFor makes the token of a member who has signed in. A zero time means no expiry.
func (t *Tokens) IssueFor(ctx context.Context, org, userID, name string, expires time.Time) (_ Token, secret string, _ error) {
	if err := t.changing.Lock(ctx); err != nil {
		return Token{}, "", err
	}
	defer t.changing.Unlock()
	o := TokenOptions{Name: name, Role: RoleAdmin, Expires: expires}
	if err := o.check(); err != nil {
		return Token{}, "", err
	}
	if _, ok := t.members[membership{org, userID}]; !ok {
		return Token{}, "", forbid("you are not a member of %.80q; ask one of its admins to run: roost member add", org)
	}
	return t.issueLocked(ctx, store.Token{Org: org, UserID: userID}, o)
}

func (t *Tokens) issueLocked(ctx context.Context, row store.Token, o TokenOptions) (_ Token, secret string, _ error) {
	if _, ok := t.orgs[row.Org]; !ok {
		return Token{}, "", errNoOrg(row.Org)
	}
	limits, err := json.Marshal(o.Limits)
	if err := cmp.Or(err, t.sweepLocked(ctx, time.Now())); err != nil {
		return Token{}, "", err
	}
	row.ID, row.Name, row.Role, row.Limits, row.CreatedAt = newID(), o.Name, string(o.Role), string(limits), time.Now().UnixMilli()
	if !o.Expires.IsZero() {
		row.ExpiresAt = o.Expires.UnixMilli()
	}
	secret = newSecret(row.Org, row.ID)
	row.Hash = hash(secret)
	err = t.change(ctx, func(ctx context.Context, q *store.Queries) error {
		if err := q.InsertToken(ctx, store.InsertTokenParams(row)); err != nil || o.save == nil {
			return err
		}
		return o.save(ctx, q, row.ID)
	}, func() {
		k := t.addLocked(row, o.Limits)
		if t.refreshLocked(k); o.added != nil {
			o.added(k)
		}
	})
	if err != nil {
		return Token{}, "", err
	}
	return t.byID[row.ID].describe(), secret, nil
}

func isText(s string, limit int) bool {
	return s != "" && len(s) <= limit && utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

func invalid(format string, args ...any) error { return fault.New(fault.Invalid, format, args...) }

func (o TokenOptions) check() error {
	switch {
	case !isText(o.Name, maxTokenName):
		return invalid("a token needs a name of 1 to %d bytes without control characters, not %.80q", maxTokenName, o.Name)
	case o.Role != "" && !slices.Contains(roles, o.Role):
		return invalid("there is no role %.40q; use admin, member or viewer", o.Role)
	case o.Prefix != "" && (len(o.Prefix) > maxPrefix || !isLabel(o.Prefix+"x")):
		return invalid("no machine's name can start with %.80q; a prefix is like ci-, in lower case and without a wildcard", o.Prefix)
	case len(o.Labels) > maxScopeLabels || slices.ContainsFunc(o.Labels, func(label string) bool { return !isText(label, maxLabelBytes) }):
		return invalid("a token takes up to %d labels, each of 1 to %d bytes without control characters", maxScopeLabels, maxLabelBytes)
	case o.MaxMachines < 0:
		return invalid("max_machines cannot be %d; leave it out for no limit", o.MaxMachines)
	case !o.Expires.IsZero() && !o.Expires.After(time.Now()):
		return invalid("the token would have expired already, at %s", o.Expires.UTC().Format(time.RFC3339))
	case o.Operator && (o.Scoped() || o.MaxMachines > 0 || len(o.Actions) > 0 || o.Email != "" || o.Role != "" && o.Role != RoleAdmin):
		return invalid("an operator token can have an expiry, but no other limit, no lower role and no user")
	case o.Standalone && (o.Operator || o.Email != ""):
		return invalid("a standalone token is its organization's, so it has no user and is no operator token")
	}
	nameable := keep(operatorActions, func(a Action) bool { return a != Operate })
	for _, action := range o.Actions {
		if !slices.Contains(nameable, action) {
			return invalid("a token cannot be given the action %.40q; the actions are: %s", action, joinActions(nameable))
		}
	}
	return nil
}

// narrow refuses what by could not do itself, and fills in the limits that o leaves
// out. inherited are the actions to which by's token was limited.
func (o *TokenOptions) narrow(by Principal, inherited []Action) error {
	for _, action := range o.Actions {
		if err := by.Authorize(action, Target{}); err != nil {
			return forbid("a token cannot make one that does more than itself, and this one lacks the action %q", action)
		}
	}
	switch {
	case o.Operator && !by.Operator:
		return by.Authorize(Operate, Target{})
	case by.Role.below(o.Role):
		return forbid("a token with the role %s cannot make one with the role %s", by.Role, o.Role)
	case o.Prefix != "" && !strings.HasPrefix(o.Prefix, by.Prefix):
		return forbid("this token is limited to the prefix %q, so the prefix of one that it makes must start with that", by.Prefix)
	case by.MaxMachines > 0 && o.MaxMachines > by.MaxMachines:
		return forbid("this token may have %s, so one that it makes cannot have %d", machines(by.MaxMachines), o.MaxMachines)
	case !by.Expires.IsZero() && o.Expires.After(by.Expires):
		return forbid("this token expires at %s, and one that it makes cannot outlive it; ask for less, or have an admin make it with --standalone", by.Expires.Format(time.RFC3339))
	}
	o.Prefix, o.Expires = cmp.Or(o.Prefix, by.Prefix), cmp.Or(o.Expires, by.Expires)
	o.Labels = slices.Compact(slices.Sorted(slices.Values(slices.Concat(o.Labels, by.Labels))))
	if len(o.Actions) == 0 && len(inherited) > 0 {
		// Never none, which would mean all: by has Issue, which every role and scope keeps.
		o.Actions = actionsOf(Principal{Role: cmp.Or(o.Role, by.Role), Limits: Limits{inherited, o.Prefix, o.Labels, o.MaxMachines}})
	}
	o.Actions = slices.Compact(slices.Sorted(slices.Values(o.Actions)))
	return nil
}

// checkActions refuses an action that the token would be given and could never use.
func (o TokenOptions) checkActions() error {
	usable := actionsOf(Principal{Role: o.Role, Limits: o.Limits})
	for _, action := range o.Actions {
		switch {
		case slices.Contains(usable, action):
		case slices.Contains(actionsByRole[o.Role], action):
			return invalid("the action %q bears on the whole organization, so it does not go with this token's other limits", action)
		default:
			return invalid("the role %s does not have the action %q; leave out one of the two", o.Role, action)
		}
	}
	return nil
}

func (t *Tokens) checkBroodLocked(by Principal) error {
	makers := keep(slices.Collect(t.lineage(by.TokenID)), func(k *token) bool { return !k.Operator })
	if len(makers) == 0 {
		return nil
	}
	if len(makers) >= maxGenerations {
		return fault.New(fault.Conflict, "tokens that make tokens go %d deep at most; use one of this token's makers", maxGenerations)
	}
	first, made := makers[len(makers)-1], 0
	for id := range t.byID {
		if t.descends(id, first.ID) {
			made++
		}
	}
	if made > maxDescendants {
		return fault.Over(fault.Count{Limit: maxDescendants, Current: made - 1},
			"%d tokens come from the token %q, which is the most; revoke some, and they stop counting an hour later", maxDescendants, first.Name)
	}
	return nil
}

// checkStandaloneLocked leaves standalone tokens to the operator and to admins in
// person. A token that was given a limit or an expiry must not get past it this way.
func (t *Tokens) checkStandaloneLocked(by Principal) error {
	k := t.byID[by.TokenID]
	if by.Role != RoleAdmin || !k.unlimited() || k.UserID == "" && !k.Operator || k.ExpiresAt != 0 && !k.ofSignIn() {
		return forbid("a standalone token is made by the operator or by an admin of %s, after roost login or with a token of their own that has no limit and no expiry", by.Org)
	}
	made := 0
	for _, k := range t.byID {
		if k.Org == by.Org && k.standalone() && k.ended() == nil {
			made++
		}
	}
	if made >= maxStandalone {
		return fault.Over(fault.Count{Limit: maxStandalone, Current: made}, "an organization may have %d standalone tokens; revoke some", maxStandalone)
	}
	return nil
}
