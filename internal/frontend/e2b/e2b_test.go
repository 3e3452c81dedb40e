package e2b

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/sandbox"
	"github.com/roostvm/roost/internal/store"
)

// bareConfig has tokens and a journal, and nothing that a handler could act on. Its key
// has no action that any route takes.
func bareConfig(t *testing.T) (_ Config, key string) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	db, err := store.Open(t.Context(), filepath.Join(dir, "roost.db"))
	check(err)
	records := journal.Open(db, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { check(errors.Join(records.Close(), db.Close())) })
	tokens, err := auth.OpenTokens(t.Context(), db)
	check(err)
	check(tokens.EnsureAdmin(t.Context(), filepath.Join(dir, "admin.token")))
	secret, err := os.ReadFile(filepath.Join(dir, "admin.token"))
	check(err)
	admin, err := tokens.Check(t.Context(), strings.TrimSpace(string(secret)))
	check(err)
	_, key, err = tokens.Issue(t.Context(), admin, auth.TokenOptions{Name: "powerless", Limits: auth.Limits{Actions: []auth.Action{auth.Usage}}})
	check(err)
	return Config{Sandboxes: &sandbox.Service{}, Tokens: tokens, Journal: records}, key
}

func TestEveryRouteIsAuthorizedAndAudited(t *testing.T) {
	config, key := bareConfig(t)
	handler := New(config).Before(http.NotFoundHandler())
	for _, rt := range (&api{config}).routes() {
		method, path, _ := strings.Cut(rt.pattern, " ")
		if !strings.Contains(rt.operation, ".") || !slices.Contains(journal.Operations(), rt.operation) {
			t.Errorf("%s has the operation %q, which the journal does not list", rt.pattern, rt.operation)
		}
		// The action of this one depends on its body, so its handler decides.
		harmless := method == http.MethodGet || rt.pattern == "PUT "+oneSandbox+"/network"
		if rt.action == "" || !harmless && (rt.action == auth.Read || rt.action == auth.Identify) {
			t.Errorf("%s has the action %q", rt.pattern, rt.action)
		}
		if rt.admit != nil {
			continue // its credential is tested with its handler
		}
		want := func(key string, status int) {
			r := httptest.NewRequestWithContext(t.Context(), method, regexp.MustCompile(`\{.*?\}`).ReplaceAllString(path, "x"), nil)
			r.Header.Set("X-API-KEY", key)
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, r)
			var body errorBody
			if err := json.Unmarshal(w.Body.Bytes(), &body); err != nil || w.Code != status || body.Code != status || body.Message == "" {
				t.Errorf("%s: got %d %s, want %d", rt.pattern, w.Code, w.Body, status)
			}
		}
		want("", http.StatusUnauthorized)
		want("e2b_00", http.StatusUnauthorized)
		if strings.Contains(path, "{sandbox}") {
			want(key, http.StatusNotFound)
		} else if rt.action != auth.Identify {
			want(key, http.StatusForbidden)
			entries, _, err := config.Journal.Entries(t.Context(), auth.DefaultOrg, journal.Filter{Limit: 1})
			if err != nil || len(entries) != 1 || entries[0].Operation != rt.operation || entries[0].Outcome != journal.Refused || entries[0].Via != journal.ViaE2B {
				t.Errorf("%s: the refusal is audited as %+v, %v", rt.pattern, entries, err)
			}
		}
	}
}

func TestOtherPathsPassThrough(t *testing.T) {
	next := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	handler := New(Config{}).Before(next)
	for path, want := range map[string]int{
		"/": http.StatusTeapot, "/v1/sprites": http.StatusTeapot, "/v2/other": http.StatusTeapot, "/console/sandboxes": http.StatusTeapot,
		"/sandboxes/a/b/c": http.StatusUnauthorized, "/sandboxes//pause": http.StatusUnauthorized, "/v2/sandboxes/": http.StatusUnauthorized,
	} {
		w := httptest.NewRecorder()
		if handler.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, nil)); w.Code != want {
			t.Errorf("%s: got %d, want %d", path, w.Code, want)
		}
	}
}

func TestOnlyWhatBeganNothingIsRetried(t *testing.T) {
	a := &api{Config{Log: slog.New(slog.DiscardHandler)}}
	for _, c := range []struct {
		err        error
		status     int
		retryAfter string
	}{
		{errors.New("open /var/lib/roost: denied"), 500, ""},
		{fault.New("unheard of", "odd"), 500, ""},
		{fault.New(fault.Unavailable, "shutting down"), 503, ""},
		{fault.Over(fault.Count{}, "too many"), 429, ""},
		{fault.Over(fault.Count{RetryAfter: 1200 * time.Millisecond}, "too fast"), 429, "2"},
		{fault.Over(fault.Count{RetryAfter: 24 * time.Hour}, "spent"), 429, ""},
		{&fault.Error{Kind: fault.Unavailable, Count: &fault.Count{RetryAfter: 2 * time.Minute}}, 503, "120"},
		// The SDKs would take a 409 for a pause that is done.
		{pauseFailure("s", fault.New(fault.Conflict, "Docker containers are running")), 400, ""},
		{pauseFailure("s", fault.New(fault.NoSpace, "full")), 507, ""},
	} {
		w := httptest.NewRecorder()
		a.explain(httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil), c.err).write(w, false)
		if w.Code != c.status || w.Header().Get("Retry-After") != c.retryAfter || strings.Contains(w.Body.String(), "/var/lib") {
			t.Errorf("%v: got %d %s with %q", c.err, w.Code, w.Body, w.Header())
		}
	}
}

func TestPagesOutlastTheirLastItem(t *testing.T) {
	for _, falling := range []bool{false, true} {
		list, want := strings.Fields("a b c d e"), "ab cd e "
		if falling {
			slices.Reverse(list)
			want = "ed cb a "
		}
		got := ""
		for token := ""; got == "" || token != ""; {
			w, p := httptest.NewRecorder(), jsonapi.ParseParams("limit=2&nextToken="+token)
			part := page(w, p, list, falling, func(s string) string { return s })
			if got += strings.Join(part, "") + " "; p.Err != nil || len(got) > len(want) {
				t.Fatalf("got %q, %v", got, p.Err)
			}
			last := part[len(part)-1]
			list, token = slices.DeleteFunc(list, func(s string) bool { return s == last }), w.Header().Get("X-Next-Token")
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
