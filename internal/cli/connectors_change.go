package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/config"
)

var connectorPresets = []string{"anthropic", "github", "openai", "slack"}

// connectorFlags are those that create and update share.
type connectorFlags struct {
	*pflag.FlagSet
	policy                  client.ConnectorPolicy
	env                     []string
	description             string
	secretFile, refreshFile string
}

func addConnectorFlags(flags *pflag.FlagSet) *connectorFlags {
	f := &connectorFlags{FlagSet: flags}
	flags.SortFlags = false
	flags.BoolVar(&f.policy.AllowAll, "all", false, "admit every machine")
	flags.StringVar(&f.policy.NamePrefix, "prefix", "", "admit the machines whose names start with this `text`")
	flags.StringArrayVar(&f.policy.Labels, "label", nil, "admit the machines that have this `label`; repeat to ask for several")
	flags.StringSliceVar(&f.policy.Methods, "method", nil, "allow only these `methods`")
	flags.StringArrayVar(&f.policy.Allowed, "allow", nil, "allow only this `endpoint`, as in '/repos/acme/*' or 'POST /graphql'; repeat for more")
	flags.StringArrayVar(&f.policy.Blocked, "block", nil, "refuse this `endpoint`, whatever is allowed; repeat for more")
	flags.StringSliceVar(&f.env, "env", nil, "`variables` that get the placeholder, or '' for none (default: the provider's)")
	flags.StringVar(&f.description, "description", "", "`text` that tells machines what it is for")
	flags.StringVar(&f.secretFile, "secret-file", "", "read the secret from this `file`; - is standard input")
	flags.StringVar(&f.refreshFile, "refresh-token-file", "", "read an OAuth refresh token from this `file`")
	return f
}

// list returns a flag's values without the empty ones, or old if it was not given.
func (f *connectorFlags) list(name string, values, old []string) []string {
	if !f.Changed(name) {
		return old
	}
	return slices.DeleteFunc(append([]string{}, values...), func(s string) bool { return s == "" })
}

// over lays the flags that were given over a policy.
func (f *connectorFlags) over(p client.ConnectorPolicy) (_ client.ConnectorPolicy, changed bool, _ error) {
	p.Labels, p.Methods = f.list("label", f.policy.Labels, p.Labels), f.list("method", f.policy.Methods, p.Methods)
	p.Allowed, p.Blocked = f.list("allow", f.policy.Allowed, p.Allowed), f.list("block", f.policy.Blocked, p.Blocked)
	if f.Changed("prefix") {
		p.NamePrefix = f.policy.NamePrefix
	}
	narrows := f.policy.NamePrefix != "" || len(f.list("label", f.policy.Labels, nil)) > 0
	switch {
	case f.policy.AllowAll && narrows:
		return p, false, usagef("--all admits every machine, so it cannot go with --prefix or --label")
	case f.policy.AllowAll:
		p.AllowAll, p.NamePrefix, p.Labels = true, "", nil
	case narrows || f.Changed("all"):
		p.AllowAll = false
	}
	return p, slices.ContainsFunc([]string{"all", "prefix", "label", "method", "allow", "block"}, f.Changed), nil
}

// secrets reads the main secret, if it is wanted, and the refresh token. The main one
// of an OAuth connector is its client secret.
func (f *connectorFlags) secrets(cmd *cobra.Command, wanted, oauth bool) (s client.ConnectorSecrets, err error) {
	switch {
	case wanted && oauth:
		s.ClientSecret, err = readConnectorSecret(cmd, "Client secret", f.secretFile)
	case wanted:
		s.Key, err = readConnectorSecret(cmd, "Secret", f.secretFile)
	}
	if err == nil && f.refreshFile != "" {
		s.RefreshToken, err = readConnectorSecret(cmd, "Refresh token", f.refreshFile)
	}
	return s, err
}

