package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func sshKeyCommand() *cobra.Command {
	keys := &cobra.Command{
		Use:     "ssh-key",
		Aliases: []string{"ssh-keys"},
		Short:   "Add, list and delete the keys that SSH lets in",
		Example: `  roost ssh-key add
  roost ssh-key list
  roost ssh-key delete laptop`,
	}
	asGroup(keys)
	keys.AddCommand(sshKeyAddCommand(), sshKeyListCommand(), sshKeyDeleteCommand())
	return keys
}

func sshKeyAddCommand() *cobra.Command {
	var options client.SSHKeyOptions
	var lifetime lifetimeFlag
	cmd := accountCommand(&cobra.Command{
		Use:   "add [FILE...]",
		Short: "Let public keys in, as you",
		Long: `Let public keys in, as you. FILE has one key or several; - is standard input, and a
key's own text does too. Without FILE, it adds each ~/.ssh/id_*.pub.

After roost login, a key lasts as long as your membership. Added with any other
token, it has that token's limits and ends with it.`,
		Example: `  roost ssh-key add
  roost ssh-key add ci.pub --name ci --prefix ci- --expires 30d
  ssh-add -L | roost ssh-key add -
  roost ssh-key add dev.pub --user dev@example.com`,
		Args: func(cmd *cobra.Command, args []string) error {
			// A shell variable that is not set must not add another key, or one without the limit.
			for _, name := range []string{"name", "user", "prefix"} {
				if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
					return usagef("--%s is empty", name)
				}
			}
			switch {
			case slices.Contains(args, ""):
				return usagef("FILE is empty")
			case len(args) == 0 && options.Email != "":
				return usagef("--user needs the FILE with that member's key")
			}
			return nil
		},
	}, func(cmd *cobra.Command, c *client.Client, args []string) error {
		keys, err := keysToAdd(cmd, args)
		if err != nil {
			return err
		}
		if len(keys) > 1 && options.Name != "" {
			return usagef("--name is for one key, and there are %d", len(keys))
		}
		options.Lifetime = time.Duration(lifetime.durationFlag)
		var added []client.SSHKey
		for _, key := range keys {
			k, err := c.AddSSHKey(cmd.Context(), key.Text()+" "+key.Comment, options)
			if err != nil {
				if len(added) > 0 {
					describeAdded(cmd, added)
				}
				return explainOldServer(err)
			}
			added = append(added, k)
		}
		return show(cmd, added, func(io.Writer) error {
			describeAdded(cmd, added)
			suggestSSH(cmd, c, added[0].Org)
			return nil
		})
	})
	cmd.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	// The flag package would repeat a private key's text, which starts like a flag.
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if _, text, ok := strings.Cut(err.Error(), "bad flag syntax: "); ok {
			if _, err := readKeyText(text); err != nil {
				return err
			}
			return usagef("a key in that format goes after --, or in a file")
		}
		return usageError{err}
	})
	flags := cmd.Flags()
	flags.StringVar(&options.Name, "name", "", "its `name` (default: the key's comment)")
	flags.StringVar(&options.Email, "user", "", "make it the key of the member with this `email` (for admins)")
	flags.StringVar(&options.Prefix, "prefix", "", "allow only machines whose names start with this `text`")
	flags.Var(&lifetime, "expires", "how long it lasts, such as 12h or 30d")
	return cmd
}

func describeAdded(cmd *cobra.Command, keys []client.SSHKey) {
	for _, k := range keys {
		verb := "Added key"
		if k.Existed {
			verb = "There already is the key"
		}
		notef(cmd, "%s %s (%s) in %s: role %s, limits: %s, ends: %s.", verb, k.Name, k.Fingerprint, k.Org, k.Role, limitsOfKey(k), endOfKey(k))
	}
}

