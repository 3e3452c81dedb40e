package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/roostvm/roost/client"
)

// adminTokenID is the id of admin.token, whose tokens outlast its rotation.
const adminTokenID = "admin"

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "token",
		Aliases: []string{"tokens"},
		Short:   "Make, list and revoke tokens",
		Example: `  roost token create ci --prefix ci- --max-machines 10 --expires 30d
  roost token list
  roost token revoke ci`,
	}
	asGroup(cmd)
	cmd.AddCommand(tokenCreateCommand(), tokenListCommand(), tokenRevokeCommand())
	return cmd
}

// lifetimeFlag is a durationFlag that also counts days.
type lifetimeFlag struct{ durationFlag }

func (l *lifetimeFlag) Set(text string) error {
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		text = fmt.Sprint(24*days, "h")
	}
	if l.durationFlag.Set(text) != nil {
		return errors.New("a lifetime looks like 90m, 12h or 30d")
	}
	return nil
}

func tokenCreateCommand() *cobra.Command {
	var options client.TokenOptions
	var lifetime lifetimeFlag
	cmd := accountCommand(&cobra.Command{
		Use:   "create TOKEN",
		Short: "Make a token with this name, and print its secret",
		Long: `Make a token with this name, and print its secret, which is shown only once.

It can do no more than the token that makes it, and ends when that does: after roost
login, at logout or when the login expires. With --standalone it outlasts its maker.

The actions are read, create, destroy, exec, lifecycle, checkpoint, configure, expose,
policy, visit, images, volumes, tokens, usage, audit, admin and metrics.`,
		Example: `  roost token create ci --standalone --prefix ci- --max-machines 10 --expires 365d
  roost token create agent --label team:web --action read,create,exec,destroy
  roost token create dashboard --role viewer
  roost token create laptop --user dev@example.com`,
		Args: takes("TOKEN"),
	}, func(cmd *cobra.Command, c *client.Client, args []string) (err error) {
		// A shell variable that is not set must not make a token without the limit.
		cmd.Flags().Visit(func(f *pflag.Flag) {
			if v := f.Value.String(); (v == "" || v == "[]") && cmd.LocalFlags().Lookup(f.Name) != nil {
				err = usagef("--%s is empty", f.Name)
			}
		})
		if err != nil {
			return err
		}
		options.Lifetime = time.Duration(lifetime.durationFlag)
		t, err := c.CreateToken(cmd.Context(), args[0], options)
		if err != nil {
			return err
		}
		remark(cmd, "Made token %s (%s) in %s: role %s, limits: %s, expires: %s. Its secret is shown only now.",
			t.Name, t.ID, t.Org, roleOf(t), limitsOfToken(t), expiryOf(t))
		if !t.Standalone && t.MadeBy != adminTokenID {
			notef(cmd, "It ends with the token that made it (%s), also at roost logout. An admin can make one that lasts, with --standalone.", t.MadeBy)
		}
		return showID(cmd, t, t.Secret)
	})
	flags := cmd.Flags()
	flags.StringVar((*string)(&options.Role), "role", "", "its highest `role`: admin, member or viewer (default: its user's, or member)")
	flags.StringVar(&options.Email, "user", "", "make it the token of the member with this `email`")
	flags.StringSliceVar(&options.Actions, "action", nil, "allow only these `actions`; repeat it, or use commas")
	flags.StringVar(&options.Prefix, "prefix", "", "allow only machines, volumes and templates whose names start with this `text`")
	flags.StringArrayVar(&options.Labels, "label", nil, "allow only machines with this `label`, which new ones get; repeat it to require more")
	flags.Var((*countFlag)(&options.MaxMachines), "max-machines", "how many machines it may have at once, forks included")
	flags.Var(&lifetime, "expires", "how long it lasts, such as 12h or 30d (default: as long as its maker)")
	flags.BoolVar(&options.Standalone, "standalone", false, "make it the organization's, so that it outlasts your token and your membership (for admins)")
	flags.BoolVar(&options.Operator, "operator", false, "make it as good as the admin token, in every organization")
	return cmd
}

func roleOf(t client.Token) string {
	if t.Operator {
		return "operator"
	}
	return string(t.Role)
}

func expiryOf(t client.Token) string {
	if t.ExpiresAt.IsZero() {
		return "never"
	}
	return formatTime(t.ExpiresAt)
}

