package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

// tenant is a site as one token sees it.
type tenant struct {
	*site
	token client.Token
}

func (s *site) as(token string, options ...client.Option) *site {
	c, err := client.New(s.URL, token, append(options, client.WithHTTPClient(s.net.HTTPClient()))...)
	must(s.t, err)
	s.t.Cleanup(c.CloseIdleConnections)
	server, inner := *s.Server, *s.Server.Server
	inner.Client, inner.Token, server.Server = c, token, &inner
	return &site{Server: &server, t: s.t, net: s.net}
}

func (s *site) issue(options client.TokenOptions) tenant {
	s.t.Helper()
	token, err := s.Client.CreateToken(s.ctx(), "test", options)
	must(s.t, err)
	return tenant{s.as(token.Secret), token}
}

func (s *site) limited(limits client.TokenLimits) tenant {
	s.t.Helper()
	return s.issue(client.TokenOptions{TokenLimits: limits})
}

func (s *site) invite(email string, role client.Role) tenant {
	s.t.Helper()
	_, err := s.Client.AddMember(s.ctx(), email, role)
	must(s.t, err)
	return s.issue(client.TokenOptions{Email: email})
}

// refusal returns a check of a call's results.
func (s *site) refusal(status int, words string) func(any, error) {
	return func(_ any, err error) {
		s.t.Helper()
		if e, ok := errors.AsType[*client.Error](err); !ok || e.StatusCode != status || !strings.Contains(err.Error(), words) {
			s.t.Errorf("got %v, want %d with %q", err, status, words)
		}
	}
}

func (s *site) wantSeen(names ...string) {
	s.t.Helper()
	if got := s.names(); !slices.Equal(got, names) {
		s.t.Errorf("the machines are %v, want %v", got, names)
	}
}

// TestTeams has the machine web in each of two organizations.
func TestTeams(t *testing.T) {
	t.Parallel()
	home := newSite(t, roosttest.Options{Isolation: "gvisor"})
	_, err := home.Client.CreateOrganization(home.ctx(), "acme")
	must(t, err)
	operator := home.as(home.Token, client.WithOrg("acme"))
	defer clearOrganization(operator)
	home.create("web").sh("echo home >whose")
	acme := operator.invite("boss@example.com", client.RoleAdmin)
	_, err = acme.Client.CreateVolume(acme.ctx(), "ci-shared", client.VolumeOptions{})
	must(t, err)
	web := acme.createWith("web", client.MachineOptions{
		Env: map[string]string{"KEY": "hush"}, Labels: []string{"prod"}, Volumes: []client.Mount{{Volume: "ci-shared", Path: "/data"}},
	})
	web.sh("echo acme >whose")
	web.createWebService(8080, "8080")

	for _, part := range []struct {
		name string
		test func(home, acme *site)
	}{
		{"OrganizationsAreApart", testOrganizationsAreApart},
		{"Viewer", testViewer},
		{"PrivateURLs", testPrivateURLs},
		{"Scopes", testScopes},
		{"MachineCount", testMachineCount},
		{"StreamsEnd", testStreamsEnd},
	} {
		t.Run(part.name, func(t *testing.T) {
			part.test(home.within(t), acme.within(t))
		})
	}
	home.Restart()
	web.want("cat whose", "acme")
	home.refusal(http.StatusConflict, "not empty")(nil, home.Client.DeleteOrganization(home.ctx(), "acme"))
}

func clearOrganization(s *site) {
	for _, name := range s.names() {
		must(s.t, s.box(name).Destroy(s.ctx()))
	}
	volumes, err := s.Client.Volumes(s.ctx())
	for _, v := range volumes {
		err = errors.Join(err, s.Client.DeleteVolume(s.ctx(), v.Name))
	}
	images, imagesErr := s.Client.Images(s.ctx())
	for _, img := range images {
		if !img.BuiltIn {
			err = errors.Join(err, s.Client.DeleteImage(s.ctx(), img.Name))
		}
	}
	must(s.t, errors.Join(err, imagesErr, s.Client.DeleteOrganization(s.ctx(), "acme")))
}

