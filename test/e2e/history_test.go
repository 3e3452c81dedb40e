package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func (b box) forkAt(checkpoint, name string) box {
	b.t.Helper()
	_, err := b.Fork(b.ctx(), client.ForkOptions{Names: []string{name}, Checkpoint: checkpoint})
	must(b.t, err)
	return b.box(name)
}

func (b box) history() client.History {
	b.t.Helper()
	h, err := b.History(b.ctx())
	must(b.t, err)
	return h
}

// wantTree takes ID<PARENT for a checkpoint, and NAME=COPIED(AFTER..BEFORE) for a fork.
func (b box) wantTree(want string) {
	b.t.Helper()
	h := b.history()
	var got []string
	for _, c := range h.Checkpoints {
		got = append(got, c.ID+"<"+c.Parent)
	}
	got = append(got, "now<"+h.Head)
	for _, f := range h.Forks {
		got = append(got, fmt.Sprintf("%s=%s(%s..%s)", f.Name, f.Checkpoint, f.After, f.Before))
	}
	if strings.Join(got, " ") != want {
		b.t.Fatalf("the tree of %s:\ngot  %s\nwant %s", b.Name(), strings.Join(got, " "), want)
	}
}

func (b box) wantOrigin(want client.Origin) {
	b.t.Helper()
	if got := b.history().Origin; got == nil || *got != want {
		b.t.Errorf("%s comes from %+v, want %+v", b.Name(), got, want)
	}
}

func TestHistory(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Isolation: "gvisor", Args: []string{"--prices", "running-hour=3600,currency=EUR"}})
	for _, step := range []struct {
		name string
		test func(*testing.T, *site)
	}{
		{"a checkpoint is forked", testACheckpointIsForked},
		{"the tree stays true", testTheTreeStaysTrue},
		{"the console draws it", testHistoryPages},
		{"the console draws the use", testChartPages},
	} {
		t.Run(step.name, func(t *testing.T) {
			inner := s.within(t)
			step.test(t, inner)
			for _, name := range inner.names() {
				must(t, inner.box(name).Destroy(inner.ctx()))
			}
		})
	}
}

func testACheckpointIsForked(t *testing.T, s *site) {
	b := s.createWith("m", client.MachineOptions{Labels: []string{"team"}, URLSettings: client.URLSettings{Auth: client.URLPublic}})
	b.startWitness("kept")
	b.want("echo old >note; "+askWitness, "kept 1")
	saved := b.checkpoint(client.CheckpointOptions{Memory: true})
	identity := b.sh("echo new >note; " + identityScript)
	b.want(askWitness, "kept 2")
	_, err := b.Resize(b.ctx(), client.Size{MemoryBytes: 640 << 20})
	must(t, err)
	must(t, b.NetworkPolicy().Set(b.ctx(), client.NetworkPolicy{Rules: []client.NetworkRule{{Domain: "example.com", Action: "allow"}}}))
	b.hibernate()
	before := b.info()

	live := b.forkAt(saved, "live")
	live.want("cat note; ls /.sprite/checkpoints; "+askWitness, "old\nkept 2")
	facts := strings.Split(live.sh(identityScript), "\n")
	if facts[0] != "live" || strings.Contains(identity, facts[1]) || strings.Contains(identity, facts[2]) {
		t.Errorf("the copy is %q, and its source %q", facts, identity)
	}
	info := live.info()
	if info.Parent != "m" || !slices.Equal(info.Labels, before.Labels) || info.URLSettings.Auth != client.URLPrivate ||
		info.MemoryBytes != before.MemoryBytes || info.Pending != before.Pending {
		t.Errorf("the copy is %+v\nand its source %+v", info, before)
	}
	if policy, err := live.NetworkPolicy().Get(s.ctx()); err != nil || len(policy.Rules) != 1 {
		t.Errorf("the copy has the policy %+v, %v", policy, err)
	}
	_, err = b.Fork(s.ctx(), client.ForkOptions{Names: []string{"cold"}, Checkpoint: saved, DiskOnly: true})
	must(t, err)
	s.box("cold").want("cat note; "+askWitness, "old\ngone")
	must(t, s.box("cold").Destroy(s.ctx()))

	fork := func(as *site, checkpoint string, names ...string) (any, error) {
		return as.box("m").Fork(s.ctx(), client.ForkOptions{Names: names, Checkpoint: checkpoint})
	}
	s.refusal(http.StatusNotFound, "roost checkpoint list m")(fork(s, "v9", "never"))
	s.refusal(http.StatusConflict, "already exists")(fork(s, saved, "never", "live"))
	s.refusal(http.StatusForbidden, "start with")(fork(s.limited(client.TokenLimits{Prefix: "m"}).site, saved, "never"))
	for has, lacks := range map[string]string{"create": "checkpoint", "checkpoint": "create"} {
		s.refusal(http.StatusForbidden, `"`+lacks+`"`)(fork(s.limited(client.TokenLimits{Actions: []string{has}}).site, saved, "never"))
	}
	s.refusal(http.StatusTooManyRequests, "1")(fork(s.limited(client.TokenLimits{MaxMachines: 1}).site, saved, "never", "ever"))
	s.wantSeen("live", "m")
	if after := b.info(); after.State != client.Hibernated || !after.Updated.Equal(before.Updated) {
		t.Errorf("the source was %+v\nand is %+v", before, after)
	}

	// The copy needs nothing of the checkpoint.
	must(t, b.DeleteCheckpoint(s.ctx(), saved))
	live.hibernate()
	live.want(askWitness, "kept 3")
	must(t, live.Destroy(s.ctx()))

	s.newVolumes("data")
	b.want("cat note; "+askWitness, "new\nkept 3")
	saved = b.checkpoint(client.CheckpointOptions{Memory: true})
	b.attachVolume(writes("data", "/data"))
	b.restart()
	b.sh("echo later | tee note >/data/note")
	b.forkAt(saved, "mounting").want("cat note /data/note; echo mine >/data/note; "+askWitness, "new\nlater\ngone")
	b.want("cat /data/note", "later")
	s.wantVolumes("data", "data-mounting")
	s.wantNoLeaks()
}

