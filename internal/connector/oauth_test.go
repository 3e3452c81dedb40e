package connector

import (
	"database/sql"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/roostvm/roost/internal/fault"
)

// provider rotates its refresh token at each use, and takes no old one.
type provider struct {
	mu        sync.Mutex
	challenge string
	issued    int
	asked     int
	// answer, if set, takes the token endpoint's place.
	answer http.HandlerFunc
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.Host != "auth.example.com" {
		if r.Header.Get("Authorization") != fmt.Sprintf("Bearer access-token-%d", p.issued) || r.URL.Path == "/revoked" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return
	}
	if p.asked++; p.answer != nil {
		p.answer(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, clientSecret, _ := r.BasicAuth()
	byCode := r.FormValue("code") == "the-code" && oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) == p.challenge &&
		r.FormValue("redirect_uri") == "http://127.0.0.1:1/done"
	if clientSecret != url.QueryEscape(key) || !byCode && r.FormValue("refresh_token") != fmt.Sprintf("refresh-token-%d", p.issued) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error":"invalid_grant","error_description":%q}`, r.Form.Encode())
		return
	}
	p.issued++
	fmt.Fprintf(w, `{"access_token":"access-token-%d","refresh_token":"refresh-token-%[1]d","expires_in":3600}`, p.issued)
}

func (p *provider) counts() (issued, asked int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.issued, p.asked
}

func (r *rig) addOAuth(refreshToken string) *provider {
	p := &provider{}
	r.handle(p.ServeHTTP)
	r.add(Options{Name: "c", Secrets: Secrets{ClientSecret: key, RefreshToken: refreshToken}, Settings: Settings{
		OAuth: &OAuth{ClientID: "id", AuthorizeURL: "https://auth.example.com/ask", TokenURL: "https://auth.example.com/token", Scopes: []string{"read"}},
	}})
	return p
}

// age moves the token's expiry and the last refresh into the past.
func (r *rig) age(token, refresh time.Duration) {
	e, err := r.find(org, "c")
	r.must(err)
	_, err = r.read(e)
	r.must(err)
	e.vault.mu.Lock()
	defer e.vault.mu.Unlock()
	e.vault.open.RenewAt, e.vault.triedAt = e.vault.open.RenewAt.Add(-token), e.vault.triedAt.Add(-refresh)
}

func (r *rig) wantStatus(want int, line string) reply {
	r.Helper()
	got := r.do(line)
	if got.StatusCode != want {
		r.Errorf("%s: got %v, want status %d", line, got, want)
	}
	return got
}

func TestAuthorizationByCode(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	p := r.addOAuth("")
	if r.guest.Claims("api.example.com", 443) {
		t.Error("a connector without a token takes its host's connections")
	}
	begin := func() url.Values {
		page, state, err := r.Authorize(t.Context(), org, Authorization{Provider: Custom, RedirectURI: "http://127.0.0.1:1/done", AddScopes: []string{"write"}})
		r.must(err)
		u, err := url.Parse(page)
		if q := u.Query(); err != nil || q.Get("state") != state || q.Get("scope") != "read write" || q.Get("code_challenge_method") != "S256" {
			t.Fatalf("the page is %s", page)
		}
		return u.Query()
	}
	replaced, query := begin(), begin()
	p.challenge = query.Get("code_challenge")
	r.open(r.cfg)
	complete := func(org, state, code string) error {
		_, err := r.Complete(t.Context(), org, Callback{Provider: Custom, State: state, Code: code})
		return err
	}
	for _, err := range []error{complete(org, replaced.Get("state"), "the-code"), complete(org, "", "the-code"), complete("rival", query.Get("state"), "the-code")} {
		if _, asked := p.counts(); fault.KindOf(err) != fault.Invalid || asked > 0 {
			t.Errorf("a wrong state: %v", err)
		}
	}
	if err := complete(org, query.Get("state"), "mistyped"); err == nil || !strings.Contains(err.Error(), "invalid_grant") || strings.Contains(err.Error(), "s3cr3t") {
		t.Errorf("a wrong code: %v", err)
	}
	r.must(complete(org, query.Get("state"), "the-code"))
	if err := complete(org, query.Get("state"), "the-code"); fault.KindOf(err) != fault.Invalid {
		t.Errorf("a state that was used: %v", err)
	}
	r.wantAuthorization("Bearer access-token-1", "GET "+api)
	r.wantNowhere("access-token-1")
	r.wantNowhere("refresh-token-1")
}

