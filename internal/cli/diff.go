package cli

import "github.com/spf13/cobra"

func checkpointDiffCommands() []*cobra.Command { return nil }
