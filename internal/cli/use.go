package cli

import "github.com/spf13/cobra"

func useCommands() []*cobra.Command { return nil }
