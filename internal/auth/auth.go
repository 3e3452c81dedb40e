// Package auth tells who is calling, and decides what they may do. It keeps the
// organizations, their members and their tokens. docs/teams.md describes the rules.
package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"sync"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// DefaultOrg is the organization that every server starts with.
const DefaultOrg = store.DefaultOrg

var errUnknownToken = fault.New(fault.Unauthorized, "the token is missing or not valid")

// Tokens issues and checks bearer tokens, and keeps the organizations and members
// that they stand for. It stores only hashes, and a check reads no database.
type Tokens struct {
	store *store.Store

	// changing makes a change to the database and to the fields below one step. They
	// change only with both locks, so either is enough to read. Lock order: changing,
	// then mu.
	changing     *store.Topic
	mu           sync.RWMutex
	byHash, byID map[string]*token
	orgs         map[string]Org
	users        map[string]User
	members      map[membership]store.Member
	orgWatchers  []func(org string)
	// byFingerprint has the tokens of SSH keys.
	byFingerprint map[string][]*token
	// keyUses is apart from changing, so that a key's use makes no node load all the tokens.
	keyUses *store.Topic
}

// OpenTokens loads what s holds.
func OpenTokens(ctx context.Context, s *store.Store) (_ *Tokens, err error) {
	t := &Tokens{store: s, byHash: map[string]*token{}, byID: map[string]*token{}, byFingerprint: map[string][]*token{}}
	if t.changing, err = s.Follow(ctx, "accounts", t.load); err != nil {
		return nil, err
	}
	t.keyUses, err = s.Follow(ctx, "uses of SSH keys", t.loadKeyUses)
	return t, err
}

// change writes to the database and then, if that worked, to memory. It needs changing.
func (t *Tokens) change(ctx context.Context, write func(context.Context, *store.Queries) error, apply func()) error {
	ctx = context.WithoutCancel(ctx) // a commit that is given up on may yet have happened
	if err := t.changing.Write(ctx, func(q *store.Queries) error { return write(ctx, q) }); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	apply()
	return nil
}

// Check returns the token's holder, or a fault of kind Unauthorized.
func (t *Tokens) Check(_ context.Context, token string) (Principal, error) {
	return t.holder(hash(token))
}

// Current returns the holder of p's token, with what they may do now, in the token's
// own organization.
func (t *Tokens) Current(p Principal) (Principal, error) { return t.holder(p.hash) }

func (t *Tokens) holder(hash string) (Principal, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	k := t.byHash[hash]
	if k == nil {
		return Principal{}, errUnknownToken
	}
	if err := k.ended(); err != nil {
		return Principal{}, err
	}
	return k.holder, nil
}

// life returns a context that ends when a token does. Unlike Valid, it outlasts a
// change of role.
func (t *Tokens) life(hash string) context.Context {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if k := t.byHash[hash]; k != nil {
		return k.life
	}
	ended, end := context.WithCancelCause(context.Background())
	end(errUnknownToken)
	return ended
}

// In returns the principal as it acts in an organization, which only the operator
// can do outside its own. The empty name stands for its own.
func (t *Tokens) In(p Principal, org string) (Principal, error) {
	if org == "" || org == p.Org {
		return p, nil
	}
	if err := p.Authorize(Identify, Target{Org: org}); err != nil {
		return p, err
	}
	if !t.HasOrg(org) {
		return p, errNoOrg(org)
	}
	p.Org = org
	return p, nil
}

// Self is a machine, with the ids of the token and the user that made it.
type Self struct {
	Org, Name                          string
	Creator, CreatorToken, CreatorUser string
}

// Inside returns the principal of a machine that asks on its own socket.
func (t *Tokens) Inside(m Self) Principal {
	p := Principal{
		Org: m.Org, Machine: m.Name, Name: m.Creator, TokenID: cmp.Or(m.CreatorToken, adminID), UserID: m.CreatorUser,
		Limits: Limits{Actions: ownActions},
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	p.Email = t.users[p.UserID].Email
	switch k := t.byID[p.TokenID]; {
	case k == nil:
	case k.ended() == nil:
		p.maker = new(k.holder)
	case k.ofSignIn() && k.RevokedAt == 0: // a person's machines outlast each of their logins
		p.maker = new(k.holder)
		p.maker.valid = nil
	}
	return p
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

// newSecret has the four parts that the Sprites CLI expects of a token.
func newSecret(org, id string) string {
	return strings.ToLower(strings.Join([]string{org, "roost", id, rand.Text()}, "/"))
}

// IsToken reports whether text has the form of roost's tokens, valid or not.
func IsToken(text string) bool {
	_, rest, _ := strings.Cut(text, "/")
	return strings.HasPrefix(rest, "roost/") && strings.Count(rest, "/") == 2
}

// hash needs no salt or stretching: a token holds over 128 random bits.
func hash(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}
