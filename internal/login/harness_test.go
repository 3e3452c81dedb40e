package login

import (
	"bytes"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/store"
)

var here = netip.MustParseAddr("192.0.2.1")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantFault(t *testing.T, err error, kind fault.Kind, text string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v (%s), want %s with %q", err, fault.KindOf(err), kind, text)
	}
}

// account is a user of the provider, whose claims a test can change.
type account struct {
	subject string
	claims  jwt.MapClaims
	info    string
}

func person(subject, email string) account {
	return account{subject: subject, claims: jwt.MapClaims{"email": email, "email_verified": true}, info: `{"sub": "` + subject + `"}`}
}

func (a account) with(claim string, value any) account {
	a.claims[claim] = value
	return a
}

func (a account) ID() string { return a.subject }

func (a account) Userinfo([]string) ([]byte, error) { return []byte(a.info), nil }

func (a account) Claims(_ []string, base *mockoidc.IDTokenClaims) (jwt.Claims, error) {
	all := jwt.MapClaims{"iss": base.Issuer, "sub": base.Subject, "aud": base.Audience, "exp": base.ExpiresAt, "nonce": base.Nonce}
	maps.Copy(all, a.claims)
	return all, nil
}

// world has the organizations default and acme, and dev@example.com in the first.
type world struct {
	*Service
	t        *testing.T
	provider *mockoidc.MockOIDC
	down     atomic.Bool
	log      bytes.Buffer
	tokens   *auth.Tokens
}

func newWorld(t *testing.T, change func(*Config)) *world {
	t.Helper()
	w, dir := &world{t: t}, t.TempDir()
	db, err := store.Open(t.Context(), filepath.Join(dir, "roost.db"))
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	w.tokens, err = auth.OpenTokens(t.Context(), db)
	check(t, err)
	_, err = w.tokens.CreateOrg(t.Context(), "acme")
	check(t, err)
	w.add(auth.DefaultOrg, "dev@example.com")

	w.provider, err = mockoidc.NewServer(nil)
	check(t, err)
	check(t, w.provider.AddMiddleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if w.down.Load() {
				panic(http.ErrAbortHandler)
			}
			next.ServeHTTP(rw, r)
		})
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	check(t, w.provider.Start(listener, nil))
	t.Cleanup(func() { check(t, w.provider.Server.Close()) })

	config := Config{
		Provider: Provider{
			Issuer: w.provider.Issuer(), ClientID: w.provider.ClientID, ClientSecret: w.provider.ClientSecret,
			RedirectURL: "http://localhost" + auth.CallbackPath,
		},
		TokenLifetime: time.Hour, Tokens: w.tokens, Store: db, Secrets: secret.At(filepath.Join(dir, "secret.key")),
		Log: slog.New(slog.NewTextHandler(&w.log, nil)),
	}
	if change != nil {
		change(&config)
	}
	w.Service = New(config)
	t.Cleanup(w.Close)
	return w
}

func (w *world) add(org, email string) auth.Member {
	w.t.Helper()
	m, err := w.tokens.Join(w.t.Context(), org, email, auth.RoleMember)
	check(w.t, err)
	return m
}

func (w *world) remove(org, email string) {
	w.t.Helper()
	m, err := w.tokens.Join(w.t.Context(), org, "admin@example.net", auth.RoleAdmin)
	check(w.t, err)
	admin, _, err := w.tokens.IssueFor(w.t.Context(), org, m.ID, "test", time.Time{})
	check(w.t, err)
	check(w.t, w.tokens.RemoveMember(w.t.Context(), admin.Principal, email))
}

// visit goes to the provider, and returns the callback's query and the browser's ticket.
func (w *world) visit(a account) (url.Values, string) {
	w.t.Helper()
	d, err := w.Begin(w.t.Context(), "/next")
	check(w.t, err)
	w.provider.QueueUser(a)
	request, err := http.NewRequestWithContext(w.t.Context(), http.MethodGet, d.URL, nil)
	check(w.t, err)
	if q := request.URL.Query(); q.Get("code_challenge_method") != "S256" || q.Get("nonce") == "" || q.Has("client_secret") {
		w.t.Errorf("the provider is asked %s", q)
	}
	response, err := w.party.http.Transport.RoundTrip(request)
	check(w.t, err)
	defer response.Body.Close()
	back, err := response.Location()
	check(w.t, err)
	return back.Query(), d.Ticket.Value
}

func (w *world) signIn(a account) (auth.User, error) {
	w.t.Helper()
	query, ticket := w.visit(a)
	arrival, err := w.Finish(w.t.Context(), here, query, ticket)
	return arrival.User, err
}

// wantPlaces signs in, and compares the user's memberships, as in "acme:viewer default:member".
func (w *world) wantPlaces(a account, want string) {
	w.t.Helper()
	user, err := w.signIn(a)
	check(w.t, err)
	var places []string
	for _, m := range w.tokens.Memberships(user.ID) {
		places = append(places, m.Org+":"+string(m.Role))
	}
	if got := strings.Join(places, " "); got != want {
		w.t.Fatalf("%s is in %q, want %q", user.Email, got, want)
	}
}

func (w *world) wantRefusal(a account, text string) {
	w.t.Helper()
	_, err := w.signIn(a)
	wantFault(w.t, err, fault.Forbidden, text)
}
