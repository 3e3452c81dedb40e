package e2e

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/roostvm/roost/client"
)

var tokenSecret = regexp.MustCompile(`[a-z0-9-]+/roost/[a-z2-7]+/[a-z2-7]+`)

// orgConsole has someone of each role in the console, and the machine agent-web.
type orgConsole struct {
	*providers
	admin, member, viewer consoleUser
}

func TestConsoleOrganization(t *testing.T) {
	p := newProviders(t, "gvisor")
	p.createWith("agent-web", client.MachineOptions{Labels: []string{"ci"}})
	keys := map[client.Role]string{}
	for _, role := range []client.Role{client.RoleAdmin, client.RoleMember, client.RoleViewer} {
		keys[role] = p.consoleAs(p.invite(string(role)+"@example.com", role).token.Secret).key
	}
	for _, test := range []struct {
		name string
		run  func(orgConsole)
	}{
		{"Roles", testConsoleRoles}, {"Tokens", testConsoleTokens}, {"TokenEnds", testConsoleTokenEnds}, {"Keys", testConsoleKeys},
		{"Members", testConsoleMembers}, {"Connectors", testConsoleConnectors}, {"ConnectorOAuth", testConsoleConnectorOAuth}, {"Audit", testConsoleAudit},
	} {
		t.Run(test.name, func(t *testing.T) {
			inner := *p
			inner.site = p.within(t)
			as := func(role client.Role) consoleUser { return consoleUser{site: inner.site, key: keys[role]} }
			test.run(orgConsole{&inner, as(client.RoleAdmin), as(client.RoleMember), as(client.RoleViewer)})
		})
	}
}

// wantFromConsole checks the latest entry of an operation that has an outcome.
func (o orgConsole) wantFromConsole(operation, outcome, email string) client.AuditEntry {
	o.t.Helper()
	var page client.AuditPage
	await(o.t, "the entry of "+operation+" by "+email+" from the console", func() bool {
		var err error
		page, err = o.Client.Audit(o.ctx(), client.AuditOptions{Operation: operation, Outcome: outcome, Limit: 1})
		must(o.t, err)
		return len(page.Entries) == 1 && page.Entries[0].Via == "console" && page.Entries[0].Actor.Email == email
	})
	return page.Entries[0]
}

func (o orgConsole) wantNone(a consoleAnswer, texts ...string) {
	o.t.Helper()
	for _, text := range texts {
		if strings.Contains(a.text, text) || strings.Contains(a.html, text) {
			o.t.Errorf("there is %q in: %s", text, a.text)
		}
	}
}

// makeToken returns what the API says of the token whose secret the console shows.
func (o orgConsole) makeToken(u consoleUser, fields ...string) (client.Token, consoleAnswer) {
	o.t.Helper()
	a := u.post("tokens", fields...)
	secret := tokenSecret.FindString(a.text)
	token, err := o.as(secret).Client.WhoAmI(o.ctx())
	must(o.t, err)
	token.Secret = secret
	return token, a
}

func testConsoleRoles(o orgConsole) {
	for email, u := range map[string]consoleUser{"member@example.com": o.member, "viewer@example.com": o.viewer} {
		o.wantNone(u.see("tokens", email, "This sign-in"), "admin@example.com", "/audit", "/members", "/connectors")
		o.wantNone(u.see("new-token"), "standalone", "A member", `value="admin"`)
		for _, path := range []string{"members", "members/admin@example.com/role", "connectors", "connectors/github", "audit", "audit/1"} {
			if a := u.send(http.MethodGet, path); a.status != http.StatusForbidden || strings.Contains(a.text, "admin@example.com") {
				o.t.Errorf("%s gave %s %d: %s", path, email, a.status, a.text)
			}
		}
		u.refused(http.StatusForbidden, "admin", "members", "email", "friend@example.com")
		o.wantFromConsole("member.add", "refused", email)
		u.refused(http.StatusForbidden, "admin", "members/"+email+"/role", "role", "admin")
		u.refused(http.StatusForbidden, "admin", "members/admin@example.com/remove")
		u.refused(http.StatusForbidden, "admin", "connectors", "provider", "github", "secret", "ghp_mine")
		u.refused(http.StatusForbidden, "cannot make one with the role admin", "tokens", "name", "more", "role", "admin")
		u.refused(http.StatusForbidden, "standalone", "tokens", "name", "more", "owner", "standalone")
	}
	o.wantNone(o.viewer.see("tokens"), "Token for an agent")
	o.viewer.refused(http.StatusForbidden, `lacks the action "exec"`, "tokens", "name", "more", "action", "exec")
	if token, _ := o.makeToken(o.viewer, "name", "dashboard"); token.Role != client.RoleViewer || token.Email != "viewer@example.com" {
		o.t.Errorf("a viewer made %+v", token)
	}
}

