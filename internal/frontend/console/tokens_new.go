package console

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/frontend/console/ui"
)

// What the form suggests for an agent.
const (
	agentPrefix   = "agent-"
	agentMachines = 10
	agentLifetime = "720h"
)

// agentActions leave out those that let anything out of a machine or into it, and tokens.
var agentActions = []auth.Action{auth.Read, auth.Create, auth.Destroy, auth.Exec, auth.Lifecycle, auth.Checkpoint, auth.Configure, auth.Visit}

type actionChoice struct {
	action auth.Action
	allows string
}

var actionChoices = []actionChoice{
	{auth.Read, "See machines from outside"},
	{auth.Create, "Make machines and forks"},
	{auth.Destroy, "Delete machines"},
	{auth.Exec, "Commands, files, services"},
	{auth.Lifecycle, "Wake, pause and stop"},
	{auth.Checkpoint, "Checkpoint and restore"},
	{auth.Configure, "Labels and sizes"},
	{auth.Visit, "Open private URLs"},
	{auth.Expose, "Share URLs and ports"},
	{auth.Policy, "Egress and privileges"},
	{auth.Images, "Make and delete images"},
	{auth.Volumes, "Make and attach volumes"},
	{auth.Issue, "Make tokens and keys"},
	{auth.Usage, "See what was used"},
	{auth.Audit, "Read the audit log"},
	{auth.Admin, "Members and connectors"},
	{auth.Metrics, "The server's metrics"},
}

// The choices of whose a token is.
const (
	ownedByMaker  = "maker"
	ownedByOrg    = "standalone"
	ownedByMember = "member"
)

var credentialLifetimes = []ui.Option{
	{Value: "1h", Text: "In 1 hour"}, {Value: "24h", Text: "In 1 day"}, {Value: "168h", Text: "In 7 days"},
	{Value: agentLifetime, Text: "In 30 days"}, {Value: "2160h", Text: "In 90 days"}, {Value: "8760h", Text: "In 1 year"},
}

// lifetimesWithin returns the lifetimes that can be had from a maker with this expiry.
func lifetimesWithin(expires time.Time) []ui.Option {
	if expires.IsZero() {
		return append([]ui.Option{{Text: "Never"}}, credentialLifetimes...)
	}
	return append([]ui.Option{{Text: "With this sign-in"}}, slices.DeleteFunc(slices.Clone(credentialLifetimes), func(o ui.Option) bool {
		lifetime, _ := time.ParseDuration(o.Value) // they are constants
		return lifetime >= time.Until(expires)
	})...)
}

// tokenForm is what the dialog for a new token begins with.
type tokenForm struct {
	maker                                         client.Token
	title, owner, email, role, prefix, max, lasts string
	// actions is empty for all of the role's.
	actions []auth.Action
}

// endsAtSignOut reports whether the visitor's token was made for this browser, so that
// all that hangs on it ends when they sign out.
func (r request) endsAtSignOut() bool {
	return slices.ContainsFunc(r.console.sessionsOf(r), func(g *auth.Grant) bool {
		return g.Org == r.principal.Org && r.console.Grants.OfMember(g)
	})
}

// makesStandalone reports whether the API would let a token make a standalone one.
func makesStandalone(t client.Token) bool {
	unlimited := t.Role == client.RoleAdmin && t.AllActions && len(scopeTags(t.TokenLimits)) == 0
	ofSignIn := t.MadeBy == "" && t.UserID != ""
	return unlimited && (t.UserID != "" || t.Operator) && (t.ExpiresAt.IsZero() || ofSignIn)
}

func newTokenForm(maker client.Token, email string, forAgent bool) tokenForm {
	t := tokenForm{maker: maker, title: "New token", owner: ownedByMaker, email: email, prefix: maker.Prefix}
	if email != "" {
		t.owner = ownedByMember
	} else if makesStandalone(maker) && !maker.ExpiresAt.IsZero() {
		t.owner = ownedByOrg // or it would end with a sign-in, within days
	}
	if forAgent {
		t.title, t.role, t.lasts, t.actions = "New token for an agent", string(client.RoleMember), agentLifetime, agentActions
		t.prefix, t.max = cmp.Or(maker.Prefix, agentPrefix), strconv.Itoa(min(agentMachines, cmp.Or(maker.MaxMachines, agentMachines)))
	}
	return t
}

func (t tokenForm) owners(r request) []ui.Option {
	owners := []ui.Option{{Value: ownedByMaker, Text: "Nobody in particular"}}
	if t.maker.Email != "" {
		owners[0].Text = "You"
	}
	if makesStandalone(t.maker) {
		owners = append(owners, ui.Option{Value: ownedByOrg, Text: "The organization (standalone)"})
	}
	if r.may(auth.Admin) {
		owners = append(owners, ui.Option{Value: ownedByMember, Text: "A member"})
	}
	return owners
}

// roles are those up to the maker's own.
func (t tokenForm) roles() []ui.Option {
	roles := []ui.Option{{Text: "Its user's, or member"}}
	for _, c := range roleChoices {
		if roles = append(roles, ui.Option{Value: string(c.role), Text: c.title}); c.role == t.maker.Role {
			break
		}
	}
	return roles
}

func (t tokenForm) allows() string {
	if len(t.actions) == 0 {
		return "all"
	}
	return "some"
}

func askNewToken(w http.ResponseWriter, r request) error {
	maker, err := r.api.WhoAmI(r.Context())
	if err != nil {
		return err
	}
	f := r.form()
	return show(w, r, newTokenDialog(r, newTokenForm(maker, f.text("email"), f.text("for") == "agent")))
}

func createToken(w http.ResponseWriter, r request) error {
	f := r.form()
	options := client.TokenOptions{
		Role: client.Role(f.text("role")), Standalone: f.text("owner") == ownedByOrg, Email: f.text("email"),
		Lifetime: f.duration("expires", "the expiry"),
		TokenLimits: client.TokenLimits{
			Actions: f.values["action"], Prefix: f.text("prefix"), Labels: f.words("labels"), MaxMachines: f.count("max_machines", "the most machines"),
		},
	}
	switch {
	case f.text("name") == "":
		f.fail("give the token a name, by which you will know it in the list and the audit log")
	case f.text("allows") == "some" && len(options.Actions) == 0:
		f.fail("tick at least one action, or allow all of the role's")
	case f.text("owner") == ownedByMember && options.Email == "":
		f.fail("give the email address of the member whose token it is")
	}
	if f.err != nil {
		return f.err
	}
	t, err := r.api.CreateToken(r.Context(), f.text("name"), options)
	if err != nil {
		return err
	}
	return show(w, r, tokenSecretSheet(r, t))
}

// mcpSettings are in the form that most clients' settings files have.
func mcpSettings(server, secret string) string {
	return fmt.Sprintf(`{"mcpServers": {"roost": {
  "type": "http",
  "url": %q,
  "headers": {"Authorization":
    %q}
}}}`, server+"/mcp", "Bearer "+secret)
}
