package main

import (
	"github.com/spf13/cobra"

	"github.com/roostvm/roost/internal/hostcli"
)

func hostCommands(version string) []*cobra.Command { return hostcli.Commands(version) }
