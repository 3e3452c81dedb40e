//go:build soak

package sdk

import (
	"testing"

	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/testnet"
)

// startAPINode returns a node without machines, in front of two workers.
func startAPINode(t *testing.T, dev devserver.Dev) target {
	t.Helper()
	worker := roosttest.NodeOptions{Args: []string{"--role", "worker"}}
	n := roosttest.StartCluster(t, roosttest.ClusterOptions{
		Isolation: "gvisor", Dev: dev, Nodes: []roosttest.NodeOptions{{Args: []string{"--role", "api"}}, worker, worker},
	}).Nodes[0]
	return target{Server: n.Server, net: testnet.In(t, n.Namespace), restart: func() error {
		n.Kill()
		return n.Start()
	}}
}

func TestSoakJavaScriptSDKOnACluster(t *testing.T) {
	t.Parallel()
	startAPINode(t, devserver.DevIsBase).run(t, "all.js")
}

func TestSoakMCPClientOnACluster(t *testing.T) {
	t.Parallel()
	startAPINode(t, devserver.DevIsBase).run(t, "mcp/all.js")
}

func TestSoakE2BOnACluster(t *testing.T) {
	t.Parallel()
	var dev devserver.Dev
	newE2BSuite(t, startAPINode(t, dev), "gvisor").runList(t, "fast")
}
