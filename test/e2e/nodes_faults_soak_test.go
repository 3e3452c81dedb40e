//go:build soak

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/setup"
)

// heldWrites makes a change to a machine's record wait while the test has advisory lock 1.
const heldWrites = `
	CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END';
	CREATE TRIGGER hold BEFORE UPDATE ON machines FOR EACH ROW EXECUTE FUNCTION hold()`

// catch freezes the machines while an operation is at its first change to a record. That write
// then succeeds, or fails with the database. It returns the operation's result.
func (l leased) catch(t *testing.T, outage bool, operation func(context.Context) error) error {
	t.Helper()
	ctx := t.Context()
	db, err := l.Connect(ctx)
	must(t, err)
	defer db.Close(ctx)
	exec := func(statement string) {
		_, err := db.Exec(ctx, statement)
		must(t, err)
	}
	exec("SELECT pg_advisory_lock(1)")
	result := make(chan error, 1)
	go func() { result <- operation(ctx) }()
	await(t, "the operation's write", func() bool {
		return len(result) > 0 || l.ask(t, "SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted)")
	})
	if len(result) > 0 {
		t.Fatalf("the operation has ended too early, with %v", <-result)
	}
	exec("BEGIN; SELECT FROM nodes FOR NO KEY UPDATE") // which holds up only the renewals
	l.awaitRefusal(t, "cannot reach its database")
	time.Sleep(300 * time.Millisecond) // this and the next can only let a fault show
	if outage {
		l.Postgres.Crash()
	} else {
		exec("SELECT pg_advisory_unlock(1)")
	}
	if time.Sleep(time.Second); outage {
		must(t, l.Postgres.Resume())
	} else {
		exec("ROLLBACK")
	}
	must(t, l.node.AwaitServing())
	return <-result
}

func TestSoakOperationsCaughtByAFreeze(t *testing.T) {
	t.Parallel()
	l := startLeased(t, "gvisor", func(s *site) { s.create("web").startWitness("kept") })
	must(t, l.Postgres.Exec(path.Base(l.Database), heldWrites))
	api, web := l.node.Client, l.node.Client.Machine("web")
	operations := []struct {
		name string
		run  func(context.Context) error
	}{
		{"create", func(ctx context.Context) error {
			return errorOf(api.CreateMachine(ctx, "new", client.MachineOptions{}))
		}},
		{"fork", func(ctx context.Context) error {
			return errorOf(web.Fork(ctx, client.ForkOptions{Names: []string{"new"}}))
		}},
		{"checkpoint", func(ctx context.Context) error { return errorOf(web.CreateCheckpoint(ctx, client.CheckpointOptions{})) }},
		{"pause", func(ctx context.Context) error { return errorOf(web.Pause(ctx)) }},
		{"hibernate", func(ctx context.Context) error { return errorOf(web.Hibernate(ctx)) }},
	}
	for _, operation := range operations {
		for _, outage := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, outage=%v", operation.name, outage), func(t *testing.T) {
				if err := l.catch(t, outage, operation.run); err != nil && !outage {
					t.Errorf("a freeze alone has failed it: %v", err)
				}
				await(t, "the records to agree with the node", func() bool {
					_ = api.Machine("new").Destroy(t.Context()) // there may be none
					info, err := web.Info(t.Context())
					return err == nil && l.ask(t, fmt.Sprintf("SELECT bool_and(name = 'web' AND state = '%s') FROM machines", info.State))
				})
				if said := l.sh(t, "web", askWitness); !strings.HasPrefix(said, "kept ") {
					t.Errorf("the machine's memory says %q", said)
				}
			})
		}
	}

	t.Run("a machine that is partly destroyed starts no more, and goes once it can", func(t *testing.T) {
		must(t, l.Postgres.Exec(path.Base(l.Database), "CREATE TABLE pin (id TEXT REFERENCES machines (id)); INSERT INTO pin SELECT id FROM machines"))
		await(t, "the destruction to begin", func() bool {
			return web.Destroy(t.Context()) != nil && l.ask(t, "SELECT intent = 'destroy' FROM machines")
		})
		if _, err := web.Wake(t.Context()); err == nil {
			t.Error("it woke")
		}
		must(t, l.Postgres.Exec(path.Base(l.Database), "DROP TABLE pin"))
		await(t, "its record to go", func() bool { return l.ask(t, "SELECT COUNT(*) = 0 FROM machines") })
		await(t, "its disks to go", func() bool { return len(l.node.PoolFiles("disks")) == 0 })
	})
}

func TestSoakANodeRefusesOlderRecords(t *testing.T) {
	t.Parallel()
	c := roosttest.StartCluster(t, roosttest.ClusterOptions{Nodes: make([]roosttest.NodeOptions, 1), Isolation: "gvisor"})
	n, name := c.Nodes[0], path.Base(c.Database)
	must(t, n.Stop())
	must(t, c.Postgres.Exec("postgres", "CREATE DATABASE older TEMPLATE "+name))
	must(t, n.Start())
	throughNode(t, n).create("web").startWitness("kept")
	must(t, n.Stop())

	n.SetArgs("--database", strings.Replace(c.Database, name, "older", 1))
	must(t, n.Restart())
	if why := setup.Waiting(n.Data); !strings.Contains(why, "the database lacks changes") {
		t.Errorf("the node waits for %q", why)
	}
	n.SetArgs()
	must(t, errors.Join(n.Stop(), n.Start()))
	throughNode(t, n).box("web").want(askWitness, "kept 1")
}

func TestSoakABareAPINodeOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	c := roosttest.StartCluster(t, roosttest.ClusterOptions{Nodes: make([]roosttest.NodeOptions, 1), Lease: time.Minute, Isolation: "gvisor"})
	first := c.Nodes[0]
	api, err := c.NewHost(roosttest.NodeOptions{Args: []string{"--role", "api"}})
	must(t, err)
	token, err := first.Client.CreateJoinToken(t.Context(), 0)
	must(t, errors.Join(err, os.RemoveAll(api.Data.Blobs())))
	must(t, api.Join(token.Token))
	succeeds(t, api.Command("setup"))
	must(t, api.Start())
	web := throughNode(t, api).create("web")
	web.want("echo there", "there")

	must(t, first.CutOff())
	if _, err := web.Pause(t.Context()); err == nil {
		t.Error("a machine that is cut off was paused")
	}
	if n := listedNodes(t, api)["n1"]; n.State != client.NodeUp || !n.Leader {
		t.Errorf("a request waited for a silent node as long as its lease: %+v", n)
	}
	await(t, "the api node to lead", func() bool { return listedNodes(t, api)["n2"].Leader })
	must(t, first.Start())
	if nodes := listedNodes(t, first); !nodes["n2"].Leader {
		t.Errorf("after the first node's return: %+v", nodes)
	}
}
