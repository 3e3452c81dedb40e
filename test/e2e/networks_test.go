package e2e

import (
	_ "embed"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/testnet"
)

//go:embed testdata/peer.py
var peerScript string

const runPeer = "python3 -S ~/peer.py "

func (s *site) createPeer(name string, networks ...string) box {
	s.t.Helper()
	return s.createWith(name, client.MachineOptions{Networks: networks}).servePeers()
}

// servePeers has the machine answer on port 7100, half a second after each boot.
func (b box) servePeers() box {
	b.t.Helper()
	b.sh("cat >~/peer.py <<'END'\n" + peerScript + "END")
	service := client.ServiceDefinition{Cmd: "sh", Args: []string{"-c", "exec " + runPeer + "serve :: 7100 0.5"}}
	must(b.t, b.CreateService(b.ctx(), "peer", service, client.ServiceWatch{}))
	return b
}

func (s *site) createNetwork(name string) {
	s.t.Helper()
	_, err := s.Client.CreateNetwork(s.ctx(), name)
	must(s.t, err)
}

func (b box) peerAddress() string {
	b.t.Helper()
	networks, err := b.Client.Networks(b.ctx())
	must(b.t, err)
	for _, n := range networks {
		if i := slices.IndexFunc(n.Members, func(m client.NetworkMember) bool { return m.Machine == b.Name() }); i >= 0 {
			return n.Members[i].Address.String()
		}
	}
	b.t.Fatalf("%s is on no network of %+v", b.Name(), networks)
	return ""
}

func (b box) changeNetwork(change func(*client.Machine) (client.MachineInfo, error), want ...string) {
	b.t.Helper()
	info, err := change(b.Machine)
	if must(b.t, err); !slices.Equal(info.Networks, want) {
		b.t.Fatalf("%s is on %q, want %q", b.Name(), info.Networks, want)
	}
}

func (b box) joinNetwork(name string, want ...string) {
	b.t.Helper()
	b.changeNetwork(func(m *client.Machine) (client.MachineInfo, error) { return m.JoinNetwork(b.ctx(), name) }, want...)
}

func (b box) leaveNetwork(name string, want ...string) {
	b.t.Helper()
	b.changeNetwork(func(m *client.Machine) (client.MachineInfo, error) { return m.LeaveNetwork(b.ctx(), name) }, want...)
}

// callPeer wants the caller's own address, or else "unknown" or "refused".
func (b box) callPeer(host, want string) { b.t.Helper(); b.want(runPeer+"call "+host+" 7100", want) }

func (b box) awaitNote(name, text string) {
	b.t.Helper()
	b.sh("until grep -qsx " + text + " /dev/shm/" + name + "; do sleep 0.05; done")
}

func (b box) holdPeer(host string) {
	b.t.Helper()
	b.sh("rm -f /dev/shm/held /dev/shm/say; mkfifo /dev/shm/say")
	b.detach(runPeer + "hold " + host + " 7100")
	b.awaitNote("held", "open")
}

// sayToPeer sends a word on the held connection, and wants it back or "reset".
func (b box) sayToPeer(word, want string) {
	b.t.Helper()
	b.sh("echo " + word + " >/dev/shm/say")
	b.awaitNote("held", want)
}

func TestPrivateNetworks(t *testing.T) { testPrivateNetworks(t, "gvisor") }

