package cli

import "github.com/spf13/cobra"

func portCommands() []*cobra.Command { return nil }
