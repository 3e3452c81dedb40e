//go:build slow

package e2e

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/roosttest"
)

// fleet is a cluster, as a test sees it through a node that it leaves alone.
type fleet struct {
	*site
	c     *roosttest.Cluster
	front *roosttest.Node
}

func fleetOf(t *testing.T, c *roosttest.Cluster, front int) fleet {
	return fleet{siteOnNode(t, c.Nodes[front]), c, c.Nodes[front]}
}

// inOrder runs subtests, of which each relies on those before it having cleared up.
func inOrder(t *testing.T, c *roosttest.Cluster, front int) func(string, func(fleet)) {
	return func(name string, test func(fleet)) {
		if !t.Run(name, func(t *testing.T) { test(fleetOf(t, c, front)) }) {
			t.FailNow()
		}
	}
}

// importSmall gives the cluster the image of createOn, which is far quicker to back up than base.
func (f fleet) importSmall() {
	f.t.Helper()
	archive := imagetest.Busybox(f.t).Archive(f.t)
	f.persist(func() error {
		_, err := f.Client.ImportImage(f.ctx(), bytes.NewReader(archive), client.ImportOptions{Name: "small"})
		return err
	})
}

func (f fleet) node(name string) *roosttest.Node {
	return f.c.Nodes[slices.IndexFunc(f.c.Nodes, func(n *roosttest.Node) bool { return n.Name == name })]
}

// persist repeats what a node may refuse while it has no lease, or has yet to find the others.
func (f fleet) persist(try func() error) {
	f.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			f.t.Fatal(err)
		}
	}
}

// repeat is sh for a script that may run more than once.
func (f fleet) repeat(b box, script string) string {
	f.t.Helper()
	var out []byte
	f.persist(func() (err error) {
		out, err = b.shell(script).Output()
		return err
	})
	return strings.TrimSpace(string(out))
}

func (f fleet) describe(b box) (info client.MachineInfo) {
	f.t.Helper()
	f.persist(func() (err error) {
		info, err = b.Info(f.ctx())
		return err
	})
	return info
}

// told returns the messages of a machine's events of one type.
func (f fleet) told(b box, kind string) (messages string) {
	f.t.Helper()
	f.persist(func() error {
		events, err := b.Events(f.ctx())
		for _, e := range events {
			if e.Type == kind {
				messages += e.Message + "\n"
			}
		}
		return err
	})
	return messages
}

func unlessConflict(err error) error {
	if errors.Is(err, client.ErrConflict) {
		return nil
	}
	return err
}

func (f fleet) createOn(node, name string, mounts ...client.Mount) box {
	f.t.Helper()
	f.persist(func() error {
		_, err := f.Client.CreateMachine(f.ctx(), name, client.MachineOptions{
			Node: node, Image: "small", CPUs: 1, MemoryBytes: 256 << 20, DiskBytes: 1 << 30, Volumes: mounts,
		})
		return unlessConflict(err)
	})
	return f.box(name)
}

func (f fleet) volumeOn(node, name string) client.Mount {
	f.t.Helper()
	f.persist(func() error {
		_, err := f.Client.CreateVolume(f.ctx(), name, client.VolumeOptions{Node: node, SizeBytes: 1 << 30})
		return unlessConflict(err)
	})
	return client.Mount{Volume: name, Path: "/data"}
}

func (f fleet) discard(boxes ...box) {
	f.t.Helper()
	for _, b := range boxes {
		f.persist(func() error {
			if err := b.Destroy(f.ctx()); !errors.Is(err, client.ErrNotFound) {
				return err
			}
			return nil
		})
	}
}

// roost runs the CLI, which must succeed or fail as said, and print all of the words.
func (f fleet) roost(line string, succeeds bool, words ...string) {
	f.t.Helper()
	out, err := f.front.Command(strings.Fields(line)...).CombinedOutput()
	f.t.Logf("roost %s\n%s", line, out)
	if (err == nil) != succeeds || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(string(out), word) }) {
		f.t.Fatalf("roost %s gave %v, and should print %q", line, err, words)
	}
}

// sql returns the one value of a statement.
func (f fleet) sql(statement string) (value string) {
	f.t.Helper()
	db, err := f.c.Connect(f.ctx())
	must(f.t, err)
	defer db.Close(f.ctx())
	must(f.t, db.QueryRow(f.ctx(), statement).Scan(&value))
	return value
}

// runsOn names the nodes on which a machine has processes.
func (f fleet) runsOn(id string) (nodes []string) {
	f.t.Helper()
	for _, n := range f.c.Nodes {
		pids, err := devserver.Processes(n.Data, id)
		if must(f.t, err); len(pids) > 0 {
			nodes = append(nodes, n.Name)
		}
	}
	return nodes
}

func (f fleet) wantOnlyOn(b box, node string) {
	f.t.Helper()
	if info := f.describe(b); info.Node != node || !slices.Equal(f.runsOn(info.ID), []string{node}) {
		f.t.Fatalf("%s is recorded on %s and runs on %q, want %s", b.Name(), info.Node, f.runsOn(info.ID), node)
	}
}

func (f fleet) awaitEmpty(node string) {
	f.t.Helper()
	n := f.node(node)
	f.persist(func() error {
		if left := slices.Concat(n.PoolFiles("disks"), n.PoolFiles("snapshots"), n.PoolFiles("runtimes")); len(left) > 0 {
			return errors.New(node + " still has " + strings.Join(left, " "))
		}
		return nil
	})
}

func (b box) startCount() {
	b.t.Helper()
	b.sh("touch count")
	b.detach(`i=0; while :; do i=$((i+1)); echo $i >> count; sleep 0.05; done`)
}

const checkCount = `awk '$1 != NR { print "line " NR " is " $1; exit }' count`

// wantCounting checks that the count goes on, and has neither lost nor repeated a number.
func (f fleet) wantCounting(b box) {
	f.t.Helper()
	const waitForMore = `n=$(wc -l <count); until [ $(wc -l <count) -gt $n ]; do sleep 0.05; done; `
	if wrong := f.repeat(b, waitForMore+checkCount); wrong != "" {
		f.t.Fatalf("%s: %s", b.Name(), wrong)
	}
}

func (b box) moveTo(node string, state client.State) {
	b.t.Helper()
	items, err := b.Move(b.ctx(), client.MoveOptions{To: node})
	must(b.t, err)
	if info := b.info(); items[0].State != state || items[0].Note != "" || info.Node != node || info.State != state {
		b.t.Fatalf("the move gave %+v, and %s is %s on %s; want it %s on %s", items, b.Name(), info.State, info.Node, state, node)
	}
}