func testPrivateNetworks(t *testing.T, isolation string) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Isolation: isolation, Args: []string{"--resolver", testnet.DNSAddr}})
	resolver := s.net.DNS()
	s.createNetwork("back")
	s.createNetwork("other")
	db, app := s.createPeer("db", "back"), s.createPeer("app", "other")
	dbAddr, appAddr := db.peerAddress(), app.peerAddress()

	t.Log("another network's machine is like one that does not exist")
	db.hibernate()
	app.callPeer("db.roost.internal", "unknown")
	app.callPeer("nobody.roost.internal", "unknown")
	app.callPeer(dbAddr, "refused")
	app.want("getent hosts "+dbAddr+" || echo none", "none")
	if state := db.info().State; state != client.Hibernated {
		t.Fatalf("a stranger has left db %s", state)
	}

	t.Log("a peer wakes it, by either name, and is seen under its own address")
	alone := app.checkpoint(client.CheckpointOptions{})
	app.joinNetwork("back", "back", "other")
	app.callPeer("db", appAddr)
	app.callPeer("DB.roost.internal.", appAddr)
	app.callPeer("app.roost.internal", appAddr)
	db.want("getent hosts "+appAddr+" | awk '{print $2}'", "app.roost.internal")

	t.Log("a stopped one boots, and its port is waited for")
	db.stop()
	app.callPeer("db", appAddr)

	t.Log("two dial each other at once")
	var both sync.WaitGroup
	for from, to := range map[box]string{app: "db", db: "app"} {
		want := from.peerAddress()
		from.pause()
		both.Go(func() {
			if out, err := from.shell(runPeer + "call " + to + " 7100").Output(); strings.TrimSpace(string(out)) != want {
				t.Errorf("%s to %s: got %q, %v", from.Name(), to, out, err)
			}
		})
	}
	both.Wait()

	t.Log("a connection lasts through a fork; the copy has the networks, and not the connection")
	app.holdPeer("db")
	copied := db.fork("copy")
	copied.awaitNote("served", "reset")
	app.sayToPeer("forked", "forked")
	copyAddr := copied.peerAddress()
	copied.callPeer(appAddr, copyAddr)
	if copyAddr == dbAddr {
		t.Fatal("the copy has its source's address")
	}

	t.Log("a leave cuts only what no other network allows")
	app.leaveNetwork("other", "back")
	app.sayToPeer("left", "left")
	app.leaveNetwork("back")
	db.awaitNote("served", "reset")
	app.sayToPeer("cut", "reset")
	app.callPeer(dbAddr, "refused")
	db.callPeer(appAddr, "refused")

	t.Log("a destroy cuts, and the address does not pass to the name's next machine, even after a restart")
	app.joinNetwork("back", "back")
	app.holdPeer("copy")
	must(t, copied.Destroy(s.ctx()))
	app.sayToPeer("gone", "reset")
	s.Restart()
	db.fork("copy")
	app.callPeer(copyAddr, "refused")
	app.callPeer("copy", appAddr)

	t.Log("a restore leaves the membership")
	app.restore(alone)
	app.callPeer(dbAddr, appAddr)

	for _, name := range []string{"roost.internal", "db", "copy", "in-addr"} {
		if resolver.Asked(name) {
			t.Errorf("the resolver was asked for %q: %v", name, resolver.Queries())
		}
	}

	t.Log("an egress policy has no say")
	app.holdPeer("db")
	must(t, s.Client.DefaultNetworkPolicy().Set(s.ctx(), client.NetworkPolicy{Rules: []client.NetworkRule{{Domain: "*", Action: "deny"}}}))
	app.sayToPeer("denied", "denied")
	app.callPeer("db", appAddr)

	t.Log("mistakes are refused, and leave nothing")
	_, taken := s.Client.CreateNetwork(s.ctx(), "back")
	_, badName := s.Client.CreateNetwork(s.ctx(), "Back.End")
	_, join := app.JoinNetwork(s.ctx(), "missing")
	_, leave := app.LeaveNetwork(s.ctx(), "missing")
	_, create := s.Client.CreateMachine(s.ctx(), "new", client.MachineOptions{Networks: []string{"missing"}})
	for i, c := range [][2]error{
		{taken, client.ErrConflict}, {badName, client.ErrInvalid}, {join, client.ErrNotFound}, {leave, client.ErrNotFound}, {create, client.ErrNotFound},
		{s.Client.DeleteNetwork(s.ctx(), "back"), client.ErrConflict}, {s.Client.DeleteNetwork(s.ctx(), "other"), nil},
	} {
		if !errors.Is(c[0], c[1]) {
			t.Errorf("case %d: got %v, want %v", i, c[0], c[1])
		}
	}
	if names := s.names(); !slices.Equal(names, []string{"app", "copy", "db"}) {
		t.Errorf("the machines are %q", names)
	}
}
