package oauth

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
)

func (w *world) issue(o auth.TokenOptions) auth.Principal {
	w.t.Helper()
	o.Name = "limited"
	token, _, err := w.tokens.Issue(w.t.Context(), w.dev, o)
	check(w.t, err)
	return token.Principal
}

func TestAGrantHasWhatWasChosenAndNoMoreThanItsMaker(t *testing.T) {
	w := newWorld(t)
	admin, viewer := w.signIn("admin@example.com", auth.RoleAdmin), w.signIn("viewer@example.com", auth.RoleViewer)
	limited := w.issue(auth.TokenOptions{Limits: auth.Limits{
		Actions: []auth.Action{auth.Read, auth.Exec, auth.Issue}, Prefix: "ci-", Labels: []string{"ci"}, MaxMachines: 3,
	}})
	const write = "create destroy exec lifecycle checkpoint"
	for i, c := range []struct {
		by     auth.Principal
		choice Choice
		want   string
	}{
		{admin, Choice{Write: true}, "{[read " + write + "]  [] 0}"},
		{w.dev, Choice{Write: true, Policy: true, Expose: true, Prefix: "a-", Labels: []string{"x"}, MaxMachines: 2}, "{[read visit " + write + " expose policy] a- [x] 2}"},
		{w.dev, Choice{Policy: true, Expose: true}, "{[read]  [] 0}"},
		{viewer, Choice{}, "{[read]  [] 0}"},
		{limited, Choice{Write: true}, "{[read exec] ci- [ci] 3}"},
	} {
		c.choice.Lifetime = time.Hour
		issued := w.grant(c.by, c.choice)
		holder := w.use(issued)
		if got := fmt.Sprint(holder.Limits); got != c.want || holder.Name != "MCP: Editor" || holder.Email != c.by.Email || (issued.Scope == ScopeRead) == c.choice.Write {
			t.Errorf("%d: %s of %s has %s and the scope %q, want %s", i, holder.Name, holder.Email, got, issued.Scope, c.want)
		}
	}

	r, err := w.ask("")
	check(t, err)
	reading, err := w.ask("scope=" + ScopeRead)
	check(t, err)
	for i, c := range []struct {
		r      Request
		by     auth.Principal
		choice Choice
		want   fault.Kind
	}{
		{r, viewer, usual, fault.Forbidden},
		{r, limited, usual, fault.Forbidden},
		{r, limited, Choice{Write: true, Policy: true, Lifetime: time.Hour}, fault.Forbidden},
		{r, limited, Choice{Write: true, MaxMachines: 4, Lifetime: time.Hour}, fault.Forbidden},
		{r, w.use(w.grant(w.dev, usual)), usual, fault.Forbidden},
		{reading, w.dev, usual, fault.Invalid},
		{r, w.dev, Choice{}, fault.Invalid},
		{r, w.dev, Choice{Lifetime: 2 * maxLifetime}, fault.Invalid},
		{r, w.dev, Choice{Prefix: "mcp-*", Lifetime: time.Hour}, fault.Invalid},
	} {
		if to, err := w.Approve(t.Context(), c.r, c.by, "", c.choice); to != "" || fault.KindOf(err) != c.want {
			t.Errorf("%d: got %q, %v, want %s", i, to, err, c.want)
		}
	}
}

func TestAGrantOutlastsASignInAndFollowsTheMember(t *testing.T) {
	w := newWorld(t)
	issued := w.grant(w.dev, usual)
	check(t, w.tokens.Revoke(t.Context(), w.dev, w.dev.TokenID))
	w.restart()
	issued = w.refresh(issued)
	holder := w.use(issued)
	if time.Until(holder.Expires) < 29*24*time.Hour {
		t.Errorf("the grant expires at %s", holder.Expires)
	}
	listed := w.tokens.List(w.signIn(email, auth.RoleMember))
	if len(listed) != 2 || !slices.ContainsFunc(listed, func(k auth.Token) bool { return k.TokenID == holder.TokenID }) {
		t.Errorf("the member's tokens are %+v", listed)
	}

	admin := w.signIn("admin@example.com", auth.RoleAdmin)
	_, err := w.tokens.SetRole(t.Context(), admin, email, auth.RoleViewer)
	check(t, err)
	if holder.Valid().Err() == nil || w.use(issued).May(auth.Exec) {
		t.Error("a viewer's grant goes on writing")
	}
	check(t, w.tokens.RemoveMember(t.Context(), admin, email))
	w.wantEnded(issued)
}

func TestAGrantEndsWithAnyOtherToken(t *testing.T) {
	w := newWorld(t)
	maker := w.issue(auth.TokenOptions{Expires: time.Now().Add(30 * time.Minute)})
	issued := w.grant(maker, usual)
	if holder := w.use(issued); !holder.Expires.Equal(maker.Expires) || issued.ExpiresIn > 30*60 {
		t.Errorf("the grant lasts until %s and its access token for %d s, but its maker until %s", holder.Expires, issued.ExpiresIn, maker.Expires)
	}
	check(t, w.tokens.Revoke(t.Context(), maker, maker.TokenID))
	w.wantEnded(issued)
}

func TestAGrantThatIsNeverCollectedIsRevoked(t *testing.T) {
	w := newWorld(t)
	kept, code := w.grant(w.dev, usual), w.consent(w.dev, usual)
	w.sweep(t.Context())
	if n := len(w.tokens.List(w.dev)); n != 3 {
		t.Errorf("there are %d tokens, want the sign-in and two grants", n)
	}
	w.ahead += codeLifetime
	_, err := w.redeem(code, "")
	wantCode(t, err, InvalidGrant)
	w.sweep(t.Context())
	w.sweep(t.Context())
	if n := len(w.tokens.List(w.dev)); n != 2 || len(w.grants) != 1 {
		t.Errorf("%d tokens and %d grants are left", n, len(w.grants))
	}
	w.use(kept)
}