func readConnectorSecret(cmd *cobra.Command, what, file string) (string, error) {
	var from io.Reader
	source := "standard input"
	switch {
	case file != "" && file != "-":
		opened, err := os.Open(file)
		if err != nil {
			// The secret itself may have been given for the file's name.
			return "", fmt.Errorf("the file of the %s cannot be opened: %w", strings.ToLower(what), err.(*os.PathError).Err) //nolint:errorlint // as os.Open promises
		}
		defer opened.Close()
		from, source = opened, file
	case isTerminal(os.Stdin):
		typed, err := askHidden(cmd, what)
		if err != nil {
			return "", err
		}
		from, source = strings.NewReader(typed), "what was typed"
	default:
		from = cmd.InOrStdin()
	}
	secret, err := config.ReadSecret(from)
	if err != nil {
		return "", fmt.Errorf("no %s: %s %w", strings.ToLower(what), source, err)
	}
	return secret, nil
}

// takesNoSecret is takes("CONNECTOR"), but does not repeat a second argument.
func takesNoSecret(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return usagef("a secret is never an argument, where other users and the shell's history would see it; pipe it in, or use --secret-file")
	}
	return takes("CONNECTOR")(cmd, args)
}

func connectorCreateCommand() *cobra.Command {
	var (
		o      client.ConnectorOptions
		oauth  client.ConnectorOAuth
		public bool
	)
	cmd := &cobra.Command{
		Use:   "create CONNECTOR",
		Short: "Store a credential for machines to use",
		Long: `Store a credential for machines to use.

The names anthropic, github, openai and slack imply their provider. Any other API
needs --base-url. The secret comes from --secret-file, a prompt or standard input.
No machine is admitted without --all, --prefix or --label.`,
		Example: `  roost connector create github --label ci
  roost connector create claude --provider anthropic --prefix agent- --secret-file key.txt
  roost connector create tickets --base-url https://api.example.com/v2 --header X-Api-Key --env TICKETS_KEY --all
  roost connector create forge --base-url https://git.example.com --basic oauth2 --all
  roost connector create slack --client-id 123.456 --scope chat:write --all`,
		Args:              takesNoSecret,
		ValidArgsFunction: cobra.FixedCompletions(connectorPresets, cobra.ShellCompDirectiveNoFileComp),
	}
	f := addConnectorFlags(cmd.Flags())
	f.StringVar(&o.Provider, "provider", "", "anthropic, github, openai or slack")
	f.StringVar(&o.BaseURL, "base-url", "", "the API's `URL`; {token} in its path puts the secret there")
	f.StringVar(&o.Header, "header", "", "send the secret in the header of this `name` (default: Authorization, after Bearer)")
	f.StringVar(&o.Prefix, "header-prefix", "", "`word` before the secret in the header")
	f.StringVar(&o.User, "basic", "", "send it as this `user`'s password; with '', as the user")
	f.StringVar(&o.Parameter, "query", "", "send it in the query parameter of this `name`")
	f.StringVar(&oauth.ClientID, "client-id", "", "use OAuth, with the application of this `id`; the secret is then its client secret")
	f.BoolVar(&public, "public-client", false, "the OAuth application has no client secret")
	f.StringVar(&oauth.AuthorizeURL, "authorize-url", "", "OAuth's authorization `URL` (default: the provider's)")
	f.StringVar(&oauth.TokenURL, "token-url", "", "OAuth's token `URL` (default: the provider's)")
	f.StringSliceVar(&oauth.Scopes, "scope", nil, "OAuth `scopes` to ask for (default: the provider's)")
	cmd.MarkFlagsMutuallyExclusive("header", "basic", "query")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		o.Name, o.Description, o.Env = args[0], f.description, f.list("env", f.env, nil)
		if name := strings.ToLower(o.Name); slices.Contains(connectorPresets, name) {
			o.Provider = cmp.Or(o.Provider, name)
		}
		if f.Changed("basic") {
			o.Method = "basic"
		}
		switch {
		case o.Provider == "" && o.BaseURL == "":
			return usagef("give --provider (%s), or --base-url for any other API", strings.Join(connectorPresets, ", "))
		case slices.Contains(slices.Concat(f.policy.Labels, f.policy.Allowed, f.policy.Blocked), ""),
			f.Changed("prefix") && f.policy.NamePrefix == "", f.Changed("method") && len(f.list("method", f.policy.Methods, nil)) == 0:
			return usagef("a prefix, label, method or endpoint is empty, and would limit nothing; give it a value, or leave its flag out")
		case public && f.secretFile != "":
			return usagef("--public-client has no client secret, so it cannot go with --secret-file")
		case oauth.ClientID != "":
			o.OAuth = &oauth
		case slices.ContainsFunc([]string{"public-client", "authorize-url", "token-url", "scope", "refresh-token-file"}, f.Changed):
			return usagef("OAuth needs --client-id")
		}
		if o.Policy, _, err = f.over(client.ConnectorPolicy{}); err != nil {
			return err
		}
		c, err := connect(cmd)
		if err != nil {
			return err
		}
		if o.ConnectorSecrets, err = f.secrets(cmd, !public, o.OAuth != nil); err != nil {
			return err
		}
		made, err := c.CreateConnector(cmd.Context(), o)
		if err != nil {
			return err
		}
		return reportConnector(cmd, "Created", made)
	}
	return withJSON(cmd)
}

