package oauth

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/journal"
)

func TestACodeIsBoundAndWorksOnce(t *testing.T) {
	w := newWorld(t)
	code, own := w.consent(w.dev, usual), w.client
	id, _, _ := strings.Cut(code, ".")
	other := w.register(Metadata{Name: "Editor", RedirectURIs: []string{callback}})
	tryWrongly := func() {
		for change, want := range map[string]Code{
			"grant_type=":                     InvalidRequest,
			"grant_type=password":             UnsupportedGrantType,
			"code=":                           InvalidRequest,
			"code=" + id + ".wrong":           InvalidGrant,
			"code=" + id:                      InvalidGrant,
			"code=admin.x":                    InvalidGrant,
			"code_verifier=":                  InvalidRequest,
			"code_verifier=" + verifier + "x": InvalidGrant,
			"redirect_uri=http://127.0.0.1:4001/callback": InvalidGrant,
			"resource=https://example.org/mcp":            InvalidTarget,
		} {
			if _, err := w.redeem(code, change); codeOf(err) != want {
				t.Errorf("%s: got %v, want %s", change, err, want)
			}
		}
		w.client = other
		_, err := w.redeem(code, "")
		wantCode(t, err, InvalidGrant)
		w.client = own
	}
	tryWrongly()
	w.restart()
	issued, err := w.redeem(code, "")
	check(t, err)
	tryWrongly()
	w.restart()
	holder := w.use(issued)

	_, err = w.redeem(code, "")
	wantCode(t, err, InvalidGrant)
	w.wantEnded(issued)
	if holder.Valid().Err() == nil {
		t.Error("the grant's open calls go on")
	}
	entries := w.audited()
	slices.SortFunc(entries, func(a, b journal.Entry) int { return int(a.ID - b.ID) })
	if len(entries) != 2 || entries[0].Operation != opApprove || entries[0].Target != id || entries[0].Detail["max_machines"] != "2" ||
		entries[1].Operation != opReplay || entries[1].Target != id || entries[1].Source != own.Source {
		t.Errorf("the audit log has %+v", entries)
	}
}

func TestAConfidentialClientNeedsItsSecret(t *testing.T) {
	w := newWorld(t)
	own := w.register(Metadata{RedirectURIs: []string{callback}, AuthMethod: "client_secret_post"})
	w.client = own
	code := w.consent(w.dev, usual)
	for secret, want := range map[string]Code{"": InvalidClient, "wrong": InvalidClient, own.Secret: ""} {
		w.client.Secret = secret
		_, err := w.redeem(code, "")
		wantCode(t, err, want)
	}
}

func TestAccessTokensAreShortLivedAndForOneResource(t *testing.T) {
	w := newWorld(t)
	code := w.consent(w.dev, usual)
	first, err := w.redeem(code, "")
	check(t, err)
	before := w.use(first)
	if _, err := w.tokens.Check(t.Context(), first.AccessToken); err == nil || !auth.IsToken(first.AccessToken) {
		t.Error("the API would take the access token, or a machine's URL would pass it on")
	}
	if _, err := w.Check(t.Context(), first.RefreshToken); err == nil {
		t.Error("a refresh token gives access")
	}
	w.ahead += accessLifetime
	if _, err := w.Check(t.Context(), first.AccessToken); err == nil {
		t.Error("the access token does not expire")
	}
	second := w.refresh(first)
	if after := w.use(second); after.TokenID != before.TokenID || before.Valid().Err() != nil || second.ExpiresIn != 3600 {
		t.Errorf("after a refresh, %+v is %+v, for %d s", before, after, second.ExpiresIn)
	}

	w.audited()
	files, _ := filepath.Glob(filepath.Join(w.dir, "roost.db*")) // the pattern is well formed
	var stored []byte
	for _, file := range files {
		data, err := os.ReadFile(file)
		check(t, err)
		stored = append(stored, data...)
	}
	_, refresh := parse(second.RefreshToken)
	for _, secret := range []string{code, second.AccessToken, refresh, familyOf(refresh)} {
		if bytes.Contains(stored, []byte(secret[len(secret)-20:])) {
			t.Errorf("the database holds %s", secret)
		}
	}
	if !bytes.Contains(stored, []byte(hash(second.AccessToken))) {
		t.Error("the database does not hold the hash")
	}
}

