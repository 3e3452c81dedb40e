package auth

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/sshkey"
	"github.com/roostvm/roost/internal/store"
)

// maxSSHKeys is for one user in one organization.
const maxSSHKeys = 1000

var errKeyDeleted = fault.New(fault.Unauthorized, "the SSH key has been deleted")

// SSHKey is a public key's place in one organization. Its id, name and rights are those
// of a token whose secret nobody has.
type SSHKey struct {
	Token
	// PublicKey is as in authorized_keys, without a comment.
	PublicKey, Fingerprint string
	// LastUsed is zero for a key that has never been used.
	LastUsed time.Time
}

// keyRecord is what the token of a key has besides. Tokens.mu guards the times of use.
type keyRecord struct {
	text, fingerprint   string
	firstUsed, lastUsed int64
	unsaved             bool
}

// describeKey needs mu.
func (k *token) describeKey() SSHKey {
	return SSHKey{Token: k.describe(), PublicKey: k.key.text, Fingerprint: k.key.fingerprint, LastUsed: store.TimeOf(k.key.lastUsed)}
}

func (t *Tokens) addKeyLocked(k *token, key *keyRecord) {
	k.key = key
	t.byFingerprint[key.fingerprint] = append(t.byFingerprint[key.fingerprint], k)
}

func (t *Tokens) dropKeyLocked(k *token) {
	if k.key == nil {
		return
	}
	others := slices.DeleteFunc(t.byFingerprint[k.key.fingerprint], func(other *token) bool { return other == k })
	if t.byFingerprint[k.key.fingerprint] = others; len(others) == 0 {
		delete(t.byFingerprint, k.key.fingerprint)
	}
}

// SSHKeyOptions describes a new key. It also has the limits of the token that adds it.
type SSHKeyOptions struct {
	// Name is the key's comment if it is left out.
	Name string
	// Email makes it another member's, which takes an admin.
	Email   string
	Prefix  string
	Expires time.Time
}

// AddSSHKey lets a key act in by's organization. If the key is there already on the
// same terms, it returns that one, and added is false.
func (t *Tokens) AddSSHKey(ctx context.Context, by Principal, key sshkey.Key, o SSHKeyOptions) (_ SSHKey, added bool, _ error) {
	if err := t.changing.Lock(ctx); err != nil {
		return SSHKey{}, false, err
	}
	defer t.changing.Unlock()
	if err := cmp.Or(by.Authorize(Issue, Target{}), t.sweepLocked(ctx, time.Now())); err != nil {
		return SSHKey{}, false, err
	}
	if o.Name != "" && !isText(o.Name, maxTokenName) {
		return SSHKey{}, false, invalid("a key's name has up to %d bytes and no control characters, unlike %.80q", maxTokenName, o.Name)
	}
	comment := strings.ToValidUTF8(key.Comment[:min(len(key.Comment), maxTokenName)], "")
	options := TokenOptions{Name: cmp.Or(o.Name, comment, key.Type()), Email: o.Email, Limits: Limits{Prefix: o.Prefix}, Expires: o.Expires}
	if by.UserID == "" && o.Email == "" {
		options.Role = by.Role // there is no user for it to follow
	}
	by, lasting := t.sponsorLocked(by, o.Email)
	row, err := t.draftLocked(by, &options)
	if err != nil {
		return SSHKey{}, false, err
	}
	if lasting {
		row.Parent = ""
	}
	record := &keyRecord{text: key.Text(), fingerprint: key.Fingerprint()}
	k := keyIn(t.keysLocked(record.fingerprint), by.Org)
	if k != nil {
		err = t.checkSameLocked(by, k, row, options)
	} else if err = t.checkKeyCountLocked(row); err == nil {
		added = true
		options.save = func(ctx context.Context, q *store.Queries, id string) error {
			return q.InsertSSHKey(ctx, store.InsertSSHKeyParams{TokenID: id, PublicKey: record.text, Fingerprint: record.fingerprint})
		}
		options.added = func(made *token) { k = made; t.addKeyLocked(k, record) }
		_, _, err = t.issueLocked(ctx, row, options)
	}
	if err != nil {
		return SSHKey{}, false, err
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	return k.describeKey(), added, nil
}

// sponsorLocked returns on whose authority a key is added. A person's own key is lasting:
// it hangs on their membership, and not on the sign-in with which they add it.
func (t *Tokens) sponsorLocked(by Principal, email string) (_ Principal, lasting bool) {
	k := t.byID[by.TokenID]
	email, _ = ParseEmail(cmp.Or(email, by.Email))
	if lasting = k.ofSignIn() && k.unlimited() && email == by.Email; lasting {
		by.Expires = time.Time{}
	}
	return by, lasting
}

// checkSameLocked refuses to pass off a key that is there already for one on other terms.
func (t *Tokens) checkSameLocked(by Principal, k *token, row store.Token, o TokenOptions) error {
	if !t.manages(by, k) {
		return fault.New(fault.Conflict, "this key is in %s already, as another user's or token's; an admin can delete it there, "+
			"and so can whoever has the private key, with: ssh roost@HOST ssh-key delete %s --org %[1]s", by.Org, k.key.fingerprint)
	}
	sameLimits := k.limits.Prefix == o.Prefix && slices.Equal(k.limits.Labels, o.Labels) && slices.Equal(k.limits.Actions, o.Actions)
	if k.UserID != row.UserID || Role(k.Role) != o.Role || !sameLimits || (k.ExpiresAt == 0) != o.Expires.IsZero() || (k.Parent == "") != (row.Parent == "") {
		return fault.New(fault.Conflict, "this key is in %s already, as %q, with another user, other limits or another end; to replace it, first run: roost ssh-key delete %s", by.Org, k.Name, k.ID)
	}
	return nil
}

func (t *Tokens) checkKeyCountLocked(row store.Token) error {
	held := 0
	for _, k := range t.byID {
		if k.key != nil && k.Org == row.Org && k.UserID == row.UserID {
			held++
		}
	}
	if held >= maxSSHKeys {
		return fault.Over(fault.Count{Limit: maxSSHKeys, Current: held}, "a user may have %d SSH keys; delete some, and they stop counting an hour later", maxSSHKeys)
	}
	return nil
}

// ListSSHKeys returns the keys that by may delete, oldest first, by the rules of List.
func (t *Tokens) ListSSHKeys(by Principal) (keys []SSHKey) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, k := range t.byID {
		if k.key != nil && t.manages(by, k) {
			keys = append(keys, k.describeKey())
		}
	}
	slices.SortFunc(keys, func(a, b SSHKey) int { return oldestFirst(a.Token, b.Token) })
	return keys
}

// DeleteSSHKey ends a key in by's organization, and its connections. It returns what the key was.
func (t *Tokens) DeleteSSHKey(ctx context.Context, by Principal, id string) (SSHKey, error) {
	if err := t.changing.Lock(ctx); err != nil {
		return SSHKey{}, err
	}
	defer t.changing.Unlock()
	k := t.byID[id]
	if k == nil || k.key == nil || !t.manages(by, k) {
		return SSHKey{}, fault.New(fault.NotFound, "there is no SSH key with that id; run: roost ssh-key list")
	}
	t.mu.RLock()
	was := k.describeKey()
	t.mu.RUnlock()
	return was, t.revokeLocked(ctx, errKeyDeleted, func(other *token) bool { return other == k })
}
