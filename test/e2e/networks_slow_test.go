//go:build slow

package e2e

import (
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/network"
)

func TestSlowANetworkSpansBothDrivers(t *testing.T) {
	on(t, "vm", func(_ *testing.T, s *site) {
		s.createNetwork("back")
		vm := s.createPeer("vm", "back")
		sandbox := s.createWith("sandbox", client.MachineOptions{Networks: []string{"back"}, Isolation: client.GVisor}).servePeers()
		sandbox.callPeer("vm", sandbox.peerAddress())
		sandbox.hibernate()
		vm.callPeer("sandbox", vm.peerAddress())
	})
}

func TestSlowPeersSleepAndAreLimited(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		s.createNetwork("back")
		db, app := s.createPeer("db", "back"), s.createPeer("app", "back")

		t.Log("a server on loopback is the machine's own")
		db.detach(runPeer + "serve 127.0.0.1 7001")
		db.sh("until " + runPeer + "call 127.0.0.1 7001 | grep -q 127; do sleep 0.1; done")
		// The call waits for the port, which opens at the guest's address two seconds later.
		db.detach(runPeer + "late " + network.GuestPrefix.Addr().String() + " 7001")
		app.want(runPeer+"call db 7001", "late")

		t.Log("peers get half of a machine's connections")
		db.detach(runPeer + "sink 7002")
		app.want(runPeer+"flood db 7002", "512")
		db.restart()

		t.Log("both pause under a silent connection, which data brings back")
		app.holdPeer("db")
		app.awaitState(client.Paused)
		db.awaitState(client.Paused)
		app.sayToPeer("awake", "awake")

		t.Log("a hibernation resets it at both ends")
		db.hibernate()
		app.sayToPeer("asleep", "reset")
		db.awaitNote("served", "reset")
	}, "--idle", "500ms", "--hibernate-after", "500ms")
}
