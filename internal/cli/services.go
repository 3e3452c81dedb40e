package cli

import "github.com/spf13/cobra"

func serviceCommands() []*cobra.Command { return nil }
