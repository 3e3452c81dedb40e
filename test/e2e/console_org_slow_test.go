//go:build slow

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/roostvm/roost/client"
)

// pickOption chooses an option of a select, as a user does.
func (c consoleTab) pickOption(name, value string) {
	c.t.Helper()
	c.until("the option "+value, fmt.Sprintf(`(select => select && (select.value = %q, select.dispatchEvent(new Event("change", {bubbles: true})), select.value))(
		(document.querySelector("dialog[open]") ?? document).querySelector("select[name=%s]:enabled"))`, value, name))
}

func TestSlowConsoleOrganization(t *testing.T) {
	t.Parallel()
	home := newSSOSite(t)
	s, c := home.as(home.Token, client.WithOrg("acme")), home.openConsole(home.Token)
	for _, page := range [][2]string{
		{"tokens", "No tokens yet"}, {"keys", "NAME--acme@"}, {"members", "No members yet"}, {"connectors", "No connectors yet"}, {"audit", "Way in"},
	} {
		c.open("/console/acme/"+page[0], page[1])
		c.look(page[0] + "-empty")
	}
	browseMembers(s, c)
	browseTokens(s, c)
	browseKeys(s, c)
	browseConnectors(s, c)
	browseAudit(c)
	must(t, s.box("agent-web").Destroy(s.ctx()))
	browseTokensAfterSignOn(home, c)
}

// browseTokensAfterSignOn wants a token to outlast the sign-out unless the form has said otherwise.
func browseTokensAfterSignOn(s ssoSite, c consoleTab) {
	s.providerUp.Store(true)
	c.origin = s.own
	for _, person := range []struct {
		email, told string
		lasts       bool
	}{{"dev@example.com", "It ends when you sign out of this browser. It can last until", false}, {"ops@example.com", "outlasts your sign-in", true}} {
		c.open("/console/acme/tokens", "Sign in")
		s.expect(person.email)
		c.click("Sign in with 127.0.0.1")
		c.click("Token for an agent")
		c.sees(person.told)
		c.look("tokens-new-" + person.email)
		c.fill("name", "agent"+kb.Enter)
		c.sees("It is shown only once")
		agent := s.as(c.eval(`document.querySelector("#secret code").textContent`))
		c.click("Close")
		c.click("Sign out")
		c.sees("With a token")
		if _, err := agent.Client.WhoAmI(s.ctx()); (err == nil) != person.lasts {
			s.t.Errorf("after %s has signed out, their agent gets %v", person.email, err)
		}
	}
}

func browseMembers(s *site, c consoleTab) {
	s.invite("dev@example.com", client.RoleMember)
	s.invite("a.rather.long.address.of.someone.in.finance@accounts.example.com", client.RoleViewer)
	c.click("Members")
	c.click("Add member")
	c.fill("email", "dev@example.com")
	c.click("Admin")
	c.click("Add")
	c.sees("is a member already")
	c.look("members-new")
	c.fill("email", "ops@example.com"+kb.Enter)
	c.sees("Added ops@example.com with the role admin.", "1–3 of 3")
	c.click("Actions for dev@example.com")
	c.look("members")
	c.click("Make a token")
	c.fill("name", "laptop"+kb.Enter)
	c.sees("Made the token laptop", "Member dev@example.com")
	c.click("Close")
}

func browseTokens(s *site, c consoleTab) {
	c.click("Tokens")
	c.click("Token for an agent")
	c.fill("name", "claude")
	c.look("tokens-new")
	c.click("Create")
	c.sees("It is shown only once")
	c.look("tokens-secret")
	agent := s.as(c.eval(`document.querySelector("#secret code").textContent`))
	c.click("Close")
	c.until("the secret to be gone", `!document.body.innerHTML.includes("/roost/")`)

	web := agent.create("agent-web")
	web.want("echo made", "made")
	must(s.t, web.Files().WriteFile(s.ctx(), "/tmp/"+strings.Repeat(markup, 3), nil, 0o644))
	s.refusal(http.StatusForbidden, "agent-")(agent.Client.CreateMachine(s.ctx(), "web", client.MachineOptions{}))
	s.refusal(http.StatusForbidden, "tokens")(agent.Client.CreateToken(s.ctx(), "more", client.TokenOptions{}))
	token, err := agent.Client.WhoAmI(s.ctx())
	must(s.t, err)
	if token.MaxMachines != 10 || token.ExpiresAt.Sub(token.Created).Round(time.Hour) != 720*time.Hour {
		s.t.Errorf("an agent's token is %+v", token)
	}

	brief := s.issue(client.TokenOptions{Email: "dev@example.com", Lifetime: 72 * time.Hour})
	_, err = brief.Client.CreateToken(s.ctx(), markup, client.TokenOptions{TokenLimits: client.TokenLimits{Labels: []string{"preview"}}})
	must(s.t, err)
	c.click("New token")
	c.fill("name", "ci")
	c.pickOption("owner", "standalone")
	c.sees("It has no user")
	c.click("Create")
	c.sees("Member Standalone")
	c.click("Close")
	c.sees(markup, "up to 10 machines")
	c.look("tokens")
	c.click("Actions for test", "#token-"+brief.token.ID)
	c.click("Revoke")
	c.sees("It takes 1 token with it")
	c.look("tokens-revoke")
	c.click("Revoke")
	c.sees("Revoked the token")
	s.refusal(http.StatusUnauthorized, "revoked")(brief.Client.WhoAmI(s.ctx()))
}

