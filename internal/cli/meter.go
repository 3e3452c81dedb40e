package cli

import "github.com/spf13/cobra"

func meterCommands() []*cobra.Command { return nil }
