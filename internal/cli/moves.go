package cli

import "github.com/spf13/cobra"

func moveCommands() []*cobra.Command { return nil }
