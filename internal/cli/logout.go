package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/config"
)

const logoutTimeout = 30 * time.Second

// logoutReport is an item of what "logout --json" prints.
type logoutReport struct {
	URL string `json:"url"`
	Org string `json:"organization"`
	// Revoked is false for a token that is still valid.
	Revoked bool `json:"revoked"`
}

func logoutCommand() *cobra.Command {
	var keepToken bool
	cmd := &cobra.Command{
		Use:   "logout [URL]",
		Short: "Revoke the token of a login, and forget it",
		Long: `Revoke the token of a login, and forget it. The tokens and share links that it made end with it.

Without URL, it is the server of your latest login. Without --org, it is each of your logins there.`,
		Example: `  roost logout
  roost logout https://roost.example.com --org acme
  roost logout --keep-token`,
		Args: mayTake("URL"),
		RunE: func(cmd *cobra.Command, args []string) error {
			asked, credentials, err := loginServer(cmd, args)
			if err != nil {
				return err
			}
			logins := slices.DeleteFunc(credentials.For(asked.URL), func(l config.Login) bool { return asked.Org != "" && l.Org != asked.Org })
			if len(logins) == 0 {
				return errNoLogin(asked, credentials)
			}
			var reports []logoutReport
			for _, login := range logins {
				report := logoutReport{URL: login.URL, Org: login.Org}
				if !keepToken {
					if report.Revoked, err = revokeLogin(cmd.Context(), login); err != nil {
						return fmt.Errorf("%s\nThe login to %s is kept, since its token may still be valid. To forget it anyway, add --keep-token", err.Error(), login.Org)
					}
				}
				if err := credentials.Forget(login); err != nil {
					return err
				}
				reports = append(reports, report)
			}
			return show(cmd, reports, func(io.Writer) error {
				for _, r := range reports {
					fate := "The token was not revoked."
					if r.Revoked {
						fate = "The token is revoked, with any tokens and share links that it made."
					}
					notef(cmd, "Logged out of %s at %s. %s", r.Org, r.URL, fate)
				}
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&keepToken, "keep-token", false, "forget the login, and leave its token valid")
	return withJSON(cmd)
}

func errNoLogin(asked config.Asked, credentials *config.Credentials) error {
	if len(credentials.Logins) == 0 {
		return errors.New("you are not logged in to any server")
	}
	text := "there is no such login to " + asked.URL + "; these would work:"
	for _, l := range credentials.Logins {
		text += fmt.Sprintf("\n  roost logout %s --org %s", l.URL, l.Org)
	}
	return errors.New(text)
}

// revokeLogin reports whether the token is no longer valid. The admin token stays so.
func revokeLogin(ctx context.Context, login config.Login) (revoked bool, _ error) {
	c, err := client.New(login.URL, login.Token)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, logoutTimeout)
	defer cancel()
	switch err := c.RevokeOwnToken(ctx); {
	case err == nil, errors.Is(err, client.ErrUnauthorized):
		return true, nil
	case errors.Is(err, client.ErrConflict):
		return false, nil
	default:
		return false, err
	}
}