func testOrganizationsAreApart(home, acme *site) {
	t, rival := home.t, home.issue(client.TokenOptions{Role: client.RoleAdmin})
	rival.box("web").want("cat whose", "home")
	acme.box("web").want("cat whose", "acme")
	home.as(home.Token, client.WithOrg("acme")).box("web").want("cat whose", "acme")
	for _, org := range []string{"acme", "absent"} {
		home.refusal(http.StatusNotFound, "no organization")(home.as(rival.Token, client.WithOrg(org)).box("web").Info(home.ctx()))
	}
	home.refusal(http.StatusNotFound, "no volume")(rival.Client.Volume(home.ctx(), "ci-shared"))
	home.refusal(http.StatusNotFound, "no token")(nil, acme.Client.RevokeToken(home.ctx(), rival.Token))
	if u := rival.usage(); len(u.Machines) != 1 || len(u.Volumes) != 0 || u.Pool.Bytes != 0 || u.DataBytes != u.Machines[0].Bytes {
		t.Errorf("an admin sees the space %+v", u)
	}
	if info := acme.box("web").info(); info.CreatorEmail != "boss@example.com" || info.Organization != "acme" {
		t.Errorf("the machine is %+v", info)
	}
	acme.refusal(http.StatusBadRequest, "at most 51")(acme.Client.CreateMachine(acme.ctx(), strings.Repeat("a", 52), client.MachineOptions{}))

	// As the Sprites SDKs ask for a token.
	sdk := home.visitor(t, nil).with("Authorization", "FlyV1 "+acme.Token)
	sdk.postForm(home.URL+"/v1/organizations/acme/tokens", `{"description":"sdk","invite_code":""}`, http.StatusCreated).has(`"token":"acme/roost/`)
	sdk.postForm(home.URL+"/v1/organizations/acme/tokens", `{"prefixes":["ci-"]}`, http.StatusBadRequest).has("prefixes")
	sdk.postForm(home.URL+"/v1/organizations/default/tokens", `{}`, http.StatusNotFound)
}

func testViewer(_, acme *site) {
	viewer, forbidden := acme.invite("viewer@example.com", client.RoleViewer), acme.refusal(http.StatusForbidden, "viewer")
	web := viewer.box("web")
	acme.box("web").pause()
	forbidden(web.Wake(web.ctx()))
	forbidden(web.shell("true").Output())
	forbidden(web.Ports(web.ctx()))
	v := acme.visitor(acme.t, nil).withToken(viewer.Token)
	v.get(web.info().URL, http.StatusForbidden).has("viewer")
	for _, path := range []string{"", "/web", "/web/check", "/web/events", "/web/tasks", "/web/checkpoints", "/web/policy/resources", "/web/ports/published"} {
		if text := v.get(acme.URL+"/v1/sprites"+path, http.StatusOK).text(); strings.Contains(text, "hush") {
			acme.t.Errorf("a viewer reads the environment in %s", text)
		}
	}
	if info := acme.box("web").info(); info.State != client.Paused || info.Env["KEY"] != "hush" {
		acme.t.Errorf("after a viewer's requests the machine is %+v", info)
	}
}

// signedInAt returns a browser that has signed in with a token, and the sign-in's address.
func (s *site) signedInAt(address, token string) (visitor, string) {
	v := s.visitor(s.t, nil).withJar()
	form := v.browsing().redirect(address)
	v.postForm(form, "token="+url.QueryEscape(token), http.StatusSeeOther)
	return v, form
}

