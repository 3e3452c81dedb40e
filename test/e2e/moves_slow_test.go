//go:build slow

package e2e

import (
	"bufio"
	"context"
	"errors"
	"net/http"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

// startPair returns a cluster in which n2 and n3 are one region, and n1 is another.
func startPair(t *testing.T, isolation string) *roosttest.Cluster {
	c := roosttest.StartCluster(t, roosttest.ClusterOptions{
		Isolation: isolation, Args: []string{"--idle", "0"},
		Nodes: []roosttest.NodeOptions{{Args: []string{"--region", "far"}}, {}, {Args: []string{"--role", "worker"}}},
	})
	fleetOf(t, c, 0).importSmall()
	return c
}

func TestSlowMoves(t *testing.T) {
	t.Parallel()
	c := startPair(t, "gvisor")
	run := inOrder(t, c, 0)
	run("All follows", allFollowsAMove)
	run("States", statesOutlastAMove)
	run("Refusals", refusedMoves)
	run("Faults", brokenMoves)
	run("Drain", drainANode)
}

func allFollowsAMove(f fleet) {
	t := f.t
	f.createNetwork("back")
	b, peer := f.createOn("n2", "web", f.volumeOn("n2", "files")), f.createOn("n1", "peer")
	b.joinNetwork("back", "back")
	peer.joinNetwork("back", "back")
	for _, m := range []box{b, peer} {
		m.sh("hostname >/dev/shm/index.html")
		m.detach("exec httpd -f -p 8080 -h /dev/shm")
		m.sh("until wget -qO- 127.0.0.1:8080; do sleep 0.05; done")
	}
	address, peerAddress := b.peerAddress(), peer.peerAddress()
	must(t, b.NetworkPolicy().Set(f.ctx(), client.NetworkPolicy{Rules: []client.NetworkRule{{Domain: "example.org", Action: "allow"}}}))
	b.sh("echo before >note; echo shared >/data/note; /.sprite/bin/sprite-env tasks set work --expire 1h; mkdir -p /etc/cron.d; echo '0 0 1 6 * root true' >/etc/cron.d/rare")
	first := b.checkpoint(client.CheckpointOptions{})
	sum := b.fill("noise", "4")
	b.setURLAuth(client.URLPublic)
	port := b.publish(8080, client.PublishOptions{}).Host()
	await(t, "the alarm", func() bool { return !b.info().NextWake.IsZero() })
	before, web := b.info(), f.visitor(t, nil)
	web.get(before.URL, http.StatusOK).has("web")

	attached := b.shell(`i=0; until [ -e enough ]; do i=$((i+1)); echo $i; sleep 0.05; done`)
	output, err := attached.StdoutPipe()
	must(t, errors.Join(err, attached.Start()))
	var users errgroup.Group
	users.Go(func() error {
		lines := bufio.NewScanner(output)
		for i := 1; lines.Scan(); i++ {
			if lines.Text() != strconv.Itoa(i) {
				return errors.New("the attached command skipped to " + lines.Text())
			}
		}
		return attached.Wait()
	})
	moving, moved := context.WithCancel(f.ctx())
	defer moved()
	users.Go(func() (err error) {
		for ; err == nil && moving.Err() == nil; time.Sleep(20 * time.Millisecond) {
			err = b.shell("true").Run()
		}
		return err
	})
	f.roost("move web", true, "The machine web is running on n3.", "The volume files is on n3.")
	moved()
	b.sh("touch enough")
	must(t, users.Wait())

	f.wantOnlyOn(b, "n3")
	f.awaitEmpty("n2")
	b.want("md5sum <noise", sum)
	b.want("cat /data/note /.sprite/checkpoints/"+first+"$PWD/note", "shared\nbefore")
	web.get(before.URL, http.StatusOK).has("web")
	web.get("http://"+port, http.StatusOK).has("web")
	peer.want("wget -qO- "+address+":8080", "web")
	b.want("wget -qO- "+peerAddress+":8080", "peer")
	tasks, tasksErr := b.Tasks(f.ctx())
	policy, policyErr := b.NetworkPolicy().Get(f.ctx())
	usage, err := f.Client.UsageReport(f.ctx(), client.ReportOptions{Machine: "web"})
	must(t, errors.Join(tasksErr, policyErr, err))
	if after := b.info(); len(tasks) != 1 || len(policy.Rules) != 1 || len(usage.Lines) != 1 || !usage.Lines[0].DeletedAt.IsZero() ||
		!after.NextWake.Equal(before.NextWake) || !b.hasEvent("moved") {
		t.Errorf("after the move it is %+v, with %+v, %+v and %+v", after, tasks, policy, usage.Lines)
	}

	t.Log("and back, where its checkpoint still restores")
	b.sh("echo after >note; echo more >>/data/note")
	b.moveTo("n2", client.Running)
	b.restore(first)
	b.want("cat note /data/note", "before\nshared\nmore")
	f.discard(b, peer)
	must(t, f.Client.DeleteVolume(f.ctx(), "files"))
	f.awaitEmpty("n3")
}

func statesOutlastAMove(f fleet) {
	b := f.createOn("n2", "sleeper")
	b.startWitness("kept")
	saved := b.checkpoint(client.CheckpointOptions{Memory: true})
	b.pause()
	b.moveTo("n3", client.Paused)
	b.hibernate()
	b.moveTo("n2", client.Hibernated)
	if b.backup().Offloaded {
		f.t.Error("the move has left it offloaded")
	}
	b.offload(client.Hibernated)
	b.moveTo("n3", client.Hibernated)
	b.wantOffloaded(client.Hibernated)
	b.want(askWitness, "kept 1")
	b.stop()
	b.moveTo("n2", client.Stopped)
	b.moveTo("n2", client.Stopped)
	b.restore(saved)
	b.want(askWitness, "kept 1")
	f.discard(b)

	f.t.Log("a sandbox keeps its id and its deadline")
	must(f.t, errors.Join(drained(f, "n1"), drained(f, "n3")))
	s := f.controlPlane(f.Token).newSandbox(`,"templateID":"small"`)
	must(f.t, errors.Join(f.Client.UndrainNode(f.ctx(), "n1"), f.Client.UndrainNode(f.ctx(), "n3")))
	deadline := s.state().EndAt
	s.moveTo("n3", client.Running)
	if state := s.state(); !state.EndAt.Equal(deadline) {
		f.t.Errorf("the sandbox is %+v, and was to end at %v", state, deadline)
	}
	s.post("/timeout", `{"timeout":1}`, http.StatusNoContent)
	await(f.t, "the sandbox to end", func() bool { return len(f.names()) == 0 })
}

func drained(f fleet, node string) error {
	_, err := f.Client.DrainNode(f.ctx(), node, nil)
	return err
}

func refusedMoves(f fleet) {
	mount := f.volumeOn("n2", "models")
	mount.ReadOnly = true
	a, b := f.createOn("n2", "a", mount), f.createOn("n2", "b", mount)
	f.roost("move a", false, `shares read-only volumes with "b"`, "--together")
	f.roost("move a --together --to n1", false, "another region")
	f.roost("move a --together --to n9", false, `no node "n9"`)
	must(f.t, drained(f, "n3"))
	f.roost("move a --together", false, "draining")
	f.roost("node undrain n3", true)
	if _, err := f.tenant("default", "admin-only", client.TokenOptions{Role: client.RoleAdmin}).box("a").Move(f.ctx(), client.MoveOptions{}); !errors.Is(err, client.ErrForbidden) {
		f.t.Errorf("a move by another than the operator gave %v", err)
	}

	f.t.Log("one of them cannot be saved")
	a.startCount()
	b.sh("echo kept >note; ip link add lan type bridge")
	f.roost("move a --together", false, `"b" cannot move with its memory`, "--stop")
	f.wantOnlyOn(a, "n2")
	f.awaitEmpty("n3")
	f.roost("move a --together --stop", true, "a is running on n3.", "b is running on n3: it was shut down")
	f.wantCounting(a)
	b.want("cat note", "kept")
	f.discard(a, b)
	must(f.t, f.Client.DeleteVolume(f.ctx(), "models"))
}

// breakMove starts a move between n2 and n3, calls harm with both, and then checks that the
// machine is whole and runs on one of them.
func (f fleet) breakMove(b box, harm func(from, to *roosttest.Node, ended <-chan struct{})) {
	f.t.Helper()
	from, to := f.node("n2"), f.node("n3")
	if f.describe(b).Node == to.Name {
		from, to = to, from
	}
	counted, crashes := f.repeat(b, "sync count; wc -l <count"), f.told(b, "crashed")
	ctx, ended := f.ctx(), make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = b.Move(ctx, client.MoveOptions{To: to.Name}) // either outcome will do
	}()
	harm(from, to, ended)
	<-ended
	must(f.t, errors.Join(from.Start(), to.Start()))
	// A server that dies while it loads a snapshot leaves the machine stopped.
	await(f.t, "it to run again by itself", func() bool {
		return f.sql("SELECT COUNT(*)::text FROM arrivals") == "0" && (f.describe(b).State == client.Running || f.told(b, "crashed") != crashes)
	})
	if wrong := f.repeat(b, "[ $(wc -l <count) -ge "+counted+" ] || echo short; "+checkCount); wrong != "" {
		f.t.Fatalf("the count is wrong: %s", wrong)
	}
	if f.told(b, "crashed") != crashes {
		b.sh("rm count")
		b.startCount()
	}
	f.wantCounting(b)
	node := f.describe(b).Node
	f.wantOnlyOn(b, node)
	f.awaitEmpty(map[string]string{"n2": "n3", "n3": "n2"}[node])
}

