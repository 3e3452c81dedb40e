package cli

import "github.com/spf13/cobra"

func settingCommands() []*cobra.Command { return nil }