func testPrivateURLs(home, acme *site) {
	t, web, stranger := acme.t, acme.box("web"), acme.visitor(acme.t, nil)
	address, portAddress := web.info().URL, web.info().PortURL(8080)
	if !strings.HasPrefix(address, "http://web--acme.localhost:") || !strings.HasPrefix(portAddress, "http://8080-web--acme.localhost:") {
		t.Fatalf("the URLs are %s and %s", address, portAddress)
	}
	setAccess := func(who string) {
		_, err := web.SetURLSettings(web.ctx(), client.URLSettings{PrivateAccess: who})
		must(t, err)
	}
	dev, viewer := acme.invite("visitor@example.com", client.RoleMember), stranger.withToken(acme.issue(client.TokenOptions{Role: client.RoleViewer}).Token)
	stranger.withToken(dev.Token).see(portAddress)
	stranger.withToken(home.Token).see(address)
	for _, outsider := range []tenant{home.issue(client.TokenOptions{Role: client.RoleAdmin}), acme.limited(client.TokenLimits{Prefix: "ci-"})} {
		v := stranger.withToken(outsider.Token)
		hidden, missing := v.get(address, http.StatusNotFound).text(), v.get(strings.Replace(address, "web", "xyz", 1), http.StatusNotFound).text()
		if hidden != strings.ReplaceAll(missing, "xyz", "web") {
			t.Errorf("a hidden machine gives %q, and a missing one %q", hidden, missing)
		}
		browser, form := acme.signedInAt(address, outsider.Token)
		browser.browsing().get(form, http.StatusNotFound)
	}

	setAccess("org_users")
	viewer.see(address)
	viewer.get(portAddress, http.StatusForbidden)
	browser, form := acme.signedInAt(address, dev.Token)
	browser.browsing().redirect(browser.browsing().redirect(form))
	byToken, byPass := stranger.withToken(dev.Token).openSocket(address+"/ws"), browser.openSocket(address+"/ws")
	setAccess("admins")
	byToken.wantCut()
	byPass.wantCut()
	browser.get(address, http.StatusForbidden).has("admins")
	acme.refusal(http.StatusForbidden, "admins")(dev.box("web").CreateShare(web.ctx(), client.ShareOptions{Duration: time.Hour}))
	acme.refusal(http.StatusForbidden, "admins")(dev.box("web").SetURLAuth(web.ctx(), client.URLPublic))
	stranger.withToken(acme.Token).see(address)

	setAccess("members")
	link, guest := dev.box("web").share(client.ShareOptions{Duration: time.Hour}).Link, stranger.withJar()
	guest.see(link)
	byPass, byLink := browser.openSocket(address+"/ws"), guest.openSocket(address+"/ws")
	must(t, acme.Client.RemoveMember(acme.ctx(), "visitor@example.com"))
	byPass.wantCut()
	byLink.wantCut()
	browser.get(address, http.StatusUnauthorized)
	stranger.get(link, http.StatusUnauthorized)

	// A secret in place of an id revokes its token, and only the id is recorded.
	leaked := acme.issue(client.TokenOptions{})
	v := stranger.withToken(acme.Token)
	v.send(v.request(http.MethodDelete, acme.URL+"/v1/tokens/"+url.PathEscape(leaked.Token), nil), http.StatusNoContent)
	for operation, target := range map[string]string{"url.visit": "8080-web--acme", "token.revoke": leaked.token.ID} {
		await(t, "an audit entry "+operation, func() bool {
			page, err := acme.Client.Audit(acme.ctx(), client.AuditOptions{Operation: operation})
			must(t, err)
			return slices.ContainsFunc(page.Entries, func(e client.AuditEntry) bool { return e.Target == target && e.Source == "127.0.0.1" })
		})
	}
	brief := acme.issue(client.TokenOptions{Lifetime: time.Hour})
	acme.refusal(http.StatusForbidden, "outlive")(brief.box("web").CreateShare(web.ctx(), client.ShareOptions{Duration: 2 * time.Hour}))
}

