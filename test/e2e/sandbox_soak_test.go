//go:build soak

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
)

func TestSoakNothingWakesAPausedSandbox(t *testing.T) {
	on(t, "gvisor", testNothingWakesAPausedSandbox, "--idle", "1s")
}

func TestSoakSandboxTimeoutsRace(t *testing.T) { on(t, "gvisor", testTimeoutsRace) }

func TestSoakAPausedSandboxIsHeldInAVM(t *testing.T) { on(t, "vm", testAPausedSandboxIsHeld) }

func TestSoakSandboxDeadlinesInAVM(t *testing.T) { on(t, "vm", testDeadlinesPassWhileTheServerIsDown) }

// testNothingWakesAPausedSandbox also has a running one stay awake beside a machine that sleeps.
func testNothingWakesAPausedSandbox(t *testing.T, s *site) {
	api := s.controlPlane(s.Token)
	b := api.newSandbox("")
	s.createNetwork("lan")
	b.joinNetwork("lan", "lan")
	b.servePeers()
	peer := s.createPeer("peer", "lan")
	peer.awaitState(client.Paused)
	if b.info().State != client.Running || !b.info().LastRunning.Before(peer.info().Created) {
		t.Errorf("an idle sandbox has slept: %+v", b.info())
	}
	published, err := b.PublishPort(b.ctx(), 7100, client.PublishOptions{})
	must(t, err)
	b.crontab("* * * * * true")
	b.post("/pause", "", http.StatusNoContent)
	due := b.info().NextWake
	if due.IsZero() {
		t.Fatal("the server does not know of the cron entry")
	}

	s.visitor(t, nil).withToken(s.Token).get(b.info().URL, http.StatusBadGateway).has(sandboxAway)
	conn, err := s.net.DialContext(s.ctx(), "tcp", published.Host())
	if err == nil { // or the reset came first
		defer conn.Close()
		_, _ = conn.Read(make([]byte, 1)) // until it is closed
	}
	_ = peer.shell(runPeer + "call " + b.id + " 7100").Run()
	u := s.sshUser(s.Client, client.SSHKeyOptions{})
	u.wantFailure(u.ssh(b.id+"@host", "true"), "roost wake")
	// Alarms ring this long ahead, and are looked at each second.
	time.Sleep(max(time.Until(due)-15*time.Second, 0) + 2*time.Second)
	if logs := api.call("GET /v2"+b.path+"/logs", "", http.StatusOK); b.info().State != client.Hibernated || strings.Contains(logs, "machine.running") {
		t.Errorf("the sandbox has been woken: %s", logs)
	}
}

// testTimeoutsRace has a timeout meet the calls that would save the sandbox. Whichever
// comes first, a call that succeeds must hold.
func testTimeoutsRace(t *testing.T, s *site) {
	api := s.controlPlane(s.Token)
	for round := range 9 {
		b := api.newSandbox(fmt.Sprintf(`,"autoPause":%t`, round%3 == 2))
		route := []string{"/timeout", "/pause", "/connect"}[round%3]
		b.setTimeout(1)
		time.Sleep(time.Second + time.Duration(round/3-1)*5*time.Millisecond)
		statuses := make([]int, 3)
		var calls sync.WaitGroup
		for i := range statuses {
			req := api.web.request(http.MethodPost, s.URL+b.path+route, strings.NewReader(`{"timeout":3000}`))
			calls.Go(func() { statuses[i] = api.try(req) })
		}
		calls.Wait()
		if slices.Min(statuses) == http.StatusNotFound && slices.Max(statuses) == http.StatusNotFound && route != "/connect" {
			b.awaitEvent("machine.destroyed", "timeout")
			continue
		} else if best := slices.Min(statuses); best < http.StatusOK || best > http.StatusNoContent || slices.Max(statuses) > http.StatusConflict {
			t.Fatalf("%s: got %d", route, statuses)
		}
		time.Sleep(300 * time.Millisecond) // for a kill that must not come
		if got := b.state().State; (got == "paused") != (route == "/pause") {
			t.Errorf("after %s the sandbox is %s", route, got)
		}
		api.call("DELETE "+b.path, "", http.StatusNoContent)
	}
	s.wantNoLeaks()
}
