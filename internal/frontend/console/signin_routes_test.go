package console

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/login"
	"github.com/roostvm/roost/internal/relay"
	"github.com/roostvm/roost/internal/store"
)

const ownHost = "localhost:7700"

// gate is a console with nothing behind it, and secrets of every kind.
type gate struct {
	http.Handler
	key string
	// others must not pass for a key.
	others map[string]string
}

type noCookies struct{}

func (noCookies) Browser(*http.Request) login.Browser            { return login.Browser{} }
func (noCookies) KeepSessions(http.ResponseWriter, login.Ticket) {}
func (noCookies) ForgetSessions(http.ResponseWriter)             {}
func (noCookies) Depart(http.ResponseWriter, *http.Request, string) (string, error) {
	return "", http.ErrNotSupported
}

func newGate(t *testing.T) gate {
	ctx := t.Context()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	secretOf := func(_ *auth.Grant, secret string, err error) string { must(err); return secret }
	db, err := store.Open(ctx, filepath.Join(t.TempDir(), "roost.db"))
	must(err)
	t.Cleanup(func() { must(db.Close()) })
	must(db.Write(ctx, func(q *store.Queries) error {
		return q.InsertMachine(ctx, store.InsertMachineParams{ID: "web-id", Org: auth.DefaultOrg, Node: store.LocalNode, Name: "web"})
	}))
	tokens, err := auth.OpenTokens(ctx, db)
	must(err)
	grants, err := auth.OpenGrants(ctx, tokens)
	must(err)
	member, err := tokens.Join(ctx, auth.DefaultOrg, "dev@example.com", auth.RoleAdmin)
	must(err)
	own, ownSecret, err := tokens.IssueFor(ctx, member.Org, member.ID, "laptop", time.Time{})
	must(err)
	revoked, _, err := tokens.Issue(ctx, own.Principal, auth.TokenOptions{Name: "revoked"})
	must(err)
	service := login.New(login.Config{Tokens: tokens, Grants: grants})
	t.Cleanup(service.Close)
	link, err := service.NewLink(own.Principal, root)
	must(err)

	web := auth.Scope{Org: member.Org, MachineID: "web-id"}
	console, key, err := grants.OpenConsole(ctx, own.Principal)
	must(err)
	session, cookie, err := grants.SessionWithin(ctx, console)
	must(err)
	left, leftKey, err := grants.OpenConsole(ctx, own.Principal)
	must(err)
	g := gate{key: key, others: map[string]string{
		"nothing": "", "a guess": "guess", "a token": ownSecret, "a sign-in link": link.Secret, "the cookie of the same sign-in": cookie,
		"a key that has signed out":  leftKey,
		"the key of a revoked token": secretOf(grants.OpenConsole(ctx, revoked.Principal)),
		"a URL's cookie":             secretOf(grants.NewPass(ctx, session, web)),
		"a share link":               secretOf(grants.ShareAs(ctx, own.Principal, web, time.Hour)),
		"a shell link":               secretOf(grants.ShareShell(ctx, own.Principal, web.MachineID, time.Now().Add(time.Hour))),
	}}
	must(grants.SignOut(ctx, left))
	must(tokens.Revoke(ctx, own.Principal, revoked.TokenID))
	relayed := relay.New(slog.Default())
	t.Cleanup(relayed.Close)
	g.Handler = Before(http.NotFoundHandler(), Config{Relay: relayed, Tokens: tokens, Grants: grants, Entry: EntryConfig{Login: service, Cookies: noCookies{}}})
	return g
}

func patternsOf(routes ...[]route) (patterns []string) {
	for _, rt := range slices.Concat(routes...) {
		patterns = append(patterns, rt.pattern)
	}
	return patterns
}

// privatePatterns has every route that needs a sign-in, and a path that is none.
func privatePatterns() []string {
	c := &console{}
	patterns := append(patternsOf(c.visitorRoutes()), "GET /console/default/no-such-page")
	for _, pattern := range patternsOf(c.orgRoutes()) {
		patterns = append(patterns, strings.Replace(pattern, " ", " "+root+"/{org}", 1))
	}
	return patterns
}

var wildcard = regexp.MustCompile(`\{\w+(\.\.\.)?\}`)

// ways returns the headers with which a script can bring a key to a route.
func ways(pattern, key string) map[string]http.Header {
	all := map[string]http.Header{"a request": {wantHeader: {"part"}, keyHeader: {key}}}
	if strings.HasPrefix(pattern, "GET ") {
		all["a page"] = http.Header{wantHeader: {wantsPage}, keyHeader: {key}}
		all["a WebSocket"] = http.Header{
			"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="},
			"Sec-Websocket-Protocol": {socketProtocol + ", " + keyProtocolPrefix + key},
		}
	}
	return all
}