func testScopes(_, acme *site) {
	t, ctx, forbidden := acme.t, acme.ctx(), func(words string) func(any, error) { return acme.refusal(http.StatusForbidden, words) }
	ci, team := acme.limited(client.TokenLimits{Prefix: "ci-"}), acme.limited(client.TokenLimits{Labels: []string{"team"}})
	_, err := acme.box("web").SaveImage(ctx, "golden", client.SaveOptions{})
	must(t, err)
	watch := acme.visitor(t, nil).withToken(team.Token).with("Accept", "application/x-ndjson").get(acme.URL+"/v1/sprites", http.StatusOK)
	own := team.create("ci-own")
	ci.wantSeen("ci-own")
	team.wantSeen("ci-own")
	acme.visitor(t, nil).withToken(ci.Token).get(acme.URL+"/v1/sprites?max_results=1", http.StatusOK).has(`"has_more":false`, `"running":1,`)

	acme.refusal(http.StatusNotFound, `no machine "web"`)(ci.box("web").Fork(ctx, client.ForkOptions{Names: []string{"ci-copy"}}))
	forbidden(`start with "ci-"`)(ci.Client.CreateMachine(ctx, "db", client.MachineOptions{}))
	forbidden(`start with "ci-"`)(ci.box("ci-own").Fork(ctx, client.ForkOptions{Names: []string{"ci-copy", "db"}}))
	forbidden(`start with "ci-"`)(ci.Client.CreateVolume(ctx, "data", client.VolumeOptions{}))
	forbidden("must have them")(own.SetLabels(ctx, []string{"prod"}))
	forbidden("operator")(own.PublishPort(ctx, 80, client.PublishOptions{HostPort: 5432}))
	forbidden("operator")(acme.box("web").PublishPort(ctx, 80, client.PublishOptions{HostAddress: "0.0.0.0"}))
	own.publish(80, client.PublishOptions{})
	acme.refusal(http.StatusBadRequest, `no image "golden"`)(ci.Client.CreateMachine(ctx, "ci-thief", client.MachineOptions{Image: "golden"}))
	acme.refusal(http.StatusNotFound, `no image "golden"`)(ci.Client.Image(ctx, "golden"))
	shared := client.Mount{Volume: "ci-shared", Path: "/data", ReadOnly: true}
	acme.refusal(http.StatusNotFound, "no volume")(own.AttachVolume(ctx, shared))
	acme.refusal(http.StatusNotFound, "no volume")(team.Client.CreateMachine(ctx, "thief", client.MachineOptions{Volumes: []client.Mount{shared}}))
	acme.refusal(http.StatusConflict, "a machine outside")(ci.box("ci-own").AttachVolume(ctx, shared))
	id := acme.volume("ci-shared").ID // random letters, which now and then spell a name
	for _, path := range []string{"/v1/volumes", "/v1/volumes/ci-shared", "/v1/images", "/v1/images/base", "/v1/usage"} {
		text := acme.visitor(t, nil).withToken(ci.Token).get(acme.URL+path, http.StatusOK).text()
		if text = strings.ReplaceAll(text, id, ""); strings.Contains(text, "web") || strings.Contains(text, "golden") {
			t.Errorf("%s tells of what is outside the prefix: %s", path, text)
		}
	}

	plain := acme.limited(client.TokenLimits{Actions: []string{"create"}})
	for field, options := range map[string]client.MachineOptions{
		"labels": {Labels: []string{"prod"}}, "url_settings": {URLSettings: client.URLSettings{Auth: client.URLPublic}},
		"volumes": {Volumes: []client.Mount{shared}}, "self_forks": {Allowance: client.Allowance{SelfForks: new(99)}}, "policy": {Networks: []string{"any"}},
	} {
		forbidden(field)(plain.Client.CreateMachine(ctx, "extra", options))
	}
	acme.visitor(t, nil).withToken(plain.Token).postForm(acme.URL+"/v1/sprites", `{"name":"extra","network_policy":{"rules":[]}}`, http.StatusForbidden).has("policy")
	tuner := acme.limited(client.TokenLimits{Actions: []string{"configure"}}).box("web")
	forbidden("expose")(tuner.SetURLAuth(ctx, client.URLPublic))
	forbidden("create")(tuner.SetAllowance(ctx, client.Allowance{SelfForks: new(99)}))

	// A machine that loses the label is gone for the token, with its commands.
	acme.box("web").pause()
	command := own.shell("echo begun; sleep 1000")
	follow(t, command)
	_, err = acme.box("ci-own").SetLabels(ctx, []string{"other"})
	must(t, err)
	acme.refusal(http.StatusNotFound, "no machine")(nil, command.Wait())
	for lines := bufio.NewScanner(watch.Body); !strings.Contains(lines.Text(), "destroyed"); {
		if !lines.Scan() || strings.Contains(lines.Text(), "web") || !strings.Contains(lines.Text(), `"warm":0`) {
			t.Fatalf("the watch has the line %q, %v", lines.Text(), lines.Err())
		}
	}
	must(t, acme.box("ci-own").Destroy(ctx))
}

func testMachineCount(_, acme *site) {
	t, ctx, full := acme.t, acme.ctx(), acme.refusal(http.StatusTooManyRequests, "may have 2 machines")
	parent := acme.limited(client.TokenLimits{MaxMachines: 2})
	child := parent.issue(client.TokenOptions{})
	child.create("first")
	first := acme.box("first")

	// One place is left, for a create, a fork and a fork from inside.
	var racers sync.WaitGroup
	for i := range 2 {
		racers.Go(func() {
			_, _ = parent.Client.CreateMachine(ctx, fmt.Sprint("new", i), client.MachineOptions{MemoryBytes: 512 << 20})
		})
		racers.Go(func() {
			_, _ = child.box("first").Fork(ctx, client.ForkOptions{Names: []string{fmt.Sprint("fork", i)}, DiskOnly: true})
		})
	}
	racers.Go(func() {
		_ = first.shell(`curl -s --unix-socket /.sprite/api.sock -d '{"names":["own"],"disk_only":true}' http://sprite/v1/fork`).Run()
	})
	racers.Wait()
	winners := slices.DeleteFunc(acme.names(), func(name string) bool { return name == "web" || name == "first" })
	if len(winners) != 1 {
		t.Fatalf("the race made %v", winners)
	}
	const fork = `{"names":["more"],"disk_only":true}`
	full(parent.box("web").Fork(ctx, client.ForkOptions{Names: []string{"more"}}))
	first.wantFromSocket(socketCall{"POST", "/v1/fork", fork, http.StatusTooManyRequests, "may have 2 machines"})

	must(t, parent.Client.RevokeToken(ctx, child.token.ID))
	full(parent.issue(client.TokenOptions{}).Client.CreateMachine(ctx, "more", client.MachineOptions{}))
	must(t, acme.box(winners[0]).Destroy(ctx))
	first.wantFromSocket(socketCall{"POST", "/v1/fork", fork, http.StatusForbidden, "revoked"}, socketCall{"GET", "/v1/info", "", http.StatusOK, "acme"})
	must(t, first.Destroy(ctx))
}
