//go:build slow

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

// othersLease is that of the nodes that fail n1 over.
const othersLease = 12 * time.Second

// TestSlowFailover harms n1, which leads at first. Its machines wait for it until a test says
// otherwise, so that a lease that load has ended costs them nothing.
func TestSlowFailover(t *testing.T) {
	t.Parallel()
	other := roosttest.NodeOptions{Args: []string{"--lease", othersLease.String(), "--failover-after", "0"}}
	c := roosttest.StartCluster(t, roosttest.ClusterOptions{
		Isolation: "gvisor", Lease: roosttest.ShortLease, Args: []string{"--idle", "0"},
		Nodes: []roosttest.NodeOptions{{Args: []string{"--failover-after", "1h"}}, other, other},
	})
	n1 := c.Nodes[0]
	fleetOf(t, c, 1).importSmall()
	run := inOrder(t, c, 1)
	run("The host dies", failoverOfAHost)
	run("SIGSTOP", func(f fleet) { failoverOfAServer(f, "stopped", n1.Suspend) })
	run("SIGKILL", func(f fleet) { failoverOfAServer(f, "killed", func() error { n1.Kill(); return nil }) })
	run("Cut from the database", func(f fleet) { failoverOfAServer(f, "cut", n1.CutDatabase) })
	run("PostgreSQL restarts", noFailoverForTheDatabase)
	run("Gone for good", failoverByHand)
}

// ticker is a machine of n1 whose service writes lines of two times: when it began, and now.
type ticker struct {
	box
	f fleet
	// began tells the lines of the first boot.
	id, began string
}

func (f fleet) startTicker(name string, mounts ...client.Mount) ticker {
	f.t.Helper()
	b := f.createOn("n1", name, mounts...)
	const tick = `began=$EPOCHREALTIME; while :; do echo $began $EPOCHREALTIME >>/ticks; sleep 0.1; done`
	f.persist(func() error {
		return b.CreateService(f.ctx(), "tick", client.ServiceDefinition{Cmd: "sh", Args: []string{"-c", tick}}, client.ServiceWatch{})
	})
	k := ticker{box: b, f: f, id: f.describe(b).ID}
	k.began = k.latestBoot()
	f.repeat(b, "echo early >note")
	f.persist(func() error {
		_, err := b.BackUp(f.ctx())
		return err
	})
	return k
}

// latestBoot waits for a tick.
func (k ticker) latestBoot() string {
	return k.f.repeat(k.box, `cd /; touch ticks; n=$(wc -l <ticks); until [ $(wc -l <ticks) -gt $((n+1)) ]; do sleep 0.05; done; tail -n 1 ticks | cut -d' ' -f1`)
}

// setFailoverAfter changes what n1 has recorded of its flag, until its next start.
func (f fleet) setFailoverAfter(d time.Duration) {
	f.sql(fmt.Sprintf("UPDATE nodes SET failover_after = %d WHERE name = 'n1' RETURNING name", d.Milliseconds()))
}

// awaitFailover returns once the machine has been started elsewhere, with no request to wake it.
func (k ticker) awaitFailover() client.Failover {
	k.t.Helper()
	var info client.MachineInfo
	await(k.t, k.Name()+" to run elsewhere", func() bool {
		info = k.f.describe(k.box)
		return info.Node != "n1" && info.State == client.Running
	})
	if k.latestBoot() == k.began || info.Failover == nil || info.Failover.From != "n1" {
		k.t.Fatalf("it is on %s after the failover %+v", info.Node, info.Failover)
	}
	if told := k.f.told(k.box, "failed_over"); !strings.Contains(told, "what was written after "+info.Failover.Backup.UTC().Format(time.RFC3339)) {
		k.t.Errorf("the event says %q", told)
	}
	return *info.Failover
}

// wantSalvage restores the disk that n1 has brought back. Its last tick must be from before the
// failover, or the machine has run twice.
func (k ticker) wantSalvage(failover client.Failover) {
	k.t.Helper()
	f := k.f
	var salvaged []string
	await(k.t, "the disk of n1", func() bool {
		salvaged = f.describe(k.box).Failover.Salvaged
		return len(salvaged) > len(failover.Lost)
	})
	f.wantOnlyOn(k.box, f.describe(k.box).Node)
	disk := salvaged[len(salvaged)-1]
	if told := f.told(k.box, "salvaged"); !strings.Contains(told, "roost restore "+k.Name()+" "+disk) {
		k.t.Errorf("the events say %q", told)
	}
	f.persist(func() error {
		_, err := k.Restore(f.ctx(), disk)
		return err
	})
	last, err := strconv.ParseFloat(f.repeat(k.box, "grep '^"+k.began+" ' /ticks | tail -n 1 | cut -d' ' -f2"), 64)
	must(k.t, err)
	if ran := time.UnixMilli(int64(last * 1000)); !ran.Before(failover.Time) {
		k.t.Fatalf("the machine ran on n1 until %v after it had been given away", ran.Sub(failover.Time))
	}
	if note := f.repeat(k.box, "cat note"); note != "late" {
		k.t.Errorf("the kept disk has the note %q", note)
	}
}