func TestHonestRefreshes(t *testing.T) {
	w := newWorld(t)
	// Each returns what the client is left with.
	for name, story := range map[string]func(first Issued) Issued{
		"the answer is lost, and the retry comes a day later": func(first Issued) Issued {
			w.refresh(first)
			w.restart()
			w.ahead += 24 * time.Hour
			return w.refresh(first)
		},
		"two race, and it uses one answer and saves the other": func(first Issued) Issued {
			a, b := w.refresh(first), w.refresh(first)
			w.use(b)
			return a
		},
		"a straggler comes after two refreshes": func(first Issued) Issued {
			third := w.refresh(w.refresh(first))
			late := w.refresh(first)
			w.use(third)
			return late
		},
		"more race than are kept": func(first Issued) Issued {
			var racers sync.WaitGroup
			for range maxPairs + 5 {
				racers.Go(func() {
					_, err := w.tryRefresh(first.RefreshToken)
					wantCode(t, err, "")
				})
			}
			racers.Wait()
			if n := len(w.find(w.use(first).TokenID).pairs); n != maxPairs {
				t.Errorf("%d pairs are kept", n)
			}
			return w.refresh(first)
		},
	} {
		left := story(w.grant(w.dev, usual))
		w.ahead += accessLifetime
		if _, err := w.tryRefresh(left.RefreshToken); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestASpentRefreshTokenEndsTheGrant(t *testing.T) {
	w := newWorld(t)
	for name, story := range map[string]func(first Issued) (spent, latest Issued){
		"its successor has been used": func(first Issued) (Issued, Issued) {
			second := w.refresh(first)
			w.use(second)
			return first, second
		},
		"its twin has been refreshed": func(first Issued) (Issued, Issued) {
			a, b := w.refresh(first), w.refresh(first)
			return a, w.refresh(b)
		},
		"it is long forgotten": func(first Issued) (Issued, Issued) {
			latest := first
			for range 5 {
				w.ahead += accessLifetime
				latest = w.refresh(latest)
			}
			w.restart()
			if n := len(w.find(w.use(latest).TokenID).pairs); n > 3 {
				t.Errorf("%d pairs are kept", n)
			}
			return first, latest
		},
	} {
		spent, latest := story(w.grant(w.dev, usual))
		w.ahead += retryGrace
		if _, err := w.tryRefresh(spent.RefreshToken); codeOf(err) != InvalidGrant {
			t.Errorf("%s: %v", name, err)
		}
		w.wantEnded(latest)
	}
}

func TestOnlyItsHolderEndsAGrant(t *testing.T) {
	w := newWorld(t)
	issued, own := w.grant(w.dev, usual), w.client
	guess := spell(w.use(issued), random()+random())
	for _, token := range []string{guess, issued.AccessToken, "nonsense"} {
		_, err := w.tryRefresh(token)
		wantCode(t, err, InvalidGrant)
	}
	check(t, w.Revoke(t.Context(), own, guess))
	w.client = w.register(Metadata{RedirectURIs: []string{callback}})
	_, err := w.tryRefresh(issued.RefreshToken)
	wantCode(t, err, InvalidGrant)
	wantCode(t, w.Revoke(t.Context(), w.client, issued.RefreshToken), InvalidGrant)
	w.client = own
	w.use(issued)
	if entries := w.audited(); len(entries) != 1 {
		t.Errorf("the audit log has more than the consent: %+v", entries)
	}

	second := w.grant(w.dev, usual)
	for _, token := range []string{issued.RefreshToken, issued.RefreshToken, second.AccessToken} {
		check(t, w.Revoke(t.Context(), own, token))
	}
	w.wantEnded(issued)
	w.wantEnded(second)
	if revoked := slices.DeleteFunc(w.audited(), func(e journal.Entry) bool { return e.Operation != opRevoke }); len(revoked) != 2 {
		t.Errorf("the revocations are %+v", revoked)
	}
}