func (g gate) ask(t *testing.T, pattern string, headers ...http.Header) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(strings.NewReplacer("{org}", auth.DefaultOrg, "{$}", "").Replace(pattern), " ")
	r := httptest.NewRequestWithContext(t.Context(), method, "http://"+ownHost+wildcard.ReplaceAllString(path, "web"), nil)
	for _, h := range headers {
		maps.Copy(r.Header, h)
	}
	w := httptest.NewRecorder()
	g.ServeHTTP(w, r)
	return w
}

var fromOwnPage = http.Header{"Origin": {"http://" + ownHost}, "Sec-Fetch-Site": {"same-origin"}}

func (g gate) wantKeyToWork(t *testing.T) {
	t.Helper()
	for way, h := range ways("GET /console", g.key) {
		if w := g.ask(t, "GET /console", h, fromOwnPage); w.Header().Get(locationHeader) != "/console/default/machines" {
			t.Errorf("%s with the key, from the console's own page: %d %s", way, w.Code, w.Body)
		}
	}
}

func TestEveryPrivateRouteNeedsAKey(t *testing.T) {
	g := newGate(t)
	for _, pattern := range privatePatterns() {
		for name, secret := range g.others {
			for way, h := range ways(pattern, secret) {
				if w := g.ask(t, pattern, h, fromOwnPage); w.Code != http.StatusUnauthorized {
					t.Errorf("%s, as %s with %s: %d %s", pattern, way, name, w.Code, w.Body)
				}
			}
		}
	}
	g.wantKeyToWork(t)
}

func TestEveryRouteRefusesOtherOrigins(t *testing.T) {
	g := newGate(t)
	origins := map[string]string{
		"https://example.com": "cross-site", "http://web.localhost:7700": "same-site", "http://localhost:3000": "same-site",
		"http://127.0.0.1:7700": "cross-site", "null": "cross-site",
	}
	empty := g.ask(t, "GET /console").Body.String()
	for _, pattern := range append(privatePatterns(), patternsOf((&console{}).openRoutes())...) {
		for way, h := range ways(pattern, g.key) {
			for origin, site := range origins {
				// A WebSocket, and any request to an address on plain HTTP, may have only its Origin.
				for _, from := range []http.Header{{"Origin": {origin}}, {"Origin": {origin}, "Sec-Fetch-Site": {site}}, {"Sec-Fetch-Site": {site}}} {
					if w := g.ask(t, pattern, h, from); w.Code != http.StatusForbidden || w.Header().Get("Access-Control-Allow-Origin") != "" {
						t.Errorf("%s, as %s with %v: %d %s", pattern, way, from, w.Code, w.Body)
					}
				}
			}
		}
		// A link, a frame, an image or a form cannot mark its request as the script's.
		w := g.ask(t, pattern, http.Header{keyHeader: {g.key}})
		if isGet := strings.HasPrefix(pattern, "GET "); isGet && w.Body.String() != empty || !isGet && w.Code != http.StatusForbidden {
			t.Errorf("%s, unmarked: %d %s", pattern, w.Code, w.Body)
		}
		if !strings.Contains(w.Header().Get("Content-Security-Policy"), "frame-ancestors 'none'") {
			t.Errorf("%s can be framed", pattern)
		}
	}
	g.wantKeyToWork(t)
}

func TestTheOpenRoutesAreThoseThatAuthNames(t *testing.T) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "../../auth/open.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	constants, _ := (&types.Config{Error: func(error) {}}).Check("auth", files, []*ast.File{file}, nil) // they need no import
	var named []string
	for _, name := range constants.Scope().Names() {
		if c, ok := constants.Scope().Lookup(name).(*types.Const); ok && strings.HasPrefix(name, "Open") {
			pattern := constant.StringVal(c.Val())
			if _, path, _ := strings.Cut(pattern, " "); auth.InConsole(path) || strings.HasPrefix(path, auth.ConsoleEntryPath) {
				named = append(named, pattern)
			}
		}
	}
	c := &console{}
	open := patternsOf(c.openRoutes(), c.plainRoutes())
	if slices.Sort(open); !slices.Equal(open, slices.Sorted(slices.Values(named))) {
		t.Errorf("the console's open routes are\n%q\nand auth names\n%q", open, named)
	}
}
