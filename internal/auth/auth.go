// Package auth tells who is calling.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const adminName = "admin"

// DefaultOrg is the organization that every server starts with.
const DefaultOrg = store.DefaultOrg

// Principal is the holder of a valid token.
type Principal struct {
	Org string
	// Name is the token's.
	Name string
}

// Tokens issues and checks bearer tokens. Only their hashes are stored.
type Tokens struct {
	store *store.Store
	// valid holds a Principal by hash, so that a machine's URL costs no query.
	// Whatever deletes a token must clear it.
	valid sync.Map
}

// NewTokens keeps tokens in s.
func NewTokens(s *store.Store) *Tokens { return &Tokens{store: s} }

// Check returns the token's holder, or a fault of kind Unauthorized.
func (t *Tokens) Check(ctx context.Context, token string) (Principal, error) {
	key := hash(token)
	if principal, ok := t.valid.Load(key); ok {
		return principal.(Principal), nil
	}
	row, err := t.store.Read.GetToken(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return Principal{}, fault.New(fault.Unauthorized,
			"the token is missing or not valid; the admin token is in admin.token in the server's data directory")
	} else if err != nil {
		return Principal{}, err
	}
	principal := Principal{Org: row.Org, Name: row.Name}
	t.valid.Store(key, principal)
	return principal, nil
}

// EnsureAdmin makes sure that the file at path holds a valid admin token. If it
// does not, a new one replaces the old, so deleting the file rotates the token.
func (t *Tokens) EnsureAdmin(ctx context.Context, path string) error {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := t.Check(ctx, strings.TrimSpace(string(text))); fault.KindOf(err) != fault.Unauthorized {
		return err
	}
	token := newToken(store.DefaultOrg)
	err = t.store.Write(ctx, func(q *store.Queries) error {
		if err := q.DeleteTokensNamed(ctx, store.DeleteTokensNamedParams{Org: store.DefaultOrg, Name: adminName}); err != nil {
			return err
		}
		return q.InsertToken(ctx, store.InsertTokenParams{
			Hash: hash(token), Org: store.DefaultOrg, Name: adminName, CreatedAt: time.Now().UnixMilli(),
		})
	})
	if err != nil {
		return err
	}
	t.valid.Clear()
	return atomicfile.Write(path, []byte(token+"\n"), 0o600)
}

// newToken has the four parts that the Sprites CLI expects of a token.
func newToken(org string) string {
	return strings.ToLower(strings.Join([]string{org, "roost", rand.Text()[:8], rand.Text()}, "/"))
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
