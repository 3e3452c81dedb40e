package cli

import "github.com/spf13/cobra"

func urlCommands() []*cobra.Command { return nil }