func testTheTreeStaysTrue(t *testing.T, s *site) {
	b := s.create("ci-web")
	b.wantTree("now<")
	b.checkpoint(client.CheckpointOptions{})
	inside := b.sh(`echo changed >note; curl -s --unix-socket /.sprite/api.sock -d '{"names":["old"],"checkpoint":"v1"}' http://sprite/v1/fork`)
	if !strings.Contains(inside, "forked from outside") {
		t.Errorf("a fork of a checkpoint from inside gives %s", inside)
	}
	b.pause()
	between := b.fork("ci-a")
	b.wantTree("v1< auto-1<v1 now<auto-1 ci-a=(auto-1..Current)")
	b.checkpoint(client.CheckpointOptions{})
	b.restore("v1")
	copied := b.forkAt("v2", "other")
	b.checkpoint(client.CheckpointOptions{})
	s.Kill()
	s.Restart()
	b.wantTree("v1< auto-1<v1 v2<auto-1 auto-2<v2 v3<v1 now<v3 ci-a=(auto-1..v2) other=v2(v2..)")
	if c := b.history().Checkpoints; !c[1].OnSleep || c[3].OnSleep || c[3].Undoes != "v1" || c[2].Source != "v1" {
		t.Errorf("the checkpoints are %+v", c)
	}
	between.wantOrigin(client.Origin{Name: "ci-web", After: "auto-1"})
	copied.wantOrigin(client.Origin{Name: "ci-web", Checkpoint: "v2", After: "v2"})

	s.limited(client.TokenLimits{Prefix: "ci-"}).box("ci-web").wantTree("v1< auto-1<v1 v2<auto-1 auto-2<v2 v3<v1 now<v3 ci-a=(auto-1..v2)")
	outsider := s.limited(client.TokenLimits{Prefix: "other"}).box("other")
	if origin := outsider.history().Origin; origin != nil {
		t.Errorf("a limited token sees the source %+v", origin)
	}

	for _, c := range [][2]string{
		{"auto-1", "v1< v2<v1 auto-2<v2 v3<v1 now<v3 ci-a=(v1..v2) other=v2(v2..)"},
		{"v2", "v1< auto-2<v1 v3<v1 now<v3 ci-a=(v1..auto-2) other=v2(v1..)"},
		{"auto-2", "v1< v3<v1 now<v3 ci-a=(v1..) other=v2(v1..)"},
		{"v3", "v1< now<v1 ci-a=(v1..) other=v2(v1..)"},
		{"v1", "now< ci-a=(..) other=v2(..)"},
	} {
		must(t, b.DeleteCheckpoint(s.ctx(), c[0]))
		b.wantTree(c[1])
	}
	b.checkpoint(client.CheckpointOptions{})
	b.wantTree("v4< now<v4 ci-a=(..) other=v2(..)")

	must(t, b.Destroy(s.ctx()))
	between.fork("ci-web").wantTree("now<")
	copied.wantOrigin(client.Origin{Name: "ci-web", Destroyed: true, Checkpoint: "v2"})
	if origin := outsider.history().Origin; origin != nil {
		t.Errorf("a limited token sees the destroyed source %+v", origin)
	}
}
