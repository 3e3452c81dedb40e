package sprites

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

// What docs/teams.md says of the roles.
const (
	viewerMay = "read visit usage tokens"
	memberMay = viewerMay + " create destroy exec lifecycle checkpoint configure expose policy images volumes"
	adminMay  = memberMay + " audit admin"
)

// theMachine is the only machine in the table's world.
var theMachine = machine.Info{ID: "id", Org: "acme", Name: "ci-web", Labels: []string{"team:web", "tier:test"}}

type oneMachine struct{ guard.Machines }

func (oneMachine) Get(_ context.Context, ref machine.Ref) (machine.Info, error) {
	if ref.Org != theMachine.Org || ref.Name != theMachine.Name {
		return machine.Info{}, fault.New(fault.NotFound, "there is no machine %q; run: roost list", ref.Name)
	}
	return theMachine, nil
}

func (oneMachine) Watch(func(machine.Change)) func() { return func() {} }

// asker is a column of the table.
type asker struct {
	name, secret string
	// org is its header Roost-Org.
	org string
	// standing is the highest audience that it is in, up to forAdmins.
	standing audience
	// only lists its actions, if it is limited by action.
	only string
	// counted is limited by machine count, and blind by what theMachine does not fit.
	scoped, counted, blind bool
	operator, invalid      bool
	// outsider is of another organization.
	outsider bool
}

