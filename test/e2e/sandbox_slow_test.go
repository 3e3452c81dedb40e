//go:build slow

package e2e

import (
	"net/http"
	"testing"

	"github.com/roostvm/roost/client"
)

func TestSlowAPauseThatFailsLosesNothing(t *testing.T) {
	on(t, "gvisor", testAPauseThatFailsLosesNothing)
}

func TestSlowAPausedSandboxIsHeldInAVM(t *testing.T) { on(t, "vm", testAPausedSandboxIsHeld) }

// testAPauseThatFailsLosesNothing needs gVisor, which cannot save a bridge.
func testAPauseThatFailsLosesNothing(t *testing.T, s *site) {
	api := s.controlPlane(s.Token)
	b := api.newSandbox("")
	b.startWitness("stuck")
	b.sh("sudo ip link add lan type bridge")
	before := b.state().EndAt
	api.refused("POST "+b.path+"/pause", "", http.StatusBadRequest, `"lan"`)
	if got := b.state(); got.State != "running" || !got.EndAt.Equal(before) {
		t.Errorf("after a pause that failed the sandbox is %+v", got)
	}
	b.want(askWitness, "stuck 1")

	b.setTimeout(0)
	b.awaitHeld(client.Paused)
	await(t, "the event", func() bool { return b.hasEvent("cannot_hibernate") })
	s.Restart()
	s.refusal(http.StatusConflict, "paused sandbox")(nil, b.shell("true").Run())
	b.post("/connect", `{"timeout":3000}`, http.StatusCreated)
	b.want(askWitness, "stuck 2")
	b.sh("sudo ip link delete lan")
	b.post("/pause", "", http.StatusNoContent)
	b.awaitHeld(client.Hibernated)
}