func brokenMoves(f fleet) {
	b := f.createOn("n2", "tough")
	b.startCount()
	// Each harm comes at its moment or, on a busy host, later.
	awaitRow := func(ended <-chan struct{}, from string) {
		await(f.t, "it to sleep", func() bool {
			select {
			case <-ended:
				return true
			default:
				return f.sql("SELECT COUNT(*)::text FROM "+from) != "0"
			}
		})
	}
	awaitAsleep := func(ended <-chan struct{}) { awaitRow(ended, "arrivals WHERE resting LIKE 'hibernated%'") }
	f.breakMove(b, func(from, _ *roosttest.Node, ended <-chan struct{}) {
		awaitRow(ended, "machines WHERE name = 'tough' AND state <> 'running'") // paused, and being saved
		from.Kill()
	})
	f.breakMove(b, func(from, _ *roosttest.Node, ended <-chan struct{}) {
		awaitAsleep(ended)
		from.Kill()
	})
	f.breakMove(b, func(_, to *roosttest.Node, ended <-chan struct{}) {
		awaitAsleep(ended)
		to.Kill()
	})
	f.breakMove(b, func(_, _ *roosttest.Node, ended <-chan struct{}) {
		awaitAsleep(ended)
		f.c.Store.Crash()
		<-ended
		must(f.t, f.c.Store.Resume())
	})
	f.discard(b)
}

