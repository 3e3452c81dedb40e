//go:build soak

package e2e

import (
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSoakRecoverVMs(t *testing.T) {
	t.Parallel()
	recoverEverything(t, "vm")
}

func TestSoakRecoverCluster(t *testing.T) {
	t.Parallel()
	c := roosttest.StartCluster(t, roosttest.ClusterOptions{Nodes: make([]roosttest.NodeOptions, 2)})
	one, two := siteOnNode(t, c.Nodes[0]), siteOnNode(t, c.Nodes[1])
	one.importImage("small", imagetest.Busybox(t))
	for _, node := range []string{"n1", "n2"} { // of which one does not lead
		b := two.createWith("on-"+node, client.MachineOptions{Image: "small", Node: node})
		b.sh("echo " + node + " >/note")
		if status := b.backUp(); !status.Recoverable {
			t.Errorf("on %s, the backup is %+v", node, status)
		}
	}
	two.wantSound()
	if status := two.backups(); status.Machines != 2 || status.Failure != "" || len(status.RecoveryPoints) == 0 {
		t.Errorf("the status is %+v", status)
	}

	// The next leader goes on with the same points.
	must(t, c.Nodes[0].Stop())
	last := two.box("on-n2")
	last.sh("echo later >/note")
	last.backUp()

	copied := newPlainSite(t, roosttest.Options{})
	copied.loseHost()
	out, err := c.Nodes[1].Command(two.keepKey(c.ObjectStore).with("--drill", "--data", string(copied.Data), "--isolation", "gvisor")...).CombinedOutput()
	if err != nil {
		t.Fatalf("the drill: %v\n%s", err, out)
	}
	copied.Restart()
	copied.Client, err = client.New(copied.URL, two.Token)
	must(t, err)
	copied.box("on-n1").want("cat /note", "n1")
	copied.box("on-n2").want("cat /note", "later")
}
