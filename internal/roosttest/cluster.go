package roosttest

import (
	"testing"

	"github.com/roostvm/roost/internal/devserver"
)

type (
	// Cluster is real nodes, with their database and object store.
	Cluster = devserver.Cluster
	// ClusterOptions describes a cluster.
	ClusterOptions = devserver.ClusterOptions
	// Node is one server of a cluster.
	Node = devserver.Node
	// NodeOptions describes a node.
	NodeOptions = devserver.NodeOptions
)

// ShortLease is for tests that wait for a lease to end.
const ShortLease = devserver.ShortLease

// StartCluster runs a cluster. When the test ends, its faults are undone and its machines
// destroyed, and anything left on the host fails the test. Tests with clusters take turns, so
// call t.Parallel first or not at all.
func StartCluster(t testing.TB, options ClusterOptions) *Cluster {
	t.Helper()
	takeClusterTurn(t)
	c, err := devserver.StartCluster(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		end := c.Close
		if t.Failed() {
			t.Log(c.Logs())
			end = c.Discard
		}
		if err := end(); err != nil {
			t.Error(err)
		}
	})
	return c
}