func (k asker) want(row accessRow) int {
	has := func(action string) bool { return k.only == "" || slices.Contains(strings.Fields(k.only), action) }
	if strings.HasSuffix(row.route, " /v1/organizations") {
		k.org = "" // the header does not count there
	}
	switch {
	case k.invalid:
		return http.StatusUnauthorized
	case k.outsider && !k.operator && (k.org != "" || strings.Contains(row.route, "{org}")):
		return http.StatusNotFound
	case (k.outsider || k.blind) && strings.Contains(row.route, " /v1/sprites/{name}"):
		return http.StatusNotFound
	case k.operator, row.who == forScrapers && k.only == "metrics":
		return http.StatusTeapot
	case row.who > k.standing, row.who >= forUnscopedMembers && k.scoped, row.needs == "admin" && k.counted,
		slices.ContainsFunc(strings.Fields(row.needs), func(action string) bool { return !has(action) }):
		return http.StatusForbidden
	}
	return http.StatusTeapot
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openAccounts returns the tokens of a server with the organizations acme and rival, and its admin token.
func openAccounts(t *testing.T) (_ *auth.Tokens, admin string) {
	t.Helper()
	dir := t.TempDir()
	s, err := store.Open(t.Context(), filepath.Join(dir, "roost.db"))
	must(t, err)
	t.Cleanup(func() { s.Close() })
	tokens, err := auth.OpenTokens(t.Context(), s)
	must(t, err)
	must(t, tokens.EnsureAdmin(t.Context(), filepath.Join(dir, "admin.token")))
	text, err := os.ReadFile(filepath.Join(dir, "admin.token"))
	must(t, err)
	for _, org := range []string{"acme", "rival"} {
		_, err := tokens.CreateOrg(t.Context(), org)
		must(t, err)
	}
	return tokens, strings.TrimSpace(string(text))
}

func makeAskers(t *testing.T, tokens *auth.Tokens, admin string) []asker {
	in := func(org string) auth.Principal {
		p, err := tokens.Check(t.Context(), admin)
		must(t, err)
		p.Org = org
		return p
	}
	askers := []asker{
		{name: "no token", invalid: true},
		{name: "a wrong token", secret: "acme/roost/a/b", invalid: true},
		{name: "the operator in acme", secret: admin, org: "acme", operator: true},
		{name: "the operator at home", secret: admin, operator: true, outsider: true},
	}
	add := func(org string, k asker, o auth.TokenOptions) string {
		o.Name = "test"
		for action := range strings.FieldsSeq(k.only) {
			o.Actions = append(o.Actions, auth.Action(action))
		}
		made, secret, err := tokens.Issue(t.Context(), in(org), o)
		must(t, err)
		k.secret = secret
		askers = append(askers, k)
		return made.TokenID
	}
	for role, standing := range map[auth.Role]audience{auth.RoleViewer: forViewers, auth.RoleMember: forUnscopedMembers, auth.RoleAdmin: forAdmins} {
		email := string(role) + "@example.com"
		_, err := tokens.AddMember(t.Context(), in("acme"), email, role)
		must(t, err)
		add("acme", asker{name: email, standing: standing, org: "acme"}, auth.TokenOptions{Email: email})
		for _, c := range []struct {
			asker
			auth.Limits
		}{
			{asker{}, auth.Limits{}},
			{asker{counted: true}, auth.Limits{MaxMachines: 1}},
			{asker{scoped: true}, auth.Limits{Prefix: "ci-"}},
			{asker{scoped: true}, auth.Limits{Labels: []string{"team:web"}}},
			{asker{scoped: true, blind: true}, auth.Limits{Prefix: "prod-"}},
			{asker{scoped: true, blind: true}, auth.Limits{Labels: []string{"team:web", "tier:prod"}}},
			{asker{scoped: true, blind: true}, auth.Limits{Prefix: "ci-", Labels: []string{"team"}}},
		} {
			c.name, c.standing = fmt.Sprintf("%s with %+v", role, c.Limits), standing
			add("acme", c.asker, auth.TokenOptions{Role: role, Limits: c.Limits})
		}
	}
	all := strings.Fields(adminMay)
	for i, action := range all {
		for _, only := range []string{action, strings.Join(slices.Concat(all[:i], all[i+1:]), " ")} {
			add("acme", asker{name: "admin with " + only, standing: forAdmins, only: only}, auth.TokenOptions{Role: auth.RoleAdmin})
		}
	}
	add("acme", asker{name: "a scraper", standing: forUnscopedMembers, only: "metrics"}, auth.TokenOptions{})
	add("acme", asker{name: "an operator token", org: "acme", operator: true}, auth.TokenOptions{Operator: true})
	for _, org := range []string{"rival", auth.DefaultOrg} {
		add(org, asker{name: "admin of " + org, standing: forAdmins, outsider: true}, auth.TokenOptions{Role: auth.RoleAdmin})
		add(org, asker{name: "admin of " + org + " asking for acme", org: "acme", standing: forAdmins, outsider: true}, auth.TokenOptions{Role: auth.RoleAdmin})
	}
	must(t, tokens.Revoke(t.Context(), in("acme"), add("acme", asker{name: "revoked", invalid: true}, auth.TokenOptions{Role: auth.RoleAdmin})))
	return askers
}

// TestAccessTable puts every route's gate before a handler that answers 418.
func TestAccessTable(t *testing.T) {
	tokens, admin := openAccounts(t)
	askers := makeAskers(t, tokens, admin)
	a := &api{Config: Config{Tokens: tokens, Guard: guard.Guard{Machines: oneMachine{}}, Log: slog.Default()}, mux: http.NewServeMux()}
	unused := slices.Clone(accessRows)
	rowOf := func(r route, fits func(audience) bool) (accessRow, bool) {
		i := slices.IndexFunc(unused, func(row accessRow) bool { return row.route == r.method+" "+r.path && fits(row.who) })
		if i < 0 {
			t.Errorf("%s %s has no row that fits it; say who may take it, in a file access_rows_*_test.go", r.method, r.path)
			return accessRow{}, false
		}
		row := unused[i]
		unused = slices.Delete(unused, i, i+1)
		return row, true
	}
	for _, r := range a.publicRoutes() {
		rowOf(r, func(who audience) bool { return who == forPublic })
	}
	self := tokens.Inside(auth.Self{Org: theMachine.Org, Name: theMachine.Name})
	for _, r := range a.socketRoutes() {
		rowOf(r, func(who audience) bool { return who == forGuest })
		sibling := auth.Target{Kind: auth.OnMachine, Org: theMachine.Org, Name: theMachine.Name + "-2"}
		if own, other := self.Authorize(r.action, guard.Target(theMachine)), self.Authorize(r.action, sibling); own != nil || fault.KindOf(other) != fault.NotFound {
			t.Errorf("on the socket, %s %s gives %v for the machine itself, and %v for another", r.method, r.path, own, other)
		}
	}
	for _, r := range a.privateRoutes() {
		row, ok := rowOf(r, func(who audience) bool { return who != forPublic && who != forGuest })
		if !ok {
			continue
		}
		r.handle = func(w http.ResponseWriter, _ request) error {
			w.WriteHeader(http.StatusTeapot)
			return nil
		}
		a.mux.Handle(row.route, a.serve(a.admitted(r)))
		for _, k := range askers {
			got := ask(a, k, r, theMachine.Name)
			if want := k.want(row); got.Code != want {
				t.Errorf("%s, by %s: got %d, want %d: %s", row.route, k.name, got.Code, want, got.Body)
			}
			if got.Code == http.StatusNotFound && strings.ReplaceAll(ask(a, k, r, "ci-none").Body.String(), "ci-none", theMachine.Name) != got.Body.String() {
				t.Errorf("%s, by %s: %s is not the answer for a machine that does not exist", row.route, k.name, got.Body)
			}
		}
	}
	for _, row := range unused {
		t.Errorf("%s has a row too many", row.route)
	}
}

func ask(a *api, k asker, r route, name string) *httptest.ResponseRecorder {
	r.path = strings.ReplaceAll(r.path, "{org}", theMachine.Org)
	method, path, _ := strings.Cut(fill(r, name), " ")
	req, answer := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	req.Header.Set("Authorization", "Bearer "+k.secret)
	req.Header.Set(orgHeader, k.org)
	a.mux.ServeHTTP(answer, req)
	return answer
}
