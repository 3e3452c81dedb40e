package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/network/namespace"
	"github.com/roostvm/roost/internal/process"
	"github.com/roostvm/roost/internal/roosttest"
)

// throughNode gives the helpers of a single server a node to talk to.
func throughNode(t *testing.T, n *roosttest.Node) *site {
	return &site{Server: &roosttest.Server{Server: n.Server}, t: t}
}

func listedNodes(t *testing.T, through *roosttest.Node) map[string]client.Node {
	t.Helper()
	nodes, err := through.Client.Nodes(t.Context())
	must(t, err)
	byName := map[string]client.Node{}
	for _, n := range nodes {
		byName[n.Name] = n
	}
	return byName
}

func succeeds(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var complaint strings.Builder
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v: %s%s", cmd, err, out, &complaint)
	}
	return strings.TrimSpace(string(out))
}

func passwordsOf(t *testing.T, c *roosttest.Cluster) (passwords []string) {
	for _, address := range []string{c.Database, c.ObjectStore} {
		u, err := url.Parse(address)
		must(t, err)
		password, _ := u.User.Password()
		passwords = append(passwords, password)
	}
	return passwords
}

func TestNodes(t *testing.T) {
	t.Parallel()
	c := roosttest.StartCluster(t, roosttest.ClusterOptions{Nodes: []roosttest.NodeOptions{
		{Args: []string{"--region", "eu", "--login-lifetime", "2h"}}, {Args: []string{"--role", "api"}},
	}})
	first, api := c.Nodes[0], c.Nodes[1]
	hasNoPassword := func(t *testing.T, what, text string) {
		t.Helper()
		if slices.ContainsFunc(passwordsOf(t, c), func(password string) bool { return strings.Contains(text, password) }) {
			t.Errorf("%s has a password: %s", what, text)
		}
	}
	refuses := func(t *testing.T, cmd *exec.Cmd, want string) {
		t.Helper()
		out, err := cmd.CombinedOutput()
		if hasNoPassword(t, "an error", string(out)); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%v gave %v and %q, want a refusal with %q", cmd.Args[3:5], err, out, want)
		}
	}
	joinCommand := func(t *testing.T) []string { return strings.Fields(succeeds(t, api.Command("node", "token")))[1:] }
	worker, err := c.NewHost(roosttest.NodeOptions{})
	must(t, err)
	t.Cleanup(func() { _ = worker.Command("down").Run() }) // its server is not the harness's

	t.Run("one command joins a host and starts it", func(t *testing.T) {
		join := joinCommand(t)
		refuses(t, worker.Command("node", "join", join[2][:len(join[2])-3]), "not a whole join token")
		refuses(t, worker.Command(append(join, "--node-name", "n1")...), "has a node named n1 already")
		join = append(join, "--node-name", "n3", "--role", "worker", "--accel", "tcg")
		succeeds(t, worker.Command(append(join, "--no-start")...))
		if state := listedNodes(t, api)["n3"].State; state != client.NodeJoined {
			t.Errorf("before its start, the node is %s", state)
		}
		// As if the join had broken before its last step.
		must(t, os.Remove(worker.Data.NodeIdentity()))
		must(t, os.WriteFile(string(worker.Data)+"/format", []byte("1\n"), 0o644))
		if out := succeeds(t, worker.Command(join...)); !strings.Contains(out, "The node n3 is up") {
			t.Errorf("the join said %q", out)
		}
		stranger, err := c.NewHost(roosttest.NodeOptions{})
		must(t, err)
		refuses(t, stranger.Command(append(join, "--node-name", "n4")...), "has expired or has been used")
		succeeds(t, stranger.Command("up", "--accel", "tcg"))
		refuses(t, stranger.Command(joinCommand(t)...), "in use by another roost")
		succeeds(t, stranger.Command("down"))
		refuses(t, stranger.Command(joinCommand(t)...), "holds a single host's machines")
		serve := stranger.Command("serve")
		serve.Env = append(serve.Env, "ROOST_DATABASE="+c.Database, "ROOST_OBJECT_STORE="+c.ObjectStore)
		refuses(t, serve, "roost database move")
	})

	t.Run("every node has the keys and the settings, and shows no password", func(t *testing.T) {
		for _, file := range []string{"secret.key", "backup.key", "ssh_host_key", "admin.token"} {
			want, err := os.ReadFile(string(first.Data) + "/" + file)
			must(t, err)
			if got, err := os.ReadFile(string(worker.Data) + "/" + file); err != nil || string(got) != string(want) {
				t.Errorf("the worker has another %s (%v)", file, err)
			}
		}
		server, err := process.Open(worker.Data.PIDFile())
		must(t, err)
		defer server.Close()
		args, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", server.PID()))
		if must(t, err); !strings.Contains(string(args), "--login-lifetime=2h") {
			t.Errorf("the worker runs as %q", args)
		}
		hasNoPassword(t, "a command line", string(args))
		hasNoPassword(t, "a log", c.Logs())
		hasNoPassword(t, "doctor", succeeds(t, worker.Command("doctor", "--accel", "tcg")))
		sockets, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp", server.PID()))
		sockets6, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp6", server.PID())) // a host may have no IPv6
		if must(t, err); strings.Count(string(sockets)+string(sockets6), ":0000 0A ") != 1 {
			t.Errorf("a worker listens only for nodes, and has these sockets:\n%s%s", sockets, sockets6)
		}
	})

	web := throughNode(t, first).createWith("web", client.MachineOptions{Region: "eu"})
	t.Run("list", func(t *testing.T) {
		var nodes []client.Node
		must(t, json.Unmarshal([]byte(succeeds(t, api.Command("node", "list", "--json"))), &nodes))
		var got []string
		for _, n := range nodes {
			got = append(got, fmt.Sprint(n.Name, "/", n.Role, "/", n.Region, "/", n.State, " ", n.Leader, n.Machines, n.FreeMemoryBytes > 0, n.Boundaries, n.Address))
		}
		want := []string{
			"n1/all/eu/up true 1 true [gvisor vm]198.51.100.11:7710", "n2/api//up false 0 false []198.51.100.12:7710", "n3/worker//up false 0 true [gvisor vm]198.51.100.13:7710",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})

	t.Run("guests reach no part of the cluster", func(t *testing.T) {
		bystander := c.Nodes[3].Addr // which has not joined
		l, err := namespace.Open(c.Nodes[3].Namespace, func() (net.Listener, error) { return net.Listen("tcp", bystander+":80") })
		must(t, err)
		defer l.Close()
		store, err := url.Parse(c.ObjectStore)
		must(t, err)
		web := throughNode(t, first).box(web.Name())
		for address, want := range map[string]string{
			bystander + "/80": "open", api.Addr + "/7700": "refused", worker.Addr + "/7710": "refused",
			devserver.DatabaseAddr + "/5432": "refused", devserver.StoreAddr + "/" + store.Port(): "refused",
		} {
			web.want("bash -c '</dev/tcp/"+address+"' 2>/dev/null && echo open || echo refused", want)
		}
	})

	t.Run("a node opens only with its own database, region and name", func(t *testing.T) {
		throughNode(t, first).box(web.Name()).sh("echo kept > /dev/shm/note")
		must(t, first.Stop())
		empty, err := c.Postgres.NewDatabase()
		must(t, err)
		for flag, want := range map[string]string{
			"--database=": "its records are in PostgreSQL", "--database=" + empty: "this database holds none",
			"--database=" + strings.Replace(c.Database, "@", "x@", 1): "password authentication failed",
			"--object-store=" + c.Store.NewURL():                      "does not hold the cluster's backups",
			"--region=us":                                             "must stay in their region", "--role=api": "an api node cannot run", "--node-name=other": "keeps its name",
		} {
			refuses(t, first.Command("serve", "--accel=tcg", flag), want)
		}
		if kept, err := os.ReadFile(first.Data.NodeSettings()); err != nil || !strings.Contains(string(kept), path.Base(c.ObjectStore)) {
			t.Errorf("a bucket that was refused has replaced the node's own (%v)", err)
		}
		if out := succeeds(t, first.Command("down", "--json")); !strings.Contains(out, "hibernated") {
			t.Errorf("down said %s", out)
		}
		must(t, devserver.CheckReleased(first.Data))
		if nodes := listedNodes(t, api); nodes["n1"].State != client.NodeDown {
			t.Errorf("after down, the nodes are %+v", nodes)
		}
		await(t, "the api node to lead", func() bool { return listedNodes(t, api)["n2"].Leader })
		must(t, first.Start())
		throughNode(t, first).box(web.Name()).want("cat /dev/shm/note", "kept")
	})

	t.Run("remove", func(t *testing.T) {
		refuses(t, api.Command("node", "remove", "n1"), "has 1 machine")
		if err := api.Client.RemoveNode(t.Context(), "n9"); !errors.Is(err, client.ErrNotFound) {
			t.Errorf("removing no node gave %v", err)
		}
		succeeds(t, api.Command("node", "remove", "n3"))
		await(t, "the removed node to end", func() bool {
			server, err := process.Open(worker.Data.PIDFile())
			return err != nil || server.Close() != nil
		})
		must(t, devserver.CheckReleased(worker.Data))
		refuses(t, worker.Command("up", "--accel", "tcg"), "has been removed")
		succeeds(t, worker.Command("uninstall", "--force"))
		if _, listed := listedNodes(t, first)["n3"]; listed || worker.Data.Exists() {
			t.Error("the node is still there")
		}
	})
}
