//go:build soak

package e2e

import (
	"testing"

	"github.com/roostvm/roost/client"
)

func TestSoakAMachinesLimitsHoldForAllNodesTogether(t *testing.T) {
	t.Parallel()
	runOnSpread(t, startSpread(t), "Limits", func(t *testing.T, c spread) {
		s := c.front
		s.createNetwork("back")
		db, app := s.createIn("west", "db", "back").servePeers(), s.createIn("east", "app", "back").servePeers()
		db.detach(runPeer + "sink 7002")
		app.want(runPeer+"flood db 7002", "512")
		db.restart()

		db.startPortEcho()
		echo, mute := db.publish(7000, client.PublishOptions{}).Host(), db.publish(7003, client.PublishOptions{}).Host()
		for range 256 {
			c.front.dialHost(echo).echo(1)
			c.east.dialHost(echo).echo(1)
		}
		if extra, err := c.east.net.DialContext(s.ctx(), "tcp", mute); err == nil { // or the reset came first
			newPortConn(t, extra, nil).wantReset()
		}
	})
}
