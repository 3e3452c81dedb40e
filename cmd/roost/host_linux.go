package main

import (
	"github.com/spf13/cobra"

	"github.com/roostvm/roost/internal/cli"
	"github.com/roostvm/roost/internal/frontend/ssh/commands"
	"github.com/roostvm/roost/internal/hostcli"
)

func hostCommands(version string) []*cobra.Command {
	cli.HostNodeCommands = hostcli.NodeCommands
	return hostcli.Commands(version)
}

// runIfOverSSH does not return in a process that the server has started for "ssh roost@host".
func runIfOverSSH(options cli.Options) {
	commands.TakeOver(func(line string, connect cli.Connect) int { return cli.MainOverSSH(options, line, connect) })
}
