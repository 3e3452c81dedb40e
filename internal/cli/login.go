package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/config"
)

// loginReport is what "login --json" prints.
type loginReport struct {
	URL string `json:"url"`
	client.Token
	File string `json:"file"`
}

// loginServer returns the settings, with the server whose login is meant as their URL.
func loginServer(cmd *cobra.Command, args []string) (asked config.Asked, credentials *config.Credentials, err error) {
	if asked, err = config.Ask(cmd.Flags()); err != nil {
		return asked, nil, err
	}
	if credentials, err = config.ReadCredentials(); err != nil {
		return asked, nil, err
	}
	if len(args) > 0 {
		asked.URL = args[0]
	}
	if asked.URL, err = config.ServerURL(asked.Server(credentials)); err != nil {
		return asked, nil, usageError{err}
	}
	return asked, credentials, nil
}

func loginCommand() *cobra.Command {
	var withToken, noBrowser bool
	cmd := &cobra.Command{
		Use:   "login [URL]",
		Short: "Sign in to a server, and keep a token for later commands",
		Long: `Sign in to a server, and keep a token for later commands.

It shows a link and a code. Open the link in any browser, on any computer, sign in,
and type the code. Without URL, it is the server of your latest login, or this host's.`,
		Example: `  roost login https://roost.example.com
  roost login --org acme
  roost login --with-token https://roost.example.com < token.txt`,
		Args: mayTake("URL"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("token") {
				return usagef("login takes a token on standard input, with --with-token")
			}
			asked, credentials, err := loginServer(cmd, args)
			if err != nil {
				return err
			}
			if err := credentials.Save(); err != nil { // before there is a token to lose
				return err
			}
			if config.InTheClear(asked.URL) {
				notef(cmd, "Warning: %s is plain HTTP, so your token will cross the network in the clear.", asked.URL)
			}
			login := config.Login{URL: asked.URL, Pasted: withToken}
			if withToken {
				login.Token, err = readToken(cmd)
			} else {
				login.Token, err = approveInBrowser(cmd, asked.Endpoint, !noBrowser)
			}
			if err != nil {
				return err
			}
			return keepLogin(cmd, login, asked.Org)
		},
	}
	cmd.Flags().BoolVar(&withToken, "with-token", false, "keep a token from standard input, in place of signing in")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "print the link, and do not open it")
	return withJSON(cmd)
}

func readToken(cmd *cobra.Command) (string, error) {
	source := cmd.InOrStdin()
	if isTerminal(os.Stdin) {
		typed, err := askHidden(cmd, "Token")
		if err != nil {
			return "", err
		}
		source = strings.NewReader(typed)
	}
	token, err := config.ReadSecret(source)
	if err != nil {
		return "", fmt.Errorf("standard input %w; give it the token alone", err)
	}
	return token, nil
}

func approveInBrowser(cmd *cobra.Command, server config.Endpoint, open bool) (token string, _ error) {
	c, err := client.New(server.URL, "")
	if err != nil {
		return "", err
	}
	pending, err := c.StartLogin(cmd.Context(), client.LoginOptions{Device: deviceName(), Org: server.Org})
	if errors.Is(err, client.ErrUnauthorized) || errors.Is(err, client.ErrNotFound) {
		return "", fmt.Errorf("%s has no login; check the URL, or for an older server set ROOST_URL and ROOST_TOKEN", server.URL)
	} else if err != nil {
		return "", err
	}
	notef(cmd, "Open %s and type this code:\n\n    %s\n\nWaiting for you to approve it there...", plain(pending.URL), plain(pending.Code))
	if open {
		openBrowser(pending.URL)
	}
	login, err := c.AwaitLogin(cmd.Context(), pending)
	return login.Token, err
}

// deviceName is this host's name, as far as a server takes it.
func deviceName() string {
	host, _ := os.Hostname() // the server has a word for none
	host = strings.Map(func(r rune) rune {
		if strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789-_.", r) {
			return r
		}
		return -1
	}, strings.ToLower(host))
	return host[:min(len(host), 63)]
}

// keepLogin saves a token once its server has accepted it.
func keepLogin(cmd *cobra.Command, login config.Login, org string) error {
	c, err := client.New(login.URL, login.Token, client.WithOrg(org))
	if err != nil {
		return err
	}
	who, err := c.WhoAmI(cmd.Context())
	if errors.Is(err, client.ErrUnauthorized) {
		return fmt.Errorf("%s does not accept that token (%s), so it was not kept", login.URL, err.Error())
	} else if err != nil {
		return err
	}
	login.Org, login.Operator, login.ExpiresAt = who.Org, who.Operator, who.ExpiresAt
	credentials, err := config.ReadCredentials() // another login may have ended meanwhile
	if err != nil {
		return err
	}
	replaced, err := credentials.Keep(login)
	if err != nil {
		return err
	}
	err = show(cmd, loginReport{login.URL, who, credentials.Path}, func(io.Writer) error {
		until := ""
		if !who.ExpiresAt.IsZero() {
			until = ", until " + formatTime(who.ExpiresAt)
		}
		notef(cmd, "Logged in to %s as %s, %s in %s%s.", login.URL, cmp.Or(who.Email, "the token "+who.Name), who.Role, who.Org, until)
		return nil
	})
	// Revoking it would end the tokens and share links that it made.
	if replaced.Token != "" && replaced.Token != login.Token && !replaced.Pasted && !replaced.Expired() {
		notef(cmd, "The token of your earlier login lasts until %s. To end it now: roost token revoke %s",
			formatTime(replaced.ExpiresAt), client.TokenID(replaced.Token))
	}
	explainPrecedence(cmd, login)
	return err
}

// explainPrecedence says so if the next command would not use a login.
func explainPrecedence(cmd *cobra.Command, login config.Login) {
	asked, err := config.Ask(cmd.Flags())
	if err != nil {
		return
	}
	switch next, _ := asked.Resolve(); { // one that fails does not use it either
	case next.Token == login.Token && config.SameServer(next.URL, login.URL):
	case asked.Token != "":
		notef(cmd, "ROOST_TOKEN, or the token in the config file, comes before a login. Unset it to use this one.")
	default:
		notef(cmd, "Commands here do not use this login by themselves, since %s comes first. To use it, set ROOST_URL=%s",
			cmp.Or(asked.URL, "this host's server"), login.URL)
	}
}

// tokenHint is the way forward from a 401, which depends on where the token came from.
func tokenHint(cmd *cobra.Command) string {
	asked, _ := config.Ask(cmd.Flags()) // the command has just read the same
	switch used, _ := asked.Resolve(); {
	case used.FromLogin:
		return "Your login has ended. Run: roost login " + plain(used.URL)
	case asked.Token != "":
		return "The token comes from --token, ROOST_TOKEN or the config file. Set a valid one, or unset it and run: roost login " + plain(used.URL)
	}
	return "admin.token in the data directory is not this server's. Set ROOST_TOKEN, or to get a new admin token run: roost up"
}
