package auth

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/store"
)

// adminID is the name of the token in admin.token. It is also its id, on a single host and on
// a cluster's first node. On any other node the id is admin-NODE.
const adminID = "admin"

// isAdmin reports whether a token's id is that of some node's admin token.
func isAdmin(id string) bool { return id == adminID || strings.HasPrefix(id, adminID+"-") }

// EnsureAdmin makes sure that the file at path holds an admin token. If it does
// not, a new one replaces this node's, so deleting the file rotates the token. The
// operator tokens that the old one made end with it, and the others go on.
func (t *Tokens) EnsureAdmin(ctx context.Context, path string) error {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := t.changing.Lock(ctx); err != nil {
		return err
	}
	defer t.changing.Unlock()
	had, _ := t.Check(ctx, strings.TrimSpace(string(text))) // or nobody
	id, err := t.ownAdminLocked(ctx, had.TokenID == adminID)
	if err != nil || isAdmin(had.TokenID) {
		return err
	}
	if err := t.revokeLocked(ctx, errRevoked, func(k *token) bool { return k.Operator && k.Parent == id }); err != nil {
		return err
	}
	secret := newSecret(DefaultOrg, newID())
	row := store.Token{
		Hash: hash(secret), ID: id, Org: DefaultOrg, Name: adminID, Role: string(RoleAdmin), Operator: true,
		Limits: "{}", CreatedAt: time.Now().UnixMilli(),
	}
	err = t.change(ctx, func(ctx context.Context, q *store.Queries) error {
		if err := q.DeleteToken(ctx, id); err != nil {
			return err
		}
		return q.InsertToken(ctx, store.InsertTokenParams(row))
	}, func() {
		if old := t.byID[id]; old != nil {
			t.dropLocked(old, errUnknownToken)
		}
		t.refreshLocked(t.addLocked(row, Limits{}))
	})
	if err != nil {
		return err
	}
	return atomicfile.Write(path, []byte(secret+"\n"), 0o600)
}

// ownAdminLocked returns the id of this node's admin token. The plain one goes to the first node
// that makes it or, after the move from a single host, shows it.
func (t *Tokens) ownAdminLocked(ctx context.Context, shown bool) (string, error) {
	if !t.store.Shared() {
		return adminID, nil
	}
	node := t.store.Node()
	first, err := t.store.Read.GetFirstAdmin(ctx)
	if errors.Is(err, store.ErrNotFound) {
		if err = nil; shown || t.byID[adminID] == nil {
			first, err = node, t.changing.Write(ctx, func(q *store.Queries) error { return q.InsertFirstAdmin(ctx, node) })
		}
	}
	if first == node {
		return adminID, err
	}
	return adminID + "-" + node, err
}
