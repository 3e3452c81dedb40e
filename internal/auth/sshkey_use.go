package auth

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// keysLocked returns the tokens in force of a public key, in order of organization.
func (t *Tokens) keysLocked(fingerprint string) []*token {
	keys := keep(t.byFingerprint[fingerprint], func(k *token) bool { return k.ended() == nil })
	slices.SortFunc(keys, func(a, b *token) int { return cmp.Compare(a.Org, b.Org) })
	return keys
}

func keyIn(keys []*token, org string) *token {
	if i := slices.IndexFunc(keys, func(k *token) bool { return k.Org == org }); i >= 0 {
		return keys[i]
	}
	return nil
}

// SSHKeysOf returns the places of a public key, one for each organization that has it.
// It reads no database.
func (t *Tokens) SSHKeysOf(fingerprint string) (keys []SSHKey) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, k := range t.keysLocked(fingerprint) {
		keys = append(keys, k.describeKey())
	}
	return keys
}

// UseSSHKey returns the place in which a key acts, and notes the use. org is empty if
// the client has named none. A notice must be shown to the client.
//
// Call it only for a client that has proved that it has the private key. Anyone can add
// anyone's public key, but nobody else can use it, so use is what tells which of its places
// its holder means. The notices and faults also name organizations. It reads no database.
func (t *Tokens) UseSSHKey(fingerprint, org string) (_ SSHKey, notice string, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	keys := t.keysLocked(fingerprint)
	k := keyIn(keys, org)
	if org == "" {
		k = t.homeLocked(keys)
	}
	switch {
	case len(keys) == 0:
		return SSHKey{}, "", errKeyDeleted
	case k == nil && org != "":
		return SSHKey{}, "", fault.New(fault.NotFound, "this SSH key is in %s, and not in %.80q; to add it there, run: roost --org ORG ssh-key add", orgsOf(keys), org)
	case k == nil:
		return SSHKey{}, "", fault.New(fault.Conflict, "this SSH key has been added to several organizations (%s); name yours this once, "+
			"as in: ssh NAME--ORG@HOST, or: ssh roost@HOST list --org ORG", orgsOf(keys))
	}
	notice = t.noticeLocked(k, keys, org != "")
	now := time.Now().UnixMilli()
	for _, other := range keys {
		now = max(now, other.key.firstUsed+1) // whatever the clock does
	}
	k.key.firstUsed, k.key.lastUsed, k.key.unsaved = cmp.Or(k.key.firstUsed, now), now, true
	return k.describeKey(), notice, nil
}

// byOperatorLocked reports whether a key was added by someone who has the host anyway.
func (t *Tokens) byOperatorLocked(k *token) bool {
	maker := t.byID[k.Parent]
	return maker != nil && maker.Operator
}

// homeLocked returns the place that is meant without an organization's name, or nil.
// Only the operator can move it by adding the key elsewhere.
func (t *Tokens) homeLocked(keys []*token) *token {
	if k := keyIn(keys, DefaultOrg); k != nil && t.byOperatorLocked(k) {
		return k
	}
	if used := keep(keys, func(k *token) bool { return k.key.firstUsed != 0 }); len(used) > 0 {
		return slices.MinFunc(used, func(a, b *token) int { return cmp.Compare(a.key.firstUsed, b.key.firstUsed) })
	}
	if len(keys) == 1 {
		return keys[0]
	}
	return nil
}

// noticeLocked says as whom a key acts, where that may be a stranger's doing: at its
// first use, and while it has another place that its holder may have meant. That is one which
// has never been used, or which the same person has not added after signing in.
func (t *Tokens) noticeLocked(k *token, keys []*token, named bool) string {
	if t.byOperatorLocked(k) {
		return ""
	}
	who := cmp.Or(k.holder.Email, "a token that has no user")
	if k.key.firstUsed == 0 {
		return fmt.Sprintf("this SSH key is new here, and acts as %s in the organization %s; if that is not you, run: ssh roost@HOST ssh-key delete %s --org %[2]s", who, k.Org, k.key.fingerprint)
	}
	rivals := keep(keys, func(other *token) bool {
		// A user alone proves nothing: an admin can add a key in any member's name.
		samePerson := k.Parent == "" && other.Parent == "" && k.UserID == other.UserID
		return other != k && (other.key.firstUsed == 0 || !samePerson)
	})
	if len(rivals) > 0 && !named {
		return fmt.Sprintf("acting as %s in the organization %s; this SSH key has also been added to %s, which you reach as NAME--ORG or with --org", who, k.Org, orgsOf(rivals))
	}
	return ""
}

func orgsOf(keys []*token) string {
	var orgs []string
	for _, k := range keys {
		orgs = append(orgs, k.Org)
	}
	return strings.Join(orgs, ", ")
}

// loadKeyUses takes in the uses that other nodes have stored.
func (t *Tokens) loadKeyUses(ctx context.Context, q *store.Queries) (apply func(), _ error) {
	rows, err := q.ListSSHKeys(ctx)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, row := range rows {
			if k := t.byID[row.TokenID]; k != nil && k.key != nil {
				k.key.firstUsed, k.key.lastUsed = cmp.Or(row.FirstUsedAt, k.key.firstUsed), max(row.LastUsedAt, k.key.lastUsed)
			}
		}
	}, err
}

// SaveSSHKeyUses stores the uses that UseSSHKey has noted since the last call.
func (t *Tokens) SaveSSHKeyUses(ctx context.Context) error {
	var uses []store.SaveSSHKeyUseParams
	t.mu.RLock()
	for _, keys := range t.byFingerprint {
		for _, k := range keys {
			if k.key.unsaved {
				uses = append(uses, store.SaveSSHKeyUseParams{TokenID: k.ID, FirstUsedAt: k.key.firstUsed, LastUsedAt: k.key.lastUsed})
			}
		}
	}
	t.mu.RUnlock()
	if len(uses) == 0 {
		return nil
	}
	err := t.store.WriteQuickly(ctx, func(q *store.Queries) error {
		// This comes first, so that two nodes do not each wait for a key that the other has.
		if err := t.keyUses.Touch(ctx, q); err != nil {
			return err
		}
		for _, use := range uses {
			if err := q.SaveSSHKeyUse(ctx, use); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, use := range uses {
		if k := t.byID[use.TokenID]; k != nil && k.key.lastUsed == use.LastUsedAt {
			k.key.unsaved = false
		}
	}
	return nil
}
