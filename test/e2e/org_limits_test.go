package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
)

func (s *site) setLimits(change client.LimitChange) client.Standing {
	s.t.Helper()
	standing, err := s.Client.SetLimits(s.ctx(), change)
	must(s.t, err)
	return standing
}

func (s *site) liftLimits() client.Standing {
	s.t.Helper()
	none := limitOf(client.NoLimit)
	return s.setLimits(client.LimitChange{Creations: none, Running: none, Warm: none, DiskBytes: none, RuntimeSeconds: none})
}

func limitOf(n int64) *int64 { return &n }

func wantLimitMet(t *testing.T, code, what string, err error) client.Error {
	t.Helper()
	e, ok := errors.AsType[*client.Error](err)
	if !ok || !errors.Is(err, client.ErrOverLimit) || e.Code != code {
		t.Fatalf("%s: got %v, want %s", what, err, code)
	}
	return *e
}

// wantNoBirths tries each way of making a machine from outside.
func (b box) wantNoBirths(code string) {
	b.t.Helper()
	before := b.names()
	wantLimitMet(b.t, code, "create", errorOf(b.Client.CreateMachine(b.ctx(), "more", client.MachineOptions{})))
	wantLimitMet(b.t, code, "fork", errorOf(b.Fork(b.ctx(), client.ForkOptions{Names: []string{"more"}})))
	wantLimitMet(b.t, code, "build", errorOf(b.Client.BuildImage(b.ctx(), "built", []byte("FROM base\nRUN true\n"), client.BuildOptions{})))
	if after := b.names(); !slices.Equal(after, before) {
		b.t.Fatalf("the refusals left the machines %v, want %v", after, before)
	}
}

// wantNoWakes tries each way of waking a machine from outside.
func (b box) wantNoWakes(code, checkpoint string, port client.PublishedPort) {
	b.t.Helper()
	before := b.info()
	wantLimitMet(b.t, code, "wake", errorOf(b.Wake(b.ctx())))
	wantLimitMet(b.t, code, "exec", b.shell("true").Run())
	wantLimitMet(b.t, code, "restart", errorOf(b.Restart(b.ctx())))
	wantLimitMet(b.t, code, "restore", errorOf(b.Restore(b.ctx(), checkpoint)))
	wantLimitMet(b.t, code, "resize", errorOf(b.Resize(b.ctx(), client.Size{DiskBytes: 2 * before.DiskBytes})))
	b.visitor(b.t, nil).withToken(b.Token).get(before.URL, http.StatusTooManyRequests).has("roost limits")
	conn, err := b.net.DialContext(b.ctx(), "tcp", port.Host())
	if err == nil {
		newPortConn(b.t, conn, nil).wantReset()
	} else if !errors.Is(err, syscall.ECONNRESET) {
		b.t.Fatalf("a connection to the published port gave %v, want a reset", err)
	}
	if after := b.info(); after.State != before.State || after.Pending != before.Pending {
		b.t.Fatalf("the refusals left %s %s with %+v pending; it was %s", b.Name(), after.State, after.Pending, before.State)
	}
}

// race runs the operations at once, and returns how many a limit let through.
func race(t *testing.T, code string, operations ...func() error) (admitted int) {
	t.Helper()
	errs := make([]error, len(operations))
	var all sync.WaitGroup
	for i, operation := range operations {
		all.Go(func() { errs[i] = operation() })
	}
	all.Wait()
	for _, err := range errs {
		if err == nil {
			admitted++
		} else {
			wantLimitMet(t, code, "a loser of the race", err)
		}
	}
	return admitted
}

func TestOrganizationLimits(t *testing.T) { on(t, "gvisor", testOrganizationLimits) }

