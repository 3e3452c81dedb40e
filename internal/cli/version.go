package cli

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

const versionTimeout = 3 * time.Second

// versions is what "version --json" prints.
type versions struct {
	Client   string `json:"client"`
	Platform string `json:"platform"`
	// One of these two is set.
	Server      string `json:"server,omitempty"`
	ServerError string `json:"server_error,omitempty"`
}

func versionCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:   "version",
		Short: "Show the version of this program, and of the server if one answers",
		Example: `  roost version
  roost version --json`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			v := versions{Client: cmd.Root().Version, Platform: runtime.GOOS + "/" + runtime.GOARCH}
			if info, err := describeServer(cmd); err != nil {
				v.ServerError = err.Error()
			} else {
				v.Server = info.Version
			}
			return show(cmd, v, func(w io.Writer) error {
				if _, err := fmt.Fprintf(w, "client  %s (%s)\n", v.Client, v.Platform); err != nil {
					return err
				}
				if v.ServerError != "" {
					notef(cmd, "The server's version is unknown: %s", v.ServerError)
					return nil
				}
				_, err := fmt.Fprintf(w, "server  %s\n", plain(v.Server))
				return err
			})
		},
	})
}

func describeServer(cmd *cobra.Command) (client.ServerInfo, error) {
	c, err := connect(cmd)
	if err != nil {
		return client.ServerInfo{}, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), versionTimeout)
	defer cancel()
	return c.ServerInfo(ctx)
}
