package oauth

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/devhost/storetest"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/store"
)

func TestAGrantIsOneOnAllNodes(t *testing.T) {
	t.Parallel()
	first, second := storetest.Pair(t)
	key, start := secret.At(filepath.Join(t.TempDir(), "secret.key")), time.Now()
	openOn := func(db *store.Store) *world {
		w, records := &world{t: t}, journal.Open(db, slog.New(slog.DiscardHandler))
		w.open(Config{Site: siteAt("http://localhost:7788"), Store: db, Secrets: key, Journal: records, Now: func() time.Time { return start.Add(w.ahead) }})
		t.Cleanup(func() {
			w.Close()
			check(t, records.Close())
		})
		return w
	}
	a, b := openOn(first), openOn(second)
	a.client = a.register(Metadata{Name: "Editor", RedirectURIs: []string{callback}})
	b.client = a.client

	code := a.consent(a.signIn(email, auth.RoleMember), usual)
	b.sweep(t.Context()) // before it has heard of the token
	old, err := b.redeem(code, "")
	check(t, err)
	fresh := a.refresh(old)
	check(t, second.CatchUp(t.Context()))
	holder := b.use(fresh)

	// Only the other node has seen the use that spends the old refresh token.
	a.ahead = 2 * retryGrace
	_, err = a.tryRefresh(old.RefreshToken)
	wantCode(t, err, InvalidGrant)
	if check(t, second.CatchUp(t.Context())); holder.Valid().Err() == nil {
		t.Error("the replay has not ended the requests on the other node")
	}
	b.wantEnded(fresh)
}