func failoverOfAHost(f fleet) {
	t, n1 := f.t, f.node("n1")
	k, doomed := f.startTicker("host", f.volumeOn("n1", "data")), f.startTicker("doomed")
	f.c.Store.Crash()
	f.repeat(k.box, "echo middle >note")
	var unstored client.Checkpoint
	f.persist(func() (err error) {
		unstored, err = k.CreateCheckpoint(f.ctx(), client.CheckpointOptions{})
		return err
	})
	f.repeat(k.box, "echo late | tee /data/note >note; sync note /data/note")
	must(t, errors.Join(n1.PowerOff(), f.c.Store.Resume()))
	f.setFailoverAfter(time.Second)
	failover := k.awaitFailover()
	if note := f.repeat(k.box, "cat note; ls /data"); note != "early" || !slices.Contains(failover.Lost, unstored.ID) || !strings.Contains(failover.Missing, "the volume data") {
		t.Errorf("it has %q after the failover %+v", note, failover)
	}
	f.roost("info host", true, "Failover:", "the checkpoint "+unstored.ID)
	doomed.awaitFailover()
	f.discard(doomed.box)

	f.setFailoverAfter(time.Hour)
	must(t, n1.Start())
	k.wantSalvage(failover)
	f.persist(func() error {
		_, err := k.Restore(f.ctx(), unstored.ID)
		return err
	})
	reader := f.createOn("n1", "reader", client.Mount{Volume: "data-from-n1", Path: "/data"})
	if notes := f.repeat(k.box, "cat note") + f.repeat(reader, "cat /data/note"); notes != "middlelate" {
		t.Errorf("the checkpoint and the volume that came back have %q", notes)
	}
	f.discard(k.box, reader)
	for _, volume := range []string{"data", "data-from-n1"} {
		f.persist(func() error { return f.Client.DeleteVolume(f.ctx(), volume) })
	}
	f.awaitEmpty("n1")
}

// failoverOfAServer leaves the machine's runtime alive, and only the watchdog to hold it.
func failoverOfAServer(f fleet, name string, harm func() error) {
	k := f.startTicker(name)
	f.repeat(k.box, "echo late >note")
	must(f.t, harm())
	f.setFailoverAfter(time.Millisecond)
	failover := k.awaitFailover()
	if !slices.Contains(f.runsOn(k.id), "n1") {
		f.t.Fatal("n1 has lost the runtime, so this shows nothing")
	}
	f.setFailoverAfter(time.Hour)
	must(f.t, f.node("n1").Start())
	await(f.t, "n1 to end the runtime", func() bool { return !slices.Contains(f.runsOn(k.id), "n1") })
	k.wantSalvage(failover)
	f.awaitEmpty("n1")
	f.discard(k.box)
}

// noFailoverForTheDatabase has n1 come back last, with its lease long over.
func noFailoverForTheDatabase(f fleet) {
	k, n1 := f.startTicker("steady"), f.node("n1")
	f.setFailoverAfter(time.Second)
	f.c.Postgres.Crash()
	must(f.t, n1.Suspend())
	time.Sleep(roosttest.ShortLease + time.Second)
	back := time.Now()
	must(f.t, f.c.Postgres.Resume())
	f.describe(k.box)
	time.Sleep(2 * time.Second) // which can only let a fault show
	must(f.t, n1.Start())
	f.setFailoverAfter(time.Hour)
	boot := k.latestBoot()
	switch failover := f.describe(k.box).Failover; {
	case failover == nil && boot == k.began:
		f.wantOnlyOn(k.box, "n1")
	case failover == nil || failover.Time.Sub(back) < othersLease: // a host can be too busy for n1 to return in time
		f.t.Fatalf("the machine has booted again, with the failover %+v", failover)
	}
	f.discard(k.box)
}

func failoverByHand(f fleet) {
	n1 := f.node("n1")
	k := f.startTicker("waiting")
	f.c.Store.Crash()
	fresh := f.createOn("n1", "fresh")
	must(f.t, errors.Join(n1.PowerOff(), f.c.Store.Resume()))
	await(f.t, "the news", func() bool { return strings.Contains(f.told(fresh, "node_down"), "has no backup") })
	if told := f.told(k.box, "node_down"); !strings.Contains(told, "last backup is from") {
		f.t.Errorf("the event says %q", told)
	}
	f.persist(func() error {
		if err := k.shell("true").Run(); err == nil || !strings.Contains(err.Error(), "last backup is from") {
			return fmt.Errorf("a command gave %w", err)
		}
		return nil
	})
	f.roost("node failover n1", false, "--force")
	f.persist(func() error {
		items, err := f.Client.FailNodeOver(f.ctx(), "n1", client.FailoverOptions{})
		if err == nil && !slices.ContainsFunc(items, func(r client.Relocation) bool { return r.Name == "fresh" && strings.Contains(r.Problem, "--discard") }) {
			f.t.Fatalf("the failover gave %+v", items)
		}
		return errors.Join(err, f.Client.Machine("waiting").Command(f.ctx(), "true").Run())
	})
	k.awaitFailover()
	f.persist(func() error { return f.front.Command("node", "failover", "n1", "--discard", "--force").Run() })
	f.persist(func() error { return f.Client.RemoveNode(f.ctx(), "n1") })
	if _, err := fresh.Info(f.ctx()); !errors.Is(err, client.ErrNotFound) {
		f.t.Errorf("the discarded machine gives %v", err)
	}
}
