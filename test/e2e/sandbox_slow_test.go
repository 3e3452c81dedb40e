//go:build slow

package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
)

func TestSlowAPauseThatFailsLosesNothing(t *testing.T) {
	on(t, "gvisor", testAPauseThatFailsLosesNothing)
}

func TestSlowTheServerIsKilledAmidSandboxes(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) { killAmidSandboxes(t, s, 1) })
}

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
	api.refused("POST "+b.path+"/fork", "", http.StatusConflict, "keepMemory: false")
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

// killAmidSandboxes kills the server at a random moment of each step in a sandbox's life,
// several times over. What was to be kept is kept, and what was to end does.
func killAmidSandboxes(t *testing.T, s *site, rounds int) {
	random, api := rand.New(rand.NewPCG(*seed, 0)), s.controlPlane(s.Token)
	// midway runs a step, which must not fail the test. The first run measures it.
	spans := map[string]time.Duration{}
	midway := func(name string, step func()) {
		start, done := time.Now(), make(chan struct{})
		go func() { defer close(done); step() }()
		if span, measured := spans[name]; measured {
			time.Sleep(time.Duration(random.Float64() * float64(span)))
			s.Kill()
			t.Logf("killed %v into %s", time.Since(start).Round(time.Millisecond), name)
			<-done
			s.Restart()
			return
		}
		<-done
		spans[name] = time.Since(start)
	}
	post := func(path string) func() {
		req := api.web.request(http.MethodPost, s.URL+path, strings.NewReader(`{"timeout":3000}`))
		return func() { api.try(req) }
	}
	// timeout has the deadline pass, and returns what waits while the machine is there and up.
	timeout := func(b sandboxBox) func() {
		b.setTimeout(0)
		return func() {
			for info, err := b.Info(t.Context()); err == nil && info.State != client.Hibernated; info, err = b.Info(t.Context()) {
				time.Sleep(5 * time.Millisecond)
			}
		}
	}
	for range rounds + 1 {
		b := api.newSandbox(`,"autoPause":true`)
		b.startWitness("alive")
		wantWhole := func(asked int) {
			t.Helper()
			post(b.path + "/connect")()
			b.want("echo >>log; wc -l <log; "+askWitness, fmt.Sprintf("%d\nalive %[1]d", asked))
		}
		midway("a pause", post(b.path+"/pause"))
		wantWhole(1)
		midway("a timeout that pauses", timeout(b))
		b.awaitHeld(client.Hibernated)
		wantWhole(2)
		midway("a fork", post(b.path+"/fork"))
		wantWhole(3)
		for _, name := range s.names() {
			if got := s.box(name).info().Sandbox; got == nil || got.Paused || time.Until(got.Deadline) < 1500*time.Second {
				t.Errorf("after a fork, %s is the sandbox %+v", name, got)
			}
			api.call("DELETE /sandboxes/"+name, "", http.StatusNoContent)
		}

		b = api.newSandbox("")
		b.sh("echo kept >note")
		b.post("/pause", "", http.StatusNoContent)
		midway("a resume", post(b.path+"/connect")) // which may cost the memory, as any wake may
		post(b.path + "/connect")()
		b.want("cat note", "kept")
		midway("a timeout that kills", timeout(b))
		await(t, "the machine to go", func() bool { return len(s.names()) == 0 })
		await(t, "its files to go", func() bool { return s.CheckLeaks(s.ctx()) == nil })
	}
}
