package shelllink

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

func TestALinksConnectionsAreBounded(t *testing.T) {
	ctx := t.Context()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	db, err := store.Open(ctx, filepath.Join(t.TempDir(), "roost.db"))
	must(err)
	defer func() { must(db.Close()) }()
	must(db.Write(ctx, func(q *store.Queries) error {
		return q.InsertMachine(ctx, store.InsertMachineParams{ID: "web-id", Org: auth.DefaultOrg, Node: store.LocalNode, Name: "web"})
	}))
	tokens, err := auth.OpenTokens(ctx, db)
	must(err)
	grants, err := auth.OpenGrants(ctx, tokens)
	must(err)
	member, err := tokens.Join(ctx, auth.DefaultOrg, "dev@example.com", auth.RoleMember)
	must(err)
	maker, err := grants.BrowserToken(ctx, member)
	must(err)
	k, err := Open(ctx, Config{Grants: grants, Store: db})
	must(err)
	defer k.Close()

	for range 2 { // each link has its own count
		g, _, err := grants.ShareShell(ctx, maker, "web-id", time.Now().Add(time.Hour))
		must(err)
		var last *Visit
		for range maxVisits {
			_, last, err = k.Begin(ctx, Entry{Grant: g})
			must(err)
		}
		if _, _, err := k.Begin(ctx, Entry{Grant: g}); fault.KindOf(err) != fault.OverLimit {
			t.Errorf("one too many gets %v", err)
		}
		last.End()
		_, _, err = k.Begin(ctx, Entry{Grant: g})
		must(err)
	}
}