func browseKeys(s *site, c consoleTab) {
	public, _ := newKeyPair(s.t)
	c.click("SSH keys")
	c.click("Add key")
	c.fill("public_key", "-----BEGIN OPENSSH PRIVATE KEY")
	c.sees("It was not sent")
	c.until("the field to be empty", `document.querySelector("[name=public_key]").value === ""`)
	c.look("keys-new")
	c.fill("public_key", public+" dev@laptop")
	c.click("Add")
	c.sees("Added the key dev@laptop.")
	public, _ = newKeyPair(s.t)
	_, err := s.Client.AddSSHKey(s.ctx(), public, client.SSHKeyOptions{Name: markup, Email: "dev@example.com", Prefix: "ci-", Lifetime: time.Hour})
	must(s.t, err)
	c.click("SSH keys")
	c.sees(markup)
	c.look("keys")
}

func browseConnectors(s *site, c consoleTab) {
	c.click("Connectors")
	c.click("New connector")
	c.pickOption("provider", "github")
	c.pickOption("kind", "oauth")
	c.sees("/console/acme/connector-callback/github")
	c.pickOption("provider", "anthropic") // which has no OAuth
	c.fill("secret", "sk-ant-example")
	c.fill("prefix", "agent-")
	c.look("connectors-new")
	c.click("Create")
	c.sees("Created the connector anthropic.", "At present agent-web")
	c.click("Edit")
	c.click("Endpoints, variables and description")
	c.fill("allow", "POST /v1/messages"+kb.Enter+"GET /v1/models")
	c.fill("description", markup)
	c.look("connectors-edit")
	c.click("Save")
	c.sees("Allowed POST /v1/messages GET /v1/models", "Variables ANTHROPIC_API_KEY", markup)
	c.look("connector")

	c.click("Connectors")
	c.click("New connector")
	c.pickOption("provider", "custom_api")
	c.fill("name", "wiki")
	c.fill("base_url", "https://wiki.example.com/api")
	c.pickOption("kind", "oauth")
	c.fill("client_id", "roost")
	c.fill("authorize_url", "https://wiki.example.com/ask")
	c.fill("token_url", "https://wiki.example.com/token")
	c.pickOption("admits", "all")
	c.look("connectors-oauth")
	c.click("Create")
	c.sees("It has no token until you authorize it")
	_, err := s.Client.CreateConnector(s.ctx(), client.ConnectorOptions{Provider: "github", ConnectorSecrets: client.ConnectorSecrets{Key: "ghp_example"}})
	must(s.t, err)
	c.click("Connectors")
	c.sees("1–3 of 3")
	c.look("connectors")
	c.open("/console/acme/connector-callback/custom_api?code=granted&state=stale")
	c.click("Finish")
	c.sees("No authorization waits for that state")
	c.look("connectors-callback")
}

func browseAudit(c consoleTab) {
	c.click("Audit log")
	c.sees("file.write agent-web", markup)
	c.look("audit")
	c.fill("operation", "tokens"+kb.Enter)
	c.sees("There is no operation")
	c.pickOption("via", "console")
	c.pickOption("period", "days")
	c.until("the time zone", `document.querySelector("#zone:enabled")?.value`)
	c.fill("operation", "token.create"+kb.Enter)
	c.sees("token.create claude")
	c.until("only what matches", `document.querySelectorAll(".trail tbody tr").length === 3 && location.search.includes("zone=")`)
	c.look("audit-filtered")
	c.click(c.eval(`document.querySelector(".trail tbody tr:nth-child(2) button").ariaLabel`))
	c.sees("max_machines 10", "Way in Console")
	c.look("audit-entry")
	c.click("Close")
	c.click("Clear")
	c.until("the filters to be empty", `[...new FormData(document.querySelector("#audit-filters")).values()].join("") === ""`)
	c.click("agent-web")
	c.sees("Isolation gvisor")
}