func testOrganizationLimits(t *testing.T, s *site) {
	if standing, err := s.Client.Limits(s.ctx()); err != nil || standing.Limits != (client.Limits{CreationWindowSeconds: 60}) {
		t.Fatalf("a new server has the limits %+v (%v), want none", standing.Limits, err)
	}
	a := s.create("a")
	a.startWitness("kept")
	checkpoint, port := a.checkpoint(client.CheckpointOptions{}), a.publish(7000, client.PublishOptions{})
	b := limitCreations(t, a)
	limitRunning(t, a, b, checkpoint, port)
	limitWarm(t, a, b)
	limitDisk(t, a, checkpoint)
	spendAllowance(t, a, b, checkpoint, port)
	a.want(askWitness, "kept 1")
	await(t, "the events of the limits", func() bool {
		told := map[string]bool{}
		for event, err := range s.Client.Events(s.ctx(), client.EventOptions{Types: []string{"limit", "allowance"}, Tail: 100}) {
			must(t, err)
			told[event.Type] = true
		}
		return told["limit.reached"] && told["allowance.spent"] && told["allowance.renewed"]
	})
}

func limitCreations(t *testing.T, a box) box {
	a.setLimits(client.LimitChange{Creations: limitOf(2), CreationWindowSeconds: limitOf(3600)})
	var creates []func() error
	for i := range 6 {
		creates = append(creates, func() error {
			return errorOf(a.Client.CreateMachine(t.Context(), fmt.Sprint("b", i), client.MachineOptions{CPUs: 1, MemoryBytes: 512 << 20}))
		})
	}
	if made := race(t, client.CodeCreationRate, creates...); made != 1 {
		t.Fatalf("%d machines were made with room for one", made)
	}
	a.wantNoBirths(client.CodeCreationRate)
	a.wantFromSocket(socketCall{http.MethodPost, "/v1/fork", `{"names":["more"]}`, http.StatusTooManyRequests, client.CodeCreationRate})
	e := wantLimitMet(t, client.CodeCreationRate, "create", errorOf(a.Client.CreateMachine(a.ctx(), "more", client.MachineOptions{})))
	if e.Limit != 2 || e.Current != 2 || e.Window != time.Hour || e.RetryAfter < 45*time.Minute || e.RetryAfter > time.Hour {
		t.Errorf("the refusal says %+v", e)
	}
	a.liftLimits()
	return a.box(a.names()[1])
}

func limitRunning(t *testing.T, a, b box, checkpoint string, port client.PublishedPort) {
	listener := a.net.Listen("198.51.100.7:8000")
	a.detach(`bash -c 'exec 3<>/dev/tcp/198.51.100.7/8000; read -r reply <&3; echo "got $reply" >&3'`)
	conn, err := listener.Accept()
	must(t, err)
	defer conn.Close()
	a.setLimits(client.LimitChange{Running: limitOf(1)})
	wake := func(b box) func() error { return func() error { return errorOf(b.Wake(t.Context())) } }
	for range 3 {
		a.pause()
		b.pause()
		if woken := race(t, client.CodeConcurrent, wake(a), wake(b)); woken != 1 {
			t.Fatalf("%d machines woke with room for one", woken)
		}
	}
	a.pause()
	b.restart() // which keeps its place
	a.wantNoBirths(client.CodeConcurrent)
	a.wantNoWakes(client.CodeConcurrent, checkpoint, port)

	// An answer from outside waits for a place, and is not lost.
	fmt.Fprintln(conn, "the answer")
	time.Sleep(200 * time.Millisecond)
	if state := a.info().State; state != client.Paused {
		t.Fatalf("data from outside left the machine %s, past the limit", state)
	}
	b.pause()
	must(t, conn.SetReadDeadline(time.Now().Add(patience)))
	if line, err := bufio.NewReader(conn).ReadString('\n'); line != "got the answer\n" {
		t.Fatalf("the job said %q: %v", line, err)
	}
	a.liftLimits()
}