func drainANode(f fleet) {
	counter, cold, far := f.createOn("n2", "counter"), f.createOn("n2", "cold"), f.createOn("n1", "far")
	counter.startCount()
	cold.sh("echo saved >note")
	_, err := cold.SaveImage(f.ctx(), "saved", client.SaveOptions{})
	must(f.t, err)
	cold.stop()
	loose := f.volumeOn("n2", "loose")
	writer := f.createOn("n2", "writer", loose)
	writer.sh("echo loose >/data/note")
	f.discard(writer)

	f.roost("node drain n1", false, "default/far stays on n1", "still has 1 of")
	f.roost("node undrain n1", true)
	f.roost("node drain n2", true, "[4/", "counter is running on n3.", "cold is stopped on n3.", "loose is on n3.", "The image default/saved is on")
	f.roost("node drain n2", true, "n2 has nothing left")
	f.wantOnlyOn(counter, "n3")
	f.wantCounting(counter)
	f.awaitEmpty("n2")
	f.roost("node remove n2", true)
	reader := f.createWith("reader", client.MachineOptions{Image: "saved", MemoryBytes: 256 << 20, Volumes: []client.Mount{loose}})
	reader.want("cat note /data/note", "saved\nloose")
	f.discard(counter, cold, far, reader)
}
