package cli

import "github.com/spf13/cobra"

func egressCommands() []*cobra.Command { return nil }
