//go:build slow

package e2e

import (
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowClusterStreams(t *testing.T) {
	t.Parallel()
	c := startSpread(t)
	// n1 runs no machine, so each of these crosses nodes.
	runOnSpread(t, c, "SSH", func(t *testing.T, c spread) {
		runSSHCases(t, c.front, []sshCase{
			{"Access", sshAccess}, {"Terminal", sshTerminal}, {"ClientLeaves", sshClientLeaves}, {"AgentAndCopies", sshAgentAndCopies},
			{"Files", sshFiles}, {"RemoteForwards", sshRemoteForwards},
		})
		must(t, c.front.box("web").Destroy(c.front.ctx()))
	})
	// The test hosts must be beside the machine, so this client is too, and goes by way of n1.
	runOnSpread(t, c, "LocalForwards", func(_ *testing.T, c spread) {
		c.east.SSH = c.Nodes[0].SSH
		sshLocalForwards(c.east.sshUser(c.east.Client, client.SSHKeyOptions{}), c.east.createIn("east", "web"))
	})
	runOnSpread(t, c, "NodesComeAndGo", spreadNodesComeAndGo)
}

func spreadNodesComeAndGo(t *testing.T, c spread) {
	s := c.front
	s.createNetwork("back")
	db, app := s.createIn("west", "db", "back").servePeers(), s.createIn("east", "app", "back").servePeers()
	db.startPortEcho()
	address := db.publish(7000, client.PublishOptions{}).Host()
	u, narrow := s.sshUser(s.Client, client.SSHKeyOptions{}), s.sshUser(s.Client, client.SSHKeyOptions{Prefix: "ci-"})

	t.Log("a node that starts later has the ports")
	late, err := c.Add(roosttest.NodeOptions{Args: []string{"--role", "api"}})
	must(t, err)
	siteOnNode(t, late).dialHost(address).echo(10).finish()

	t.Log("nothing takes the death of the machine's server for the end of the data")
	session, conn := u.start(u.ssh("db@host", "echo ready; cat")), s.dialHost(address).echo(10)
	session.await("ready")
	app.holdPeer("db")
	c.Nodes[2].Kill()
	session.wantEnd(255, "roost: the connection to the machine's node was lost")
	conn.wantReset()
	app.sayToPeer("lost", "reset")
	app.callPeer("db", "refused")
	u.wantFailure(u.ssh("db@host", "true"), "roost: the node n3 has been unreachable since")
	narrow.wantFailure(narrow.ssh("db@host", "true"), `roost: there is no machine "db"`)

	t.Log("all of it works again when that is back")
	must(t, c.Nodes[2].Start())
	u.wantOutput(u.ssh("db@host", "hostname"), "db")
	s.dialHost(address).echo(10).finish()
	app.callPeer("db", app.peerAddress())
}