func TestRefresh(t *testing.T) {
	t.Parallel()
	r := newRig(t, true)
	p := r.addOAuth("refresh-token-0")
	wantIssued := func(want int, after string) {
		t.Helper()
		if issued, asked := p.counts(); issued != want || asked != want {
			t.Fatalf("after %s: %d tokens for %d requests, want %d", after, issued, asked, want)
		}
	}
	var all sync.WaitGroup
	for range 20 {
		all.Go(func() { r.wantStatus(200, "GET "+api) })
	}
	all.Wait()
	wantIssued(1, "twenty requests at once")

	r.open(r.cfg)
	r.wantStatus(200, "GET "+api)
	wantIssued(1, "a restart")
	r.age(time.Hour, 0)
	r.wantStatus(200, "GET "+api)
	wantIssued(2, "expiry")

	r.wantStatus(401, "GET "+api+"/revoked")
	r.wantStatus(200, "GET "+api)
	wantIssued(2, "a 401 for a new token")
	r.age(0, rejectionPause)
	r.wantStatus(401, "GET "+api+"/revoked")
	r.wantStatus(200, "GET "+api)
	wantIssued(3, "a 401 for an old token")

	db, err := sql.Open("sqlite", "file:"+filepath.Join(r.dir, "db")+"?_pragma=busy_timeout(60000)")
	r.must(err)
	defer db.Close()
	_, err = db.Exec(`CREATE TRIGGER fail BEFORE UPDATE ON connectors BEGIN SELECT RAISE(FAIL, 'the disk is full'); END`)
	r.must(err)
	r.age(time.Hour, 0)
	r.wantStatus(502, "GET "+api) // the new token is not used before it is stored
	_, err = db.Exec(`DROP TRIGGER fail`)
	r.must(err)
	r.age(0, retryPause)
	r.wantStatus(200, "GET "+api)
	r.open(r.cfg)
	r.age(time.Hour, 0)
	r.wantStatus(200, "GET "+api)
	wantIssued(5, "a write that failed")
}

func TestA401AndAFailedRefreshLeaveAGoodTokenInUse(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	p := r.addOAuth("refresh-token-0")
	r.wantStatus(200, "GET "+api)
	answer := func(h http.HandlerFunc) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.answer = h
	}
	answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	r.age(0, rejectionPause)
	r.wantStatus(401, "GET "+api+"/revoked")
	r.wantStatus(200, "GET "+api)
	r.wantAuthorization("Bearer access-token-1", "GET "+api) // and no further refresh

	answer(nil)
	r.age(0, rejectionPause)
	r.wantStatus(401, "GET "+api+"/revoked")
	r.wantStatus(200, "GET "+api)
	r.wantAuthorization("Bearer access-token-2", "GET "+api)
}

func TestAFailedRefreshSaysLittleAndIsNotHammered(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	p := r.addOAuth("refresh-token-stale")
	for range 10 {
		if got := r.wantStatus(502, "GET "+api); !strings.Contains(got.text, "roost connector authorize c") || strings.Contains(got.text, "stale") {
			t.Errorf("the guest got %s", got.text)
		}
	}
	if _, asked := p.counts(); asked > 4 { // each try is with the client secret in the header, and then in the form
		t.Errorf("the token endpoint had %d requests", asked)
	}
	r.must(r.cfg.Journal.Flush(t.Context()))
	r.wantNowhere("refresh-token-stale")

	p.answer = func(w http.ResponseWriter, req *http.Request) {
		http.Redirect(w, req, "https://other.example.com/", http.StatusTemporaryRedirect)
	}
	r.age(0, retryPause)
	r.arrived()
	r.wantStatus(502, "GET "+api)
	seen := r.arrived()
	for _, req := range seen {
		if req.Host != "auth.example.com" {
			t.Errorf("the refresh token went to %s", req.Host)
		}
	}
	if len(seen) == 0 {
		t.Error("no refresh was tried")
	}
}
