package auth

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

var web = Scope{Org: DefaultOrg, MachineID: "web-id"}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openGrants(t *testing.T, tokens *Tokens) *Grants {
	t.Helper()
	grants, err := OpenGrants(t.Context(), tokens)
	check(t, err)
	return grants
}

func withMachine(t *testing.T) (*Tokens, string) {
	t.Helper()
	tokens, path := newTokens(t)
	check(t, tokens.store.Write(t.Context(), func(q *store.Queries) error {
		return q.InsertMachine(t.Context(), store.InsertMachineParams{ID: web.MachineID, Org: web.Org, Node: store.LocalNode, Name: "web"})
	}))
	return tokens, path
}

func TestPassesEndWithTheirSessionAndSessionsWithTheirToken(t *testing.T) {
	tokens, path := withMachine(t)
	token, grants := ensureAdmin(t, tokens, path), openGrants(t, tokens)
	signIn := func() (session, pass string) {
		g, session, err := grants.SignIn(t.Context(), token)
		check(t, err)
		_, pass, err = grants.NewPass(t.Context(), g, web)
		check(t, err)
		return session, pass
	}
	session, pass := signIn()
	laterSession, laterPass := signIn()
	admin, err := tokens.Check(t.Context(), token)
	check(t, err)
	_, share, err := grants.ShareAs(t.Context(), admin, web, time.Hour)
	check(t, err)
	inForce := func(want bool, secrets ...string) {
		t.Helper()
		for i, secret := range secrets {
			if now, next := grants.Find(secret, Session, Pass, Share) != nil, openGrants(t, tokens).Find(secret, Session, Pass, Share) != nil; now != want || next != want {
				t.Errorf("secret %d is in force: %v, and for the next server: %v; want %v", i, now, next, want)
			}
		}
	}

	files, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "roost.db*"))
	var stored []byte
	for _, file := range files {
		data, err := os.ReadFile(file)
		check(t, err)
		stored = append(stored, data...)
	}
	for _, secret := range []string{session, pass, share} {
		if bytes.Contains(stored, []byte(secret)) || !bytes.Contains(stored, []byte(hash(secret))) {
			t.Error("the database must hold a secret's hash, and not the secret")
		}
	}

	grants = openGrants(t, tokens)
	check(t, grants.Revoke(t.Context(), grants.Find(session, Session)))
	inForce(false, session, pass)
	inForce(true, laterSession, laterPass, share)

	check(t, os.Remove(path))
	ensureAdmin(t, tokens, path)
	grants = openGrants(t, tokens)
	inForce(false, laterSession, laterPass)
	inForce(true, share)
}

func TestSharesAreBounded(t *testing.T) {
	tokens, _ := withMachine(t)
	grants := openGrants(t, tokens)
	for _, lifetime := range []time.Duration{-time.Hour, 0, maxShareTime + 1} {
		if _, _, err := grants.ShareAs(t.Context(), Principal{}, web, lifetime); fault.KindOf(err) != fault.Invalid {
			t.Errorf("a share of %s: %v", lifetime, err)
		}
	}
	for range maxShares {
		_, _, err := grants.ShareAs(t.Context(), Principal{}, web, time.Hour)
		check(t, err)
	}
	if _, _, err := grants.ShareAs(t.Context(), Principal{}, web, time.Hour); fault.KindOf(err) != fault.Conflict {
		t.Errorf("one share too many: %v", err)
	}
}

func TestAMembersGrantsEndWithTheMembership(t *testing.T) {
	tokens, path := withMachine(t)
	admin, err := tokens.Check(t.Context(), ensureAdmin(t, tokens, path))
	check(t, err)
	member, err := tokens.Join(t.Context(), DefaultOrg, "dev@example.com", RoleAdmin)
	check(t, err)
	grants := openGrants(t, tokens)
	session, _, err := grants.SignInMember(t.Context(), member)
	check(t, err)
	check(t, grants.SignOut(t.Context(), session))
	_, namesake, err := tokens.Issue(t.Context(), admin, TokenOptions{Name: browserToken, Email: member.Email})
	check(t, err)
	session, _, err = grants.SignIn(t.Context(), namesake)
	check(t, err)
	check(t, grants.SignOut(t.Context(), session))
	if left := tokens.List(admin); len(left) != 2 || left[1].MadeBy != adminID {
		t.Errorf("signing out must end a sign-in's own token alone, and left %v", left)
	}

	session, sessionSecret, err := grants.SignInMember(t.Context(), member)
	check(t, err)
	pass, passSecret, err := grants.NewPass(t.Context(), session, web)
	check(t, err)
	_, err = tokens.SetRole(t.Context(), admin, member.Email, RoleMember)
	check(t, err)
	holder, err := grants.Holder(pass)
	if err != nil || holder.Email != member.Email || holder.Role != RoleMember || grants.Find(passSecret, Pass) == nil {
		t.Errorf("after a change of role, the pass is held by %+v, %v", holder, err)
	}
	_, shareSecret, err := grants.ShareAs(t.Context(), holder, web, time.Hour)
	check(t, err)

	check(t, tokens.RemoveMember(t.Context(), admin, member.Email))
	for _, gs := range []*Grants{grants, openGrants(t, tokens)} {
		if gs.Find(sessionSecret, Session) != nil || gs.Find(passSecret, Pass) != nil || gs.Find(shareSecret, Share) != nil || pass.Valid().Err() == nil {
			t.Error("a grant outlasts its member")
		}
	}
}
