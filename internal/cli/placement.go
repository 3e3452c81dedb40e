package cli

import (
	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func addPlacementFlags(cmd *cobra.Command, region, node *string) {
	cmd.Flags().StringVar(region, "region", "", "the `region` to put it in (default any)")
	cmd.Flags().StringVar(node, "node", "", "the `node` of a cluster to put it on; only for the operator")
}

// describeNode is empty on a single host.
func describeNode(info client.MachineInfo) string {
	if info.UnreachableSince.IsZero() {
		return info.Node
	}
	return info.Node + ", unreachable since " + formatTime(info.UnreachableSince) + "; see: roost node list"
}