func testConsoleTokens(o orgConsole) {
	token, shown := o.makeToken(o.member, "name", markup, "role", "member", "allows", "some", "action", "read", "action", "tokens",
		"prefix", "agent-", "labels", "ci, <i>", "max_machines", "3", "expires", "24h")
	if token.Name != markup || token.Prefix != "agent-" || token.MaxMachines != 3 || token.ExpiresAt.Sub(token.Created).Round(time.Hour) != 24*time.Hour ||
		fmt.Sprint(token.Actions, token.Labels) != "[read tokens] [<i> ci]" {
		o.t.Errorf("the token is %+v", token)
	}
	wantAll(o.t, shown.text, "ROOST_URL="+o.URL, "ROOST_TOKEN="+token.Secret, o.URL+"/mcp", "Bearer "+token.Secret, "It ends with test")
	o.wantFromConsole("token.create", "ok", "member@example.com")
	o.wantNone(o.admin.see("tokens", markup, "member@example.com", "agent-*", "label <i>", "up to 3 machines", "read, tokens"), token.Secret)

	o.member.refused(http.StatusBadRequest, "at least one action", "tokens", "name", "all", "allows", "some")
	o.member.refused(http.StatusBadRequest, "whole number", "tokens", "name", "all", "max_machines", "0")
	o.member.refused(http.StatusBadRequest, "give the token a name", "tokens", "name", " ")
	o.admin.refused(http.StatusBadRequest, "address of the member", "tokens", "name", "all", "owner", "member")
	if made, _ := o.makeToken(o.admin, "name", "for", "owner", "member", "email", "viewer@example.com"); made.Role != client.RoleViewer {
		o.t.Errorf("a viewer's token is %+v", made)
	}

	holder := o.as(token.Secret)
	_, err := holder.Client.CreateToken(o.ctx(), "grandchild", client.TokenOptions{})
	must(o.t, err)
	public, _ := newKeyPair(o.t)
	_, err = holder.Client.AddSSHKey(o.ctx(), public, client.SSHKeyOptions{Name: "its-key"})
	must(o.t, err)
	revoke := "tokens/" + token.ID + "/revoke"
	o.wantNone(o.member.see(revoke, markup, "1 token with it grandchild", "1 SSH key with it its-key"), "signed out")
	o.viewer.refused(http.StatusNotFound, "no token", revoke)
	limited := o.consoleAs(token.Secret)
	o.wantNone(limited.see("new-token", "read", "tokens"), `value="exec"`)
	wantAll(o.t, limited.see("new-key").html, `value="agent-"`)
	limited.see(revoke, "you will be signed out")
	limited.post(revoke)
	o.refusal(http.StatusUnauthorized, "revoked")(holder.Client.WhoAmI(o.ctx()))
	o.wantFromConsole("token.revoke", "ok", "member@example.com")
	o.wantNone(o.admin.see("tokens"), "grandchild")

	for i := range 26 {
		_, err := o.Client.CreateToken(o.ctx(), fmt.Sprint("batch-", i), client.TokenOptions{})
		must(o.t, err)
	}
	o.admin.see("tokens?q=BATCH", "1–25 of 26")
	o.admin.see("tokens?q=batch&page=7", "26–26 of 26")
	o.admin.see("tokens?q=nothing", "No token matches")
}

// testConsoleTokenEnds wants the form to say what ends a token, and to offer no longer life.
func testConsoleTokenEnds(o orgConsole) {
	operator := o.consoleAs(o.Token)
	o.wantNone(operator.see("new-token", "Never"), "It ends")
	o.wantNone(operator.see("tokens?q=operator", "admin This sign-in"), "tokens/admin/revoke")

	brief := o.consoleAs(o.issue(client.TokenOptions{Email: "member@example.com", Lifetime: 48 * time.Hour}).token.Secret)
	o.wantNone(brief.see("new-token", "With this sign-in", "In 1 day", "It ends with test", "It can last until"), "Never", "In 7 days")
	brief.refused(http.StatusForbidden, "cannot outlive it", "tokens", "name", "long", "expires", "720h")
	token, shown := o.makeToken(brief, "name", "short")
	wantAll(o.t, shown.html, token.ExpiresAt.UTC().Format(time.RFC3339))
	brief.post("/console/-/sign-out")
	_, err := o.as(token.Secret).Client.WhoAmI(o.ctx())
	must(o.t, err)

	o.admin.see("new-token", "The organization (standalone)")
	token, shown = o.makeToken(o.admin, "name", "pipeline", "owner", "standalone")
	if o.wantNone(shown, "It ends"); !token.Standalone {
		o.t.Errorf("the organization's token is %+v", token)
	}
}

