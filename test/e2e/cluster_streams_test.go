package e2e

import (
	"errors"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/testnet"
)

// spread is a cluster in which what is not HTTP must cross nodes: n1 only serves the API, n2 is
// the region east, and n3 is a worker and the region west.
type spread struct {
	*roosttest.Cluster
	// front and east are the sites of n1 and n2.
	front, east *site
}

func startSpread(t *testing.T) *roosttest.Cluster {
	return roosttest.StartCluster(t, roosttest.ClusterOptions{Isolation: "gvisor", Nodes: []roosttest.NodeOptions{
		{Args: []string{"--role", "api"}}, {Args: []string{"--region", "east"}}, {Args: []string{"--role", "worker", "--region", "west"}},
	}})
}

func runOnSpread(t *testing.T, c *roosttest.Cluster, name string, test func(*testing.T, spread)) {
	t.Run(name, func(t *testing.T) { test(t, spread{c, siteOnNode(t, c.Nodes[0]), siteOnNode(t, c.Nodes[1])}) })
}

// siteOnNode has its clients on the node's host.
func siteOnNode(t *testing.T, n *roosttest.Node) *site {
	server := *n.Server
	server.SSH = "127.0.0.1:2222"
	return &site{Server: &roosttest.Server{Server: &server}, t: t, net: testnet.In(t, n.Namespace)}
}

func (s *site) createIn(region, name string, networks ...string) box {
	s.t.Helper()
	return s.createWith(name, client.MachineOptions{Region: region, Networks: networks})
}

func TestClusterStreams(t *testing.T) {
	t.Parallel()
	c := startSpread(t)
	runOnSpread(t, c, "SSH", spreadSSH)
	runOnSpread(t, c, "Ports", spreadPorts)
	runOnSpread(t, c, "Networks", spreadNetworks)
}

func spreadSSH(_ *testing.T, c spread) {
	b := c.front.createIn("west", "web")
	u := c.front.sshUser(c.front.Client, client.SSHKeyOptions{})
	sshCommands(u, b)
	sshExitsAndSignals(u, b)

	// The same key and known host do at another node, which passes on where its client is.
	u.wantOutput(u.ssh("-o", "HostName="+c.Nodes[1].Addr, "web@host", "echo ${SSH_CLIENT%% *} ${SSH_CONNECTION#* * }"), c.Nodes[0].Addr+" "+c.Nodes[1].Addr+" 2222")

	leaving := c.front.sshUser(c.east.Client, client.SSHKeyOptions{})
	p := leaving.start(leaving.ssh("web@host", "echo ready; cat"))
	p.await("ready")
	must(u.t, c.east.Client.DeleteSSHKey(u.ctx(), leaving.key.ID))
	p.wantEnd(255, "roost: the SSH key has been deleted")
	u.wantSSHAudit(leaving.key, "command.run web echo started ", "command.run web echo failed unauthorized")
}

