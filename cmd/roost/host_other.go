//go:build !linux

package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/internal/cli"
)

func runIfOverSSH(cli.Options) {}

// hostCommands tells whoever follows a server's instructions why they do not work here.
func hostCommands(string) []*cobra.Command {
	return []*cobra.Command{{
		Use:                "up",
		Aliases:            []string{"down", "setup", "doctor", "serve", "uninstall"},
		Short:              "Needs Linux, as do down, setup, doctor, serve and uninstall",
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return fmt.Errorf("the server runs on Linux only; run \"roost %s\" there, and to use it from here run \"roost login URL\", or set ROOST_URL and ROOST_TOKEN", cmd.CalledAs())
		},
	}}
}
