package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/roostvm/roost/internal/store"
)

// accounts is all that Tokens keeps, as the database had it at one instant.
type accounts struct {
	orgs    map[string]Org
	users   map[string]User
	members map[membership]store.Member
	tokens  map[string]store.Token // by hash
	// limits are those of the tokens that memory lacks, by hash.
	limits map[string]Limits
	keys   []store.SshKey
}

// load is the store.Load of the accounts.
func (t *Tokens) load(ctx context.Context, q *store.Queries) (apply func(), _ error) {
	orgs, orgsErr := q.ListOrganizations(ctx)
	users, usersErr := q.ListUsers(ctx)
	members, membersErr := q.ListMembers(ctx)
	tokens, tokensErr := q.ListTokens(ctx)
	keys, keysErr := q.ListSSHKeys(ctx)
	if err := errors.Join(orgsErr, usersErr, membersErr, tokensErr, keysErr); err != nil {
		return nil, err
	}
	a := accounts{
		orgs: map[string]Org{}, users: map[string]User{}, members: map[membership]store.Member{},
		tokens: make(map[string]store.Token, len(tokens)), limits: map[string]Limits{}, keys: keys,
	}
	for _, row := range orgs {
		a.orgs[row.Name] = Org{Name: row.Name, Created: store.TimeOf(row.CreatedAt)}
	}
	for _, row := range users {
		a.users[row.ID] = User(row)
	}
	for _, row := range members {
		a.members[membership{row.Org, row.UserID}] = row
	}
	for _, row := range tokens {
		if a.tokens[row.Hash] = row; t.byHash[row.Hash] != nil {
			continue
		}
		var limits Limits
		if err := json.Unmarshal([]byte(row.Limits), &limits); err != nil {
			return nil, fmt.Errorf("read the limits of token %s: %w", row.ID, err)
		}
		a.limits[row.Hash] = limits
	}
	return func() {
		for _, org := range t.become(a) {
			t.tellDeletedLocked(org)
		}
	}, nil
}

// become keeps the tokens that it has, so that what hangs on them ends only when they do. It
// returns the organizations that are gone, though their names may be back.
func (t *Tokens) become(a accounts) (deleted []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, org := range t.orgs {
		if now, ok := a.orgs[name]; !ok || !now.Created.Equal(org.Created) {
			deleted = append(deleted, name)
		}
	}
	rolesChanged := !maps.Equal(t.members, a.members)
	t.orgs, t.users, t.members = a.orgs, a.users, a.members
	var unrefreshed []*token
	for _, k := range t.byHash {
		switch row, kept := a.tokens[k.Hash]; {
		case !kept:
			t.dropLocked(k, t.whyEndedLocked(k))
		case row.RevokedAt != 0:
			k.RevokedAt = row.RevokedAt
			k.end(t.whyEndedLocked(k))
		case rolesChanged:
			unrefreshed = append(unrefreshed, k)
		}
	}
	for hash, limits := range a.limits {
		unrefreshed = append(unrefreshed, t.addLocked(a.tokens[hash], limits))
	}
	for _, k := range unrefreshed {
		t.refreshLocked(k)
	}
	for _, row := range a.keys {
		if k := t.byID[row.TokenID]; k != nil && k.key == nil {
			t.addKeyLocked(k, &keyRecord{text: row.PublicKey, fingerprint: row.Fingerprint, firstUsed: row.FirstUsedAt, lastUsed: row.LastUsedAt})
		}
	}
	return deleted
}

// whyEndedLocked works out what the node that ended a token has told its own requests.
func (t *Tokens) whyEndedLocked(k *token) error {
	_, hasOrg := t.orgs[k.Org]
	_, isMember := t.members[membership{k.Org, k.UserID}]
	switch {
	case !hasOrg || k.UserID != "" && !isMember:
		return errRemoved
	case k.key != nil:
		return errKeyDeleted
	}
	return errRevoked
}

// CatchUp takes in what other nodes have changed of the organizations, members and tokens.
func (t *Tokens) CatchUp(ctx context.Context) error { return t.changing.CatchUp(ctx) }