func limitsOfToken(t client.Token) string {
	var limits []string
	if t.Prefix != "" {
		limits = append(limits, "prefix="+t.Prefix)
	}
	for _, label := range t.Labels {
		limits = append(limits, "label="+label)
	}
	if t.MaxMachines > 0 {
		limits = append(limits, fmt.Sprint("max-machines=", t.MaxMachines))
	}
	if !t.AllActions {
		limits = append(limits, "action="+strings.Join(t.Actions, ","))
	}
	return cmp.Or(strings.Join(limits, " "), "none")
}

func tokenListCommand() *cobra.Command {
	return accountCommand(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List your tokens, or as an admin the organization's",
		Example: `  roost token list`,
		Args:    takes(),
	}, func(cmd *cobra.Command, c *client.Client, _ []string) error {
		tokens, err := c.Tokens(cmd.Context())
		if err != nil {
			return err
		}
		header := []string{"ID", "NAME", "USER", "ROLE", "MADE BY", "EXPIRES", "LIMITS"}
		return showList(cmd, tokens, "No tokens. To make one: roost token create TOKEN", header, func(t client.Token) []string {
			if t.Standalone {
				t.MadeBy = "(standalone)"
			}
			return []string{t.ID, t.Name, cmp.Or(t.Email, "-"), roleOf(t), cmp.Or(t.MadeBy, "-"), expiryOf(t), limitsOfToken(t)}
		})
	})
}

func tokenRevokeCommand() *cobra.Command {
	return accountCommand(&cobra.Command{
		Use:     "revoke TOKEN",
		Aliases: []string{"rm"},
		Short:   "End a token, those that it made, and their open connections",
		Long: `End a token, those that it made, and their open connections. Their machines stay.

TOKEN is its id, its secret, or its name if no other has that.`,
		Example: `  roost token revoke ci`,
		Args:    takes("TOKEN"),
	}, func(cmd *cobra.Command, c *client.Client, args []string) error {
		tokens, err := c.Tokens(cmd.Context())
		if err != nil {
			return err
		}
		t, err := pickToken(tokens, client.TokenID(args[0]))
		if err != nil {
			return err
		}
		if err := c.RevokeToken(cmd.Context(), t.ID); err != nil {
			return err
		}
		return done(cmd, struct {
			Revoked string `json:"revoked"`
		}{t.ID}, "Revoked token %s (%s), and any that it made.", t.Name, t.ID)
	})
}

// pickToken does not repeat what was typed, which may be a part of a secret.
func pickToken(tokens []client.Token, typed string) (client.Token, error) {
	if i := slices.IndexFunc(tokens, func(t client.Token) bool { return t.ID == typed }); i >= 0 {
		return tokens[i], nil
	}
	switch named := slices.DeleteFunc(tokens, func(t client.Token) bool { return t.Name != typed }); len(named) {
	case 0:
		return client.Token{}, errors.New("no token in force has that id or name; run: roost token list")
	case 1:
		return named[0], nil
	default:
		return client.Token{}, fmt.Errorf("%d tokens have that name, so none was revoked; give the id, from: roost token list", len(named))
	}
}

func whoAmICommand() *cobra.Command {
	return accountCommand(&cobra.Command{
		Use:     "whoami",
		Short:   "Show whose token this is, and what it may do",
		Example: `  roost whoami`,
		Args:    takes(),
	}, func(cmd *cobra.Command, c *client.Client, _ []string) error {
		t, err := c.WhoAmI(cmd.Context())
		if err != nil {
			return err
		}
		scope := t
		scope.AllActions = true // they have a row of their own
		rows := [][]string{
			{"Server:", c.URL()}, {"Organization:", t.Org}, {"User:", cmp.Or(t.Email, "none")}, {"Token:", t.Name + " (" + t.ID + ")"},
			{"Role:", roleOf(t)}, {"Actions:", cmp.Or(strings.Join(t.Actions, ", "), "none")}, {"Limits:", limitsOfToken(scope)}, {"Expires:", expiryOf(t)},
		}
		if overSSH(cmd) != nil { // which has no URL, and a key for its token
			rows[3][0], rows = "Key:", rows[1:]
		}
		return show(cmd, t, func(w io.Writer) error { return writeTable(w, rows) })
	})
}
