//go:build slow

package e2e

import (
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowNodesShareImagesThroughTheBucket(t *testing.T) {
	t.Parallel()
	c := roosttest.StartCluster(t, roosttest.ClusterOptions{Nodes: make([]roosttest.NodeOptions, 2)})
	one, two := throughNode(t, c.Nodes[0]), throughNode(t, c.Nodes[1])
	createOn := func(s *site, node, name, image string) box {
		t.Helper()
		b := s.createWith(name, client.MachineOptions{Image: image, Node: node})
		if got := b.info().Node; got != node {
			t.Fatalf("%s is on %q, want %s", name, got, node)
		}
		return b
	}
	awaitDisks := func(s *site, n int) {
		t.Helper()
		await(t, "a node to drop a template", func() bool {
			s.usage() // which collects
			return len(s.PoolFiles("disks")) == n
		})
	}

	one.importImage("small", imagetest.Busybox(t))
	source := createOn(two, "n2", "source", "small")
	wantRefusal(t, one.Client.DeleteImage(one.ctx(), "small"), client.ErrConflict, "machine source")

	source.sh("echo first >/note")
	source.save("saved", client.SaveOptions{})
	b := createOn(one, "n1", "copy", "saved")
	b.want("cat /note", "first")

	// The template passes to n1, and n2 drops its own.
	b.sh("echo second >/note")
	b.save("saved", client.SaveOptions{})
	awaitDisks(one, 2)
	awaitDisks(two, 1)
	later := createOn(two, "n2", "later", "saved")
	later.want("cat /note", "second")

	b.stop()
	b.offload(client.Stopped)
	b.want("cat /note", "second")

	for _, machine := range []box{source, b, later} {
		machine.destroy()
	}
	must(t, one.Client.DeleteImage(one.ctx(), "saved"))
	awaitDisks(one, 0)
	awaitDisks(two, 0)
}