func spreadPorts(t *testing.T, c spread) {
	b, rival := c.front.createIn("west", "game"), c.east.createIn("east", "rival")
	b.startPortEcho()
	published := b.publish(7000, client.PublishOptions{})
	if !published.Listening || published.Error != "" {
		t.Fatalf("got %+v", published)
	}
	address := published.Host()
	c.front.dialHost(address).echo(4 << 20).finish()
	b.hibernate()
	c.east.dialHost(address).echo(10).finish()
	(&site{t: t, net: testnet.In(t, c.Nodes[2].Namespace)}).wantRefused(address)

	t.Log("a port is one machine's, in the whole cluster")
	if _, err := rival.PublishPort(b.ctx(), 7000, client.PublishOptions{HostPort: published.HostPort}); !errors.Is(err, client.ErrConflict) {
		t.Fatalf("a port that is taken gave %v", err)
	}
	if _, err := b.PublishPort(b.ctx(), 7000, client.PublishOptions{HostAddress: "198.51.100.99"}); !errors.Is(err, client.ErrInvalid) || len(b.published()) != 1 {
		t.Fatalf("an address that no node has gave %v, and left %+v", err, b.published())
	}

	t.Log("a revoke through one node closes it on all")
	open := []*portConn{c.front.dialHost(address).echo(10), c.east.dialHost(address).echo(10)}
	must(t, c.east.box("game").RevokePort(b.ctx(), published.HostPort))
	for i, s := range []*site{c.front, c.east} {
		open[i].wantReset()
		s.wantRefused(address)
	}

	t.Log("a node that cannot listen says so, harms no other, and keeps trying")
	const fixed = "127.0.0.1:7100"
	squatter := c.east.net.Listen(fixed)
	if got := b.publish(7000, client.PublishOptions{HostPort: 7100}); !got.Listening || !strings.HasPrefix(got.Error, "on the node n2: another program") {
		t.Fatalf("with the port taken on n2, got %+v", got)
	}
	c.front.dialHost(fixed).echo(10).finish()
	await(t, "the event", func() bool { return b.hasEvent("port_unavailable") })
	must(t, squatter.Close())
	await(t, "n2 to listen", func() bool { return b.published()[0].Error == "" })
	cut := c.east.dialHost(fixed).echo(10)

	t.Log("a destroy frees it")
	must(t, b.Destroy(b.ctx()))
	cut.wantReset()
	rival.startPortEcho()
	rival.publish(7000, client.PublishOptions{HostPort: 7100})
	c.front.dialHost(fixed).echo(10).finish()
	c.east.dialHost(fixed).echo(10).finish()
}

func spreadNetworks(t *testing.T, c spread) {
	s := c.front
	for _, name := range []string{"back", "other"} {
		s.createNetwork(name)
	}
	// app gets the first address, which another organization's first machine has too.
	app, db := s.createIn("east", "app", "other").servePeers(), s.createIn("west", "db", "back").servePeers()
	dbAddr, appAddr := db.peerAddress(), app.peerAddress()

	t.Log("neither another network's machine nor another organization's reaches it")
	db.hibernate()
	app.callPeer("db.roost.internal", "unknown")
	app.callPeer(dbAddr, "refused")
	_, err := s.Client.CreateOrganization(s.ctx(), "acme")
	must(t, err)
	theirs := s.tenant("acme", "theirs", client.TokenOptions{Role: client.RoleAdmin})
	theirs.createNetwork("back")
	spy := theirs.createIn("east", "spy", "back").servePeers()
	spy.callPeer("db.roost.internal", "unknown")
	spy.callPeer(dbAddr, "refused")
	must(t, spy.Destroy(s.ctx()))
	if state := db.info().State; state != client.Hibernated {
		t.Fatalf("strangers have left db %s", state)
	}

	t.Log("a peer wakes it at once after a join, and is seen under its own address")
	app.joinNetwork("back", "back", "other")
	app.callPeer("db", appAddr)
	db.callPeer("app.roost.internal", dbAddr)
	db.want("getent hosts "+appAddr+" | awk '{print $2}'", "app.roost.internal")

	t.Log("a leave on either node cuts only what no other network allows, at both ends")
	db.joinNetwork("other", "back", "other")
	app.holdPeer("db")
	app.leaveNetwork("other", "back")
	db.pause()
	app.sayToPeer("left", "left")
	db.leaveNetwork("back", "other")
	db.awaitNote("served", "reset")
	app.sayToPeer("cut", "reset")
	app.callPeer(dbAddr, "refused")
	db.joinNetwork("back", "back", "other")
	app.holdPeer("db")
	app.leaveNetwork("back")
	db.awaitNote("served", "reset")
	app.sayToPeer("cut", "reset")

	t.Log("so does a destroy")
	app.joinNetwork("back", "back")
	app.holdPeer("db")
	must(t, db.Destroy(s.ctx()))
	app.sayToPeer("gone", "reset")
	app.callPeer("db.roost.internal", "unknown")
}
