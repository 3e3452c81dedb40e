package cli

import (
	"errors"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

// urlFlags are those of "roost url". All but port choose what it does.
type urlFlags struct {
	public, private, shares bool
	share                   durationFlag
	revoke, access          string
	port                    countFlag
}

func urlCommand() *cobra.Command {
	var f urlFlags
	cmd := &cobra.Command{
		Use:   "url NAME",
		Short: "Print a machine's URL, make it public or private, or share it",
		Long: `Print a machine's URL, make it public or private, or share it for a time.

The URL leads to the service that has an HTTP port, or else to port 8080, and a
request wakes the machine. Every other port has a URL too, which is never public.`,
		Example: `  roost url web
  roost url web --public
  roost url web --port 5173 --share 1h
  roost url web --shares
  roost url web --revoke all`,
		Args:    takes("NAME"),
		PreRunE: func(cmd *cobra.Command, _ []string) error { return f.check(cmd) },
		RunE:    onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error { return f.run(cmd, m) }),
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.public, "public", false, "let anyone use the main URL")
	flags.BoolVar(&f.private, "private", false, "ask for a token, a sign-in or a share link again")
	flags.StringVar(&f.access, "private-access", "", "`who` opens its private URLs: admins, members, or with viewers org_users")
	flags.Var(&f.share, "share", "print a link that works for this long")
	flags.BoolVar(&f.shares, "shares", false, "list the share links in force")
	flags.StringVar(&f.revoke, "revoke", "", "end the share link with this `id`, or all")
	flags.Var(&f.port, "port", "print or share the URL of this port")
	return withJSON(cmd)
}

func (f *urlFlags) check(cmd *cobra.Command) error {
	var chosen []string
	for _, name := range []string{"public", "private", "private-access", "share", "shares", "revoke"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed {
			if value := flag.Value.String(); value == "" || value == "false" {
				return usagef("--%s=%s asks for nothing", name, value)
			}
			chosen = append(chosen, "--"+name)
		}
	}
	switch {
	case len(chosen) > 1:
		return usagef("%s and %s do not go together", chosen[0], chosen[1])
	case f.port > math.MaxUint16:
		return usagef("--port must be from 1 to %d", math.MaxUint16)
	case f.port != 0 && f.public:
		return usagef("only the main URL can be public; open another port with --share")
	case f.port != 0 && len(chosen) == 1 && f.share == 0:
		return usagef("--port and %s do not go together", chosen[0])
	}
	return nil
}

func (f *urlFlags) run(cmd *cobra.Command, m *client.Machine) (err error) {
	var info client.MachineInfo
	switch {
	case f.share != 0:
		return createShare(cmd, m, client.ShareOptions{Duration: time.Duration(f.share), Port: int(f.port)})
	case f.shares:
		return listShares(cmd, m)
	case f.revoke != "":
		return revokeShares(cmd, m, f.revoke)
	case f.public:
		info, err = m.SetURLAuth(cmd.Context(), client.URLPublic)
	case f.private:
		info, err = m.SetURLAuth(cmd.Context(), client.URLPrivate)
	case f.access != "":
		info, err = m.SetURLSettings(cmd.Context(), client.URLSettings{PrivateAccess: f.access})
	default:
		info, err = m.Info(cmd.Context())
	}
	if err != nil {
		return err
	}
	if info.URL == "" {
		return errors.New("this server is too old to give machines URLs; upgrade it")
	}
	result := struct {
		URL    string `json:"url"`
		Public bool   `json:"public"`
	}{info.PortURL(int(f.port)), info.URLSettings.Auth == client.URLPublic && f.port == 0}
	if err := showID(cmd, result, result.URL); err != nil {
		return err
	}
	if result.Public {
		remark(cmd, "It is public: anyone who can reach the server can use it.")
		return nil
	}
	shares, err := m.Shares(cmd.Context())
	switch {
	case lostAccess(err): // the links are for those who may make them
		remark(cmd, "It is private.")
	case len(shares) > 0:
		remark(cmd, "It is private, but share links are in force. To list them: roost url %s --shares", m.Name())
	default:
		remark(cmd, "It is private: sign in from a browser, or send the token.")
		return err
	}
	return nil
}

func createShare(cmd *cobra.Command, m *client.Machine, options client.ShareOptions) error {
	share, err := m.CreateShare(cmd.Context(), options)
	if err != nil {
		return err
	}
	err = showID(cmd, share, share.Link)
	remark(cmd, "It works until %s. To end it sooner: roost url %s --revoke %s", formatTime(share.Expires), m.Name(), share.ID)
	return err
}

func listShares(cmd *cobra.Command, m *client.Machine) error {
	shares, err := m.Shares(cmd.Context())
	if err != nil {
		return err
	}
	none := "No share links. To make one: roost url " + m.Name() + " --share 1h"
	return showList(cmd, shares, none, []string{"ID", "URL", "CREATED", "EXPIRES"}, func(s client.Share) []string {
		return []string{s.ID, s.URL, formatTime(s.Created), formatTime(s.Expires)}
	})
}

func revokeShares(cmd *cobra.Command, m *client.Machine, which string) error {
	return revokeLinks(cmd, which, m.Name()+" has no share links.", m.Shares, func(s client.Share) string { return s.ID }, m.RevokeShare)
}