// suggestSSH says nothing if it cannot ask, since the keys are added all the same.
func suggestSSH(cmd *cobra.Command, c *client.Client, org string) {
	server, err := findSSHServer(cmd.Context(), c)
	if errors.Is(err, errSSHOff) {
		notef(cmd, "But %v.", err)
	} else if err == nil {
		user := "NAME"
		if org != defaultOrg {
			user += "--" + org
		}
		notef(cmd, "Connect with: ssh -p %d %s@%s, or run: roost ssh-config", server.Port, user, server.Host)
		noteLoopback(cmd, c, server)
	}
}

func limitsOfKey(k client.SSHKey) string {
	return limitsOfToken(client.Token{TokenLimits: k.TokenLimits, AllActions: k.AllActions})
}

func endOfKey(k client.SSHKey) string {
	var ends []string
	if !k.ExpiresAt.IsZero() {
		ends = append(ends, formatTime(k.ExpiresAt))
	}
	if k.MadeBy != "" && k.MadeBy != adminTokenID {
		ends = append(ends, "with token "+k.MadeBy)
	}
	return cmp.Or(strings.Join(ends, " or "), "never")
}

func sshKeyListCommand() *cobra.Command {
	return accountCommand(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List your keys, or as an admin the organization's",
		Example: `  roost ssh-key list`,
		Args:    takes(),
	}, func(cmd *cobra.Command, c *client.Client, _ []string) error {
		keys, err := c.SSHKeys(cmd.Context())
		if err != nil {
			return explainOldServer(err)
		}
		header := []string{"ID", "NAME", "USER", "ROLE", "FINGERPRINT", "USED", "ENDS", "LIMITS"}
		return showList(cmd, keys, "No SSH keys. To add yours: roost ssh-key add", header, func(k client.SSHKey) []string {
			used := "never"
			if !k.LastUsed.IsZero() {
				used = formatAge(k.LastUsed)
			}
			return []string{k.ID, k.Name, cmp.Or(k.Email, "-"), string(k.Role), k.Fingerprint, used, endOfKey(k), limitsOfKey(k)}
		})
	})
}

func sshKeyDeleteCommand() *cobra.Command {
	return accountCommand(&cobra.Command{
		Use:     "delete KEY",
		Aliases: []string{"rm"},
		Short:   "Delete a key, and cut its open connections",
		Long: `Delete a key from this organization, and cut its open connections. Machines stay.

KEY is its id, its fingerprint, or its name if no other has that.`,
		Example: `  roost ssh-key delete laptop`,
		Args:    takes("KEY"),
	}, func(cmd *cobra.Command, c *client.Client, args []string) error {
		keys, err := c.SSHKeys(cmd.Context())
		if err != nil {
			return explainOldServer(err)
		}
		k, err := pickSSHKey(keys, args[0])
		if err != nil {
			return err
		}
		if err := c.DeleteSSHKey(cmd.Context(), k.ID); err != nil {
			return err
		}
		return done(cmd, struct {
			Deleted string `json:"deleted"`
		}{k.ID}, "Deleted key %s (%s).", k.Name, k.Fingerprint)
	})
}

// pickSSHKey looks at names last, since a name can be made to look like another's id.
func pickSSHKey(keys []client.SSHKey, typed string) (client.SSHKey, error) {
	fingerprint := "SHA256:" + strings.TrimRight(strings.TrimPrefix(strings.TrimSpace(typed), "SHA256:"), "=")
	if i := slices.IndexFunc(keys, func(k client.SSHKey) bool { return k.ID == typed || k.Fingerprint == fingerprint }); i >= 0 {
		return keys[i], nil
	}
	switch named := slices.DeleteFunc(keys, func(k client.SSHKey) bool { return k.Name != typed }); len(named) {
	case 0:
		return client.SSHKey{}, errors.New("no key has that id, fingerprint or name; run: roost ssh-key list")
	case 1:
		return named[0], nil
	default:
		return client.SSHKey{}, fmt.Errorf("%d keys have that name, so none was deleted; give the id, from: roost ssh-key list", len(named))
	}
}
