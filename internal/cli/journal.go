package cli

import "github.com/spf13/cobra"

func journalCommands() []*cobra.Command { return nil }