func reportConnector(cmd *cobra.Command, verb string, c client.Connector) error {
	next := "Machines: " + admittedMachines(c.Policy) + "."
	switch p := c.Policy; {
	case c.Status == "pending":
		next = "To give it a token: roost connector authorize " + c.Name
	case !p.AllowAll && p.NamePrefix == "" && len(p.Labels) == 0:
		next = "It admits no machine. To admit some: roost connector update " + c.Name + " --label LABEL"
	}
	return done(cmd, c, "%s connector %s, for %s. %s", verb, c.Name, strings.Join(c.Hosts, ", "), next)
}

func connectorUpdateCommand() *cobra.Command {
	var newSecret bool
	cmd := &cobra.Command{
		Use:   "update CONNECTOR",
		Short: "Change a connector's policy, or replace its secret",
		Long: `Change a connector's policy, or replace its secret.

A flag replaces that part of the policy, and '' empties it. The change applies at
once, and cuts the requests that it forbids.`,
		Example: `  roost connector update github --method GET --block '/repos/acme/payroll/*'
  roost connector update github --allow ''
  roost connector update anthropic --new-secret < key.txt`,
		Args:              takesNoSecret,
		ValidArgsFunction: completeConnector,
	}
	f := addConnectorFlags(cmd.Flags())
	f.BoolVar(&newSecret, "new-secret", false, "replace the secret with one from a prompt or standard input")
	cmd.RunE = onConnector(func(cmd *cobra.Command, c *client.Client, old client.Connector) error {
		u := client.ConnectorUpdate{Env: f.list("env", f.env, nil)}
		policy, changed, err := f.over(old.Policy)
		if err != nil {
			return err
		} else if changed {
			u.Policy = &policy
		}
		if f.Changed("description") {
			u.Description = &f.description
		}
		if u.ConnectorSecrets, err = f.secrets(cmd, newSecret || f.secretFile != "", old.OAuth != nil); err != nil {
			return err
		}
		if u.Policy == nil && u.Description == nil && u.Env == nil && u.ConnectorSecrets == (client.ConnectorSecrets{}) {
			return usagef("nothing to change; give a part of the policy, or --new-secret")
		}
		updated, err := c.UpdateConnector(cmd.Context(), old.ID, u)
		if err != nil {
			return err
		}
		return reportConnector(cmd, "Updated", updated)
	})
	return withJSON(cmd)
}
