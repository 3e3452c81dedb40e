package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

// maxPassword has room for a cloud's key file, which some registries take as one.
const maxPassword = 64 << 10

func imagePullCommand() *cobra.Command {
	var (
		options       client.PullOptions
		username      string
		passwordStdin bool
	)
	cmd := withJSON(&cobra.Command{
		Use:   "pull REF",
		Short: "Make an image from one in a container registry",
		Long: `Make an image from one in a container registry. REF is written as for docker pull.

Without --username, the credentials are those of docker login on this computer,
if it has any for that registry. The server uses them for this pull, and does not keep them.`,
		Example: `  roost image pull alpine:3.20
  roost image pull registry.example/team/app:1 --name app
  echo "$TOKEN" | roost image pull registry.example/team/app:1 --username ci --password-stdin`,
		Args: takes("REF"),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, args []string) (err error) {
			if username == "" && !passwordStdin {
				options.Credentials = savedCredentials(cmd, args[0])
			} else if options.Credentials, err = givenCredentials(cmd, username, passwordStdin); err != nil {
				return err
			}
			options.Progress = progressOf(cmd)
			img, err := c.PullImage(cmd.Context(), args[0], options)
			if err != nil {
				return err
			}
			return imageReady(cmd, img)
		}),
	})
	cmd.Flags().StringVar(&options.Name, "name", "", "name of the new image (default REF)")
	cmd.Flags().StringVarP(&username, "username", "u", "", "user at the registry")
	cmd.Flags().BoolVar(&passwordStdin, "password-stdin", false, "read that user's password or token from standard input")
	cmd.Flags().BoolVar(&options.PlainHTTP, "plain-http", false, "allow a registry without TLS")
	return cmd
}

// savedCredentials asks Docker's configuration and its credential helpers. A broken
// helper does not keep a public image from being pulled.
func savedCredentials(cmd *cobra.Command, reference string) client.RegistryCredentials {
	ref, err := name.ParseReference(strings.TrimSpace(reference))
	if err != nil {
		return client.RegistryCredentials{} // the server says what is wrong
	}
	var saved *authn.AuthConfig
	authenticator, err := authn.Resolve(cmd.Context(), authn.DefaultKeychain, ref.Context())
	if err == nil {
		saved, err = authn.Authorization(cmd.Context(), authenticator)
	}
	if err != nil {
		notef(cmd, "Going on without credentials, since Docker's cannot be read: %v", err)
		return client.RegistryCredentials{}
	}
	return client.RegistryCredentials{
		Username: saved.Username, Password: saved.Password, IdentityToken: saved.IdentityToken, RegistryToken: saved.RegistryToken,
	}
}

func givenCredentials(cmd *cobra.Command, username string, fromStdin bool) (none client.RegistryCredentials, err error) {
	var typed []byte
	switch {
	case username == "":
		return none, usagef("--password-stdin needs --username")
	case isTerminal(os.Stdin):
		var line string
		line, err = askHidden(cmd, "Password")
		typed = []byte(line)
	case fromStdin:
		typed, err = io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxPassword+1))
	default:
		return none, usagef("--username needs --password-stdin, or a terminal to ask on")
	}
	// PowerShell and Notepad may put a byte order mark first.
	password := strings.TrimRight(strings.TrimPrefix(string(typed), "\ufeff"), "\r\n")
	switch {
	case err != nil:
		return none, fmt.Errorf("read the password: %w", err)
	case password == "":
		return none, errors.New("the password is empty")
	case len(typed) > maxPassword:
		return none, fmt.Errorf("standard input has over %s, so it is not a password", formatSize(maxPassword))
	}
	return client.RegistryCredentials{Username: username, Password: password}, nil
}
