package oauth

import (
	"errors"
	"log/slog"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/store"
)

const (
	issuer   = "http://127.0.0.1:7788"
	callback = "http://127.0.0.1:4000/callback"
	verifier = "a-verifier-of-at-least-forty-three-characters"
	email    = "dev@example.com"
)

var usual = Choice{Write: true, Prefix: "mcp-", MaxMachines: 2, Lifetime: 30 * 24 * time.Hour}

// world is a server on localhost, with a member who is signed in and a client.
type world struct {
	*Service
	t      *testing.T
	dir    string
	ahead  time.Duration // of the Service's clock
	tokens *auth.Tokens
	dev    auth.Principal
	client Credentials
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func siteAt(own string) Site {
	u, _ := url.Parse(own) // the tests' own
	return Site{Own: u}
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{t: t, dir: t.TempDir()}
	db, err := store.Open(t.Context(), filepath.Join(w.dir, "roost.db"))
	check(t, err)
	records, start := journal.Open(db, slog.New(slog.DiscardHandler)), time.Now()
	w.open(Config{
		Site: siteAt("http://localhost:7788"), Store: db, Secrets: secret.At(filepath.Join(w.dir, "secret.key")), Journal: records,
		Now: func() time.Time { return start.Add(w.ahead) },
	})
	t.Cleanup(func() {
		w.Close()
		check(t, errors.Join(records.Close(), db.Close()))
	})
	w.dev = w.signIn(email, auth.RoleMember)
	w.client = w.register(Metadata{Name: "Editor", RedirectURIs: []string{callback}})
	return w
}

func (w *world) open(config Config) {
	w.t.Helper()
	var err error
	w.tokens, err = auth.OpenTokens(w.t.Context(), config.Store)
	check(w.t, err)
	config.Tokens = w.tokens
	w.Service, err = Open(w.t.Context(), config)
	check(w.t, err)
}

func (w *world) restart() {
	w.Close()
	w.open(w.config)
	var err error
	if w.dev, err = w.tokens.Current(w.dev); err != nil {
		w.dev = auth.Principal{}
	}
}

func (w *world) signIn(email string, role auth.Role) auth.Principal {
	w.t.Helper()
	member, err := w.tokens.Join(w.t.Context(), auth.DefaultOrg, email, role)
	check(w.t, err)
	token, _, err := w.tokens.IssueFor(w.t.Context(), member.Org, member.ID, "sign-in", time.Now().Add(24*time.Hour))
	check(w.t, err)
	return token.Principal
}

func (w *world) register(m Metadata) Credentials {
	w.t.Helper()
	r, err := w.Register(m)
	check(w.t, err)
	return Credentials{ID: r.ID, Secret: r.Secret, Source: "192.0.2.1"}
}

// with returns params with the changes of a query, in which an empty value removes.
func with(params url.Values, changes string) url.Values {
	changed, _ := url.ParseQuery(changes) // the tests' own
	for name, values := range changed {
		if params[name] = values; values[0] == "" {
			delete(params, name)
		}
	}
	return params
}

func (w *world) ask(changes string) (Request, error) {
	query := with(url.Values{
		"response_type": {"code"}, "client_id": {w.client.ID}, "redirect_uri": {callback}, "state": {"a b&c"}, issuerParam: {issuer},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"}, "resource": {issuer + "/mcp"},
	}, changes)
	return w.ReadRequest(httptest.NewRequestWithContext(w.t.Context(), "GET", w.config.Site.Own.String()+ConsentPath+"?"+query.Encode(), nil))
}

func (w *world) consent(by auth.Principal, c Choice) (code string) {
	w.t.Helper()
	r, err := w.ask("")
	check(w.t, err)
	answer, err := w.Approve(w.t.Context(), r, by, "192.0.2.2", c)
	check(w.t, err)
	u, err := url.Parse(answer)
	check(w.t, err)
	if q := u.Query(); !strings.HasPrefix(answer, callback+"?") || q.Get("state") != "a b&c" || q.Get("iss") != issuer {
		w.t.Fatalf("the answer is %s", answer)
	}
	return u.Query().Get("code")
}

func (w *world) redeem(code, changes string) (Issued, error) {
	return w.Token(w.t.Context(), issuer, w.client, with(url.Values{
		"grant_type": {grantByCode}, "code": {code}, "code_verifier": {verifier}, "redirect_uri": {callback}, "resource": {issuer + "/mcp"},
	}, changes))
}

func (w *world) grant(by auth.Principal, c Choice) Issued {
	w.t.Helper()
	issued, err := w.redeem(w.consent(by, c), "")
	check(w.t, err)
	return issued
}

func (w *world) tryRefresh(token string) (Issued, error) {
	return w.Token(w.t.Context(), issuer, w.client, url.Values{"grant_type": {grantByRefresh}, "refresh_token": {token}})
}

func (w *world) refresh(old Issued) Issued {
	w.t.Helper()
	issued, err := w.tryRefresh(old.RefreshToken)
	check(w.t, err)
	return issued
}

func (w *world) use(issued Issued) auth.Principal {
	w.t.Helper()
	holder, err := w.Check(w.t.Context(), issued.AccessToken)
	check(w.t, err)
	return holder
}

func (w *world) wantEnded(issued Issued) {
	w.t.Helper()
	if _, err := w.Check(w.t.Context(), issued.AccessToken); err == nil {
		w.t.Error("the access token still works")
	}
	_, err := w.tryRefresh(issued.RefreshToken)
	wantCode(w.t, err, InvalidGrant)
}

func (w *world) audited() (entries []journal.Entry) {
	w.t.Helper()
	entries, _, err := w.config.Journal.Entries(w.t.Context(), auth.DefaultOrg, journal.Filter{Limit: 100})
	check(w.t, err)
	return entries
}

func codeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	} else if err != nil {
		return Code(err.Error())
	}
	return ""
}

func wantCode(t *testing.T, err error, want Code) {
	t.Helper()
	if codeOf(err) != want {
		t.Errorf("got %q (%v), want %q", codeOf(err), err, want)
	}
}