func newKeyPair(t *testing.T) (public, private string) {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	must(t, err)
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))), string(pem.EncodeToMemory(block))
}

func testConsoleKeys(o orgConsole) {
	server, err := o.Client.SSHServer(o.ctx())
	must(o.t, err)
	o.member.see("keys", "No keys yet", fmt.Sprintf("ssh -p %d NAME@127.0.0.1", server.Port), server.Fingerprint)
	o.member.see("new-key", "It ends with test")

	public, private := newKeyPair(o.t)
	a := o.member.send(http.MethodPost, "keys", "public_key", private)
	if o.wantNone(a, strings.Split(private, "\n")[1]); a.status != http.StatusBadRequest || !strings.Contains(a.text, "private key") {
		o.t.Errorf("a private key gave %d: %s", a.status, a.text)
	}
	o.member.post("keys", "public_key", public+" "+markup+"\r\n", "prefix", "agent-", "expires", "1h")
	o.wantFromConsole("ssh_key.add", "ok", "member@example.com")
	keys, err := o.Client.SSHKeys(o.ctx())
	must(o.t, err)
	if len(keys) != 1 || keys[0].PublicKey != public || keys[0].Email != "member@example.com" || keys[0].Prefix != "agent-" || keys[0].ExpiresAt.IsZero() {
		o.t.Fatalf("the keys are %+v", keys)
	}
	o.admin.see("keys", markup, keys[0].Fingerprint, "agent-*")
	o.viewer.see("keys", "No keys yet")
	o.viewer.refused(http.StatusNotFound, "no SSH key", "keys/"+keys[0].ID+"/delete")
	o.member.post("keys/" + keys[0].ID + "/delete")
	o.wantFromConsole("ssh_key.delete", "ok", "member@example.com")
	if keys, err = o.Client.SSHKeys(o.ctx()); err != nil || len(keys) != 0 {
		o.t.Errorf("the keys are %+v: %v", keys, err)
	}
}

func testConsoleMembers(o orgConsole) {
	const email, path = "o'dev/ops+a&b@example.com", "members/o'dev%2Fops+a&b@example.com"
	wantRole := func(want client.Role) {
		o.t.Helper()
		members, err := o.Client.Members(o.ctx())
		must(o.t, err)
		if members = slices.DeleteFunc(members, func(m client.Member) bool { return m.Email != email }); append(members, client.Member{})[0].Role != want {
			o.t.Errorf("got %+v, want the role %q", members, want)
		}
	}
	o.admin.post("members", "email", " "+strings.ToUpper(email), "role", "viewer")
	wantRole(client.RoleViewer)
	o.wantFromConsole("member.add", "ok", "admin@example.com")
	o.admin.see("members", "admin@example.com You", email+" Viewer")
	o.admin.refused(http.StatusConflict, "a member already", "members", "email", email)
	o.admin.refused(http.StatusBadRequest, "not an email address", "members", "email", markup)
	o.admin.refused(http.StatusBadRequest, "there is no role", path+"/role", "role", "owner")
	o.wantNone(o.admin.see(path+"/role", email), "This is you")
	o.admin.post(path+"/role", "role", "admin")
	wantRole(client.RoleAdmin)
	o.wantFromConsole("member.set_role", "ok", "admin@example.com")

	self := o.consoleAs(o.issue(client.TokenOptions{Email: email}).token.Secret)
	self.see(path+"/role", "This is you")
	if to := self.post(path+"/role", "role", "member").header.Get("Roost-Location"); to != consolePath("machines") {
		o.t.Errorf("one who is no longer an admin is sent to %q", to)
	}
	wantRole(client.RoleMember)
	o.admin.post(path+"/role", "role", "admin")
	self.see(path+"/remove", "signs you out")
	self.post(path + "/remove")
	wantRole("")
	o.wantFromConsole("member.remove", "ok", email)
	self.refused(http.StatusUnauthorized, "", "members", "email", email)
	o.admin.refused(http.StatusNotFound, "not a member", path+"/remove")
}
