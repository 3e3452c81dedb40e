package login

import (
	"testing"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
)

func TestLinksExpireAndAreBounded(t *testing.T) {
	ls, now := newLinks(), time.Unix(1e9, 0)
	works := func(l Link, after time.Duration) bool {
		_, ok := ls.find(l.Secret, false, now.Add(after))
		return ok
	}
	mine := claim{holder: auth.Principal{TokenID: "mine"}}
	short := ls.add(claim{holder: auth.Principal{TokenID: "short", Expires: now.Add(time.Minute)}}, now)
	first, second := ls.add(mine, now), ls.add(mine, now)
	if !works(first, stepLifetime-1) || works(first, stepLifetime) || works(short, time.Minute) || !short.Expires.Equal(now.Add(time.Minute)) {
		t.Error("a link must last for its minutes, and no longer than its token")
	}
	for range maxLinks - 1 {
		ls.add(mine, now)
	}
	if works(first, 0) || !works(second, 0) || !works(short, 0) {
		t.Error("one link too many must end its owner's oldest alone")
	}
	if ls.add(mine, now.Add(2*stepLifetime)); len(ls.unused) != 1 || len(ls.ofOwner) != 1 {
		t.Errorf("%d links of %d owners are kept", len(ls.unused), len(ls.ofOwner))
	}
}

// tab is a browser at the server's own host.
type tab struct {
	*world
	key, cookie string
}

func (b *tab) browser() Browser {
	return Browser{From: here, Console: b.ConsoleSessions(b.key), URLs: b.Sessions(b.cookie), AtOwnHost: true}
}

func (b *tab) use(l Link) {
	b.t.Helper()
	a, _, err := b.EnterWithLink(b.t.Context(), b.browser(), l.Secret)
	check(b.t, err)
	if a.Key != "" {
		b.key = a.Key
	}
	if a.URLs.Value != "" {
		b.cookie = a.URLs.Value
	}
}

func (b *tab) wantSessions(n int) {
	b.t.Helper()
	if got := b.browser(); len(got.Console) != n || len(got.URLs) != n {
		b.t.Fatalf("the key has %d sessions and the cookie %d, want %d", len(got.Console), len(got.URLs), n)
	}
}

func (w *world) linkOf(p auth.Principal) Link {
	w.t.Helper()
	link, err := w.NewLink(p, "/console")
	check(w.t, err)
	return link
}

func (w *world) reopenGrants() {
	w.t.Helper()
	var err error
	w.config.Grants, err = auth.OpenGrants(w.t.Context(), w.tokens)
	check(w.t, err)
}

func TestALinkSignsInOnceAsItsToken(t *testing.T) {
	w := newWorld(t, nil)
	w.reopenGrants()
	m := w.add("acme", "ops@example.com")
	own, _, err := w.tokens.IssueFor(t.Context(), m.Org, m.ID, "laptop", time.Time{})
	check(t, err)
	agent, _, err := w.tokens.Issue(t.Context(), own.Principal, auth.TokenOptions{Name: "agent", Limits: auth.Limits{Prefix: "ci-"}})
	check(t, err)
	_, err = w.NewLink(w.tokens.Inside(auth.Self{Org: m.Org, Name: "web", CreatorToken: own.TokenID}), "/console")
	wantFault(t, err, fault.Unauthorized, "token")

	b, link := &tab{world: w}, w.linkOf(agent.Principal)
	b.use(link)
	b.wantSessions(1)
	if p := w.holderOf(b.browser().Console[0]); p.TokenID != agent.TokenID || p.Prefix != "ci-" {
		t.Errorf("the browser is %+v", p)
	}
	_, _, err = w.EnterWithLink(t.Context(), Browser{}, link.Secret)
	wantFault(t, err, fault.Gone, "roost open")

	before, again := *b, w.linkOf(agent.Principal)
	if w.Clashes(b.browser(), again.Secret) != nil {
		t.Error("a link of the same token asks")
	}
	if b.use(again); *b != before {
		t.Error("a link of the same token has replaced the sign-in, and cut its terminals")
	}

	other := w.linkOf(own.Principal)
	for _, has := range []Browser{b.browser(), {URLs: b.browser().URLs}} {
		if clash := w.Clashes(has, other.Secret); clash == nil || clash.Present.Name != "agent" || clash.Linked.Name != "laptop" {
			t.Errorf("another token's link: %+v", clash)
		}
	}
	b.use(other)
	b.wantSessions(1)
	before.wantSessions(0)

	late := w.linkOf(agent.Principal)
	check(t, w.tokens.Revoke(t.Context(), own.Principal, agent.TokenID))
	_, _, err = w.EnterWithLink(t.Context(), Browser{}, late.Secret)
	wantFault(t, err, fault.Gone, "roost open")
}

func TestSingleSignOnToTheConsole(t *testing.T) {
	w := newWorld(t, nil)
	w.reopenGrants()
	user := w.add("acme", "dev@example.com").User
	signOn := func() *tab {
		b := &tab{world: w}
		b.use(w.LinkAfter(Arrival{User: user, Next: "/console"}))
		w.reopenGrants() // as after a restart
		b.wantSessions(2)
		return b
	}

	b := signOn()
	if len(w.ConsoleSessions(b.cookie)) != 0 || len(w.Sessions(b.key)) != 0 {
		t.Error("the cookie and the key stand in for each other")
	}
	if w.Clashes(b.browser(), w.LinkAfter(Arrival{User: user}).Secret) != nil {
		t.Error("the same person is asked")
	}
	if w.Clashes(b.browser(), w.LinkAfter(Arrival{User: w.add("acme", "ops@example.com").User}).Secret) == nil {
		t.Error("another person is not asked")
	}
	check(t, w.LeaveConsole(t.Context(), here, b.browser().Console))
	b.wantSessions(0)

	b = signOn()
	check(t, w.SignOut(t.Context(), here, b.browser().URLs))
	b.wantSessions(0)

	// A token that was made in the console ends with its sign-out, but not when its own link replaces that sign-in.
	b = signOn()
	before := *b
	made, secret, err := w.tokens.Issue(t.Context(), w.holderOf(b.browser().Console[0]), auth.TokenOptions{Name: "laptop"})
	check(t, err)
	b.use(w.linkOf(made.Principal))
	b.wantSessions(1)
	before.wantSessions(0)
	_, err = w.tokens.Check(t.Context(), secret)
	check(t, err)
}