// limitWarm starts with a running and b paused.
func limitWarm(t *testing.T, a, b box) {
	a.setLimits(client.LimitChange{Warm: limitOf(1)})
	await(t, "the longest-paused machine to hibernate", func() bool {
		if a.info().State == client.Running { // again, if the end of its connection resumed it
			a.pause()
		}
		return b.info().State == client.Hibernated
	})
	if standing := a.liftLimits(); standing.Used.Warm != 1 || standing.Used.Running != 0 {
		t.Fatalf("after the longest-paused machine hibernated, the counts are %+v", *standing.Used)
	}
}

func limitDisk(t *testing.T, a box, checkpoint string) {
	limit := a.liftLimits().Used.DiskBytes + 16<<20
	a.setLimits(client.LimitChange{DiskBytes: &limit})
	sum := a.sh("head -c 32M /dev/urandom | tee big | cksum; sync")
	if standing := a.setLimits(client.LimitChange{DiskBytes: &limit}); !standing.DiskFull {
		t.Fatalf("%d bytes are stored, and the limit of %d is not met", standing.Used.DiskBytes, limit)
	}
	a.wantNoBirths(client.CodeDiskLimit)
	for what, err := range map[string]error{
		"checkpoint": errorOf(a.CreateCheckpoint(a.ctx(), client.CheckpointOptions{})),
		"restore":    errorOf(a.Restore(a.ctx(), checkpoint)),
		"resize":     errorOf(a.Resize(a.ctx(), client.Size{DiskBytes: 1 << 40})),
		"volume":     errorOf(a.Client.CreateVolume(a.ctx(), "v", client.VolumeOptions{})),
		"save":       errorOf(a.SaveImage(a.ctx(), "saved", client.SaveOptions{})),
	} {
		if e := wantLimitMet(t, client.CodeDiskLimit, what, err); e.Limit != limit || e.Current < limit {
			t.Errorf("%s: the refusal says %+v", what, e)
		}
	}
	// A sleep keeps the data, and makes no checkpoint that would hold on to it.
	before, err := a.Checkpoints(a.ctx())
	must(t, err)
	a.pause()
	if after, err := a.Checkpoints(a.ctx()); err != nil || !slices.Equal(after, before) {
		t.Errorf("the sleep changed the checkpoints from %v to %v (%v)", before, after, err)
	}
	a.want("cksum <big", sum)
	a.liftLimits()
	a.sh("rm big")
}

func spendAllowance(t *testing.T, a, b box, checkpoint string, port client.PublishedPort) {
	a.sh("sprite-env curl -X POST /v1/tasks -d '{\"name\":\"work\",\"expire\":3600}'")
	a.wantTasks("work")
	var out strings.Builder
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	attached := a.Command(ctx, "sh", "-c", "until test -e go; do sleep 0.05; done; echo finished")
	attached.Stdout = &out
	must(t, attached.Start())

	standing := a.setLimits(client.LimitChange{RuntimeSeconds: limitOf(a.liftLimits().Used.RuntimeSeconds + 1)})
	a.awaitState(client.Hibernated)
	if !a.hasEvent("allowance_spent") {
		t.Error("no event says why the machine sleeps")
	}
	a.setLimits(client.LimitChange{RuntimeSeconds: limitOf(3600)})
	a.sh("touch go")
	if err := attached.Wait(); err != nil || out.String() != "finished\n" {
		t.Errorf("the attached command printed %q and ended with %v", &out, err)
	}

	a.setLimits(client.LimitChange{RuntimeSeconds: limitOf(1)})
	a.awaitState(client.Hibernated)
	a.site.Restart()
	a.wantNoBirths(client.CodeAllowanceSpent)
	a.wantNoWakes(client.CodeAllowanceSpent, checkpoint, port)
	e := wantLimitMet(t, client.CodeAllowanceSpent, "wake", errorOf(a.Wake(a.ctx())))
	if off := time.Until(standing.RenewsAt) - e.RetryAfter; off.Abs() > patience {
		t.Errorf("the refusal says to wait %s, and the month turns at %s", e.RetryAfter, standing.RenewsAt)
	}
	b.stop()
	must(t, b.Destroy(b.ctx()))
	a.liftLimits()
}
