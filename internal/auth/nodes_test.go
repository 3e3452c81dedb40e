package auth

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/devhost/storetest"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// node is a team as one node of a cluster has it.
type node struct {
	*team
	grants *Grants
}

func openNode(t testing.TB, db *store.Store, secrets map[string]string) node {
	t.Helper()
	tokens, err := OpenTokens(t.Context(), db)
	if err != nil {
		t.Fatal(err)
	}
	grants, err := OpenGrants(t.Context(), tokens)
	if err != nil {
		t.Fatal(err)
	}
	return node{&team{Tokens: tokens, path: filepath.Join(t.TempDir(), "admin.token"), secrets: secrets}, grants}
}

// next is what the node is at the start of its next request.
func (n node) next() node {
	n.t.Helper()
	check(n.t, n.store.CatchUp(n.t.Context()))
	return n
}

func wantCause(t *testing.T, p Principal, want error) {
	t.Helper()
	if got := context.Cause(p.Valid()); !errors.Is(got, want) {
		t.Errorf("the cause is %v, want %v", got, want)
	}
}

func TestTwoNodes(t *testing.T) {
	t.Parallel()
	first, second := storetest.Pair(t)
	ctx, secrets := t.Context(), map[string]string{}
	a, b := openNode(t, first, secrets), openNode(t, second, secrets)
	secrets[adminID], secrets["admin-b"] = ensureAdmin(t, a.Tokens, a.path), ensureAdmin(t, b.Tokens, b.path)
	run := func(name, org string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			a.t, b.t = t, t
			_, err := a.CreateOrg(ctx, org)
			check(t, err)
			a.operator, err = a.In(a.now(Principal{TokenID: adminID}), org)
			check(t, err)
			b.operator, err = b.next().In(b.now(Principal{TokenID: "admin-b"}), org)
			check(t, err)
			test(t)
		})
	}

	run("a token lives and ends everywhere", "tokens", func(t *testing.T) {
		parent := a.issue(a.operator, TokenOptions{Limits: Limits{Prefix: "ci-"}})
		there, other := b.next().now(parent), b.issue(b.operator, TokenOptions{})
		child := b.issue(there, TokenOptions{})
		check(t, a.Revoke(ctx, a.operator, parent.TokenID)) // which has not heard of the child
		if _, _, err := b.Issue(ctx, there, TokenOptions{Name: "late"}); !errors.Is(err, errRevoked) || child.Prefix != "ci-" {
			t.Errorf("a revoked token makes another: %v; its child is %+v", err, child)
		}
		wantCause(t, child, errRevoked)
		wantCause(t, other, nil)
	})

	run("a role and a membership end requests everywhere", "members", func(t *testing.T) {
		dev := a.member("dev@example.com", RoleAdmin)
		there := b.next().now(dev)
		_, err := a.SetRole(ctx, a.operator, dev.Email, RoleViewer)
		check(t, err)
		lowered := b.next().now(dev)
		if wantCause(t, there, errDemoted); lowered.Role != RoleViewer {
			t.Errorf("the role is %s", lowered.Role)
		}
		check(t, a.RemoveMember(ctx, a.operator, dev.Email))
		b.next()
		wantCause(t, lowered, errRemoved)
	})

	run("one of those who race has the name", "race", func(t *testing.T) {
		errs := make([]error, 6)
		var racing sync.WaitGroup
		for i := range errs {
			racing.Go(func() { _, errs[i] = []node{a, b}[i%2].CreateOrg(ctx, "wanted") })
		}
		racing.Wait()
		if others := slices.DeleteFunc(errs, func(err error) bool { return fault.KindOf(err) == fault.Conflict }); !slices.Equal(others, []error{nil}) {
			t.Errorf("besides conflicts: %v", others)
		}
	})

	run("a deletion is told though the name is back", "again", func(t *testing.T) {
		var told []string
		b.OnOrgDeleted(func(org string) { told = append(told, org) })
		old := b.issue(b.operator, TokenOptions{})
		check(t, a.DeleteOrg(ctx, "again"))
		_, err := a.CreateOrg(ctx, "again")
		if check(t, err); !b.next().HasOrg("again") || !slices.Equal(told, []string{"again"}) || old.Valid().Err() == nil {
			t.Errorf("told of %q, and the old token has %v", told, old.Valid().Err())
		}
	})

	run("grants", "grants", func(t *testing.T) {
		holder := a.issue(a.operator, TokenOptions{})
		session, secret, err := a.grants.SignIn(ctx, secrets[holder.TokenID])
		check(t, err)
		check(t, b.grants.changing.CatchUp(ctx)) // ahead of the tokens
		there := b.grants.Find(secret, Session)
		if there == nil {
			t.Fatal("the other node lacks the session")
		}
		pass, passSecret, err := b.grants.NewPass(ctx, there, Scope{Org: "grants"})
		if check(t, err); a.next().grants.Find(passSecret, Pass) == nil || session.Valid().Err() != nil {
			t.Error("the pass is unknown, or has ended the session")
		}
		check(t, a.grants.SignOut(ctx, session))
		if b.next().grants.Find(secret, Session) != nil || pass.Valid().Err() == nil {
			t.Error("the sign-out has not reached the other node")
		}
	})

	run("an SSH key", "keys", func(t *testing.T) {
		key, _, err := a.AddSSHKey(ctx, a.operator, a.newKey(), SSHKeyOptions{})
		check(t, err)
		used, _, err := b.next().UseSSHKey(key.Fingerprint, "")
		check(t, errors.Join(err, b.SaveSSHKeyUses(ctx)))
		if keys := a.next().SSHKeysOf(key.Fingerprint); len(keys) != 1 || !keys[0].LastUsed.Equal(used.LastUsed) {
			t.Errorf("the key is %+v", keys)
		}
		_, err = a.DeleteSSHKey(ctx, a.operator, key.TokenID)
		check(t, err)
		b.next()
		wantCause(t, used.Principal, errKeyDeleted)
	})

	run("each node rotates only its own admin token", "admins", func(t *testing.T) {
		deputy, ownDeputy := a.issue(a.operator, TokenOptions{Operator: true}), b.issue(b.operator, TokenOptions{Operator: true})
		if ensureAdmin(t, a.Tokens, a.path) != secrets[adminID] || ensureAdmin(t, b.Tokens, b.path) != secrets["admin-b"] {
			t.Error("a start has replaced a token")
		}
		check(t, os.Remove(b.path))
		rotated := ensureAdmin(t, b.Tokens, b.path)
		wantRefused(t, a.next().Tokens, secrets["admin-b"])
		wantRefused(t, a.Tokens, secrets[ownDeputy.TokenID])
		a.now(deputy)
		check(t, os.Remove(a.path))
		secrets["old"], secrets[adminID] = secrets[adminID], ensureAdmin(t, a.Tokens, a.path)
		wantRefused(t, b.next().Tokens, secrets["old"])

		own := a.now(Principal{TokenID: adminID})
		if err := a.Revoke(ctx, own, adminID); fault.KindOf(err) != fault.Conflict {
			t.Errorf("an admin token revokes itself: %v", err)
		}
		check(t, a.Revoke(ctx, own, "admin-b"))
		wantRefused(t, b.next().Tokens, rotated)
	})
}

// BenchmarkReload is a node's work after another has changed one of 5,000 tokens.
func BenchmarkReload(b *testing.B) {
	db, _ := storetest.Pair(b)
	ctx := b.Context()
	err := db.Write(ctx, func(q *store.Queries) (err error) {
		for i := range 5000 {
			id := fmt.Sprint(i)
			err = errors.Join(err, q.InsertToken(ctx, store.InsertTokenParams{
				Hash: hash(id), ID: id, Org: DefaultOrg, Name: id, Role: string(RoleMember), Limits: "{}", CreatedAt: time.Now().UnixMilli(),
			}))
		}
		return err
	})
	for n := openNode(b, db, nil); err == nil && b.Loop(); {
		db.Outdate()
		err = n.CatchUp(ctx)
	}
	if err != nil {
		b.Fatal(err)
	}
}
