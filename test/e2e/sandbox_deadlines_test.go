package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
)

func TestDeadlinesPassWhileTheServerIsDown(t *testing.T) {
	on(t, "gvisor", testDeadlinesPassWhileTheServerIsDown)
}

func testDeadlinesPassWhileTheServerIsDown(t *testing.T, s *site) {
	api := s.controlPlane(s.Token)
	doomed, kept := api.newSandbox(""), api.newSandbox(`,"autoPause":true`)
	kept.startWitness("kept")
	doomed.save("saved", client.SaveOptions{})
	others := []box{doomed.fork("copy"), s.createWith("made", client.MachineOptions{Image: "saved"})}
	kept.setTimeout(1)
	doomed.setTimeout(1)
	s.Kill()
	time.Sleep(time.Second)
	s.Restart()

	api.refused("POST "+doomed.path+"/connect", "", http.StatusNotFound, "was not found")
	await(t, "its machine to go", func() bool { return len(s.names()) == 3 })
	kept.awaitHeld(client.Hibernated)
	kept.post("/connect", `{"timeout":3000}`, http.StatusCreated)
	deadline := kept.state().EndAt
	s.Restart()
	if got := kept.state(); got.State != "running" || !got.EndAt.Equal(deadline) {
		t.Errorf("after a restart the sandbox is %+v, want the deadline %s", got, deadline)
	}
	kept.want(askWitness, "kept 1")
	for _, b := range others {
		if b.want("echo ${E2B_SANDBOX_ID-none}", "none"); b.info().Sandbox != nil {
			t.Errorf("%s has become a sandbox", b.Name())
		}
	}
	s.wantSeen("copy", "made", kept.id)
	s.wantNoLeaks()
}

func TestAPausedSandboxIsHeld(t *testing.T) {
	on(t, "gvisor", testAPausedSandboxIsHeld)
}

func testAPausedSandboxIsHeld(t *testing.T, s *site) {
	b := s.controlPlane(s.Token).newSandbox("")
	b.startWitness("held")
	checkpoint := b.checkpoint(client.CheckpointOptions{})
	attached := b.shell("sleep 3000")
	must(t, attached.Start())
	b.post("/pause", "", http.StatusNoContent)
	if err := attached.Wait(); err == nil {
		t.Error("a command that was attached at the pause ended well")
	}

	refused := s.refusal(http.StatusConflict, "roost wake "+b.id)
	refused(nil, b.shell("true").Run())
	refused(b.Restart(b.ctx()))
	refused(b.Restore(b.ctx(), checkpoint))
	if s.Restart(); b.info().State != client.Hibernated || b.state().State != "paused" {
		t.Fatalf("the sandbox is %s, and its machine %s", b.state().State, b.info().State)
	}

	b.do(b.Wake, client.Running)
	b.want(askWitness, "held 1")
	b.setTimeout(0)
	b.awaitHeld(client.Hibernated)
	b.awaitEvent("sandbox.paused", "timeout")

	// Its owner takes it back.
	b.post("/connect", `{"timeout":3000}`, http.StatusCreated)
	b.want(askWitness, "held 2")
	b.setTimeout(0)
	b.awaitEvent("machine.destroyed", "timeout")
	s.wantNoLeaks()
}
