package devserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/devhost/postgres"
	"github.com/roostvm/roost/internal/devhost/seaweed"
)

const (
	// ShortLease is for tests that wait for a lease to end. On a loaded host it may end unasked.
	ShortLease = 5 * time.Second
	longLease  = 5 * time.Minute
)

// ClusterOptions describes a cluster. All but Nodes is for every node, as in Options.
type ClusterOptions struct {
	// Nodes are three plain ones by default. The first founds the cluster, and must serve the API.
	Nodes []NodeOptions
	// Lease is by default too long for any load to end it.
	Lease     time.Duration
	Isolation string
	Dev       Dev
	Args, Env []string
}

// Cluster is PostgreSQL, SeaweedFS and real nodes, on a network that reaches nothing else.
type Cluster struct {
	// Nodes are named n1, n2 and so on.
	Nodes    []*Node
	Postgres *postgres.Server
	Store    *seaweed.Server
	// Database and ObjectStore are the nodes' settings, which work in Namespace and in theirs.
	Database, ObjectStore, Namespace string

	parts   Parts
	options ClusterOptions
	lan     lan
}

// StartCluster returns once every node serves. Call Close.
func StartCluster(options ClusterOptions) (_ *Cluster, err error) {
	c := &Cluster{options: options}
	if c.parts, err = Prepare(); err != nil {
		return nil, err
	}
	if c.lan.dir, err = c.parts.TempDir(); err != nil {
		return nil, err
	}
	if err := c.start(); err != nil {
		return nil, errors.Join(err, c.Discard())
	}
	return c, nil
}

func (c *Cluster) start() error {
	if err := c.lan.create(); err != nil {
		return err
	}
	c.Namespace = c.lan.hub()
	var steps errgroup.Group
	steps.Go(func() (err error) {
		if c.Postgres, err = postgres.Start(postgres.Options{Namespace: c.Namespace, Host: DatabaseAddr}); err == nil {
			c.Database, err = c.Postgres.NewDatabase()
		}
		return err
	})
	steps.Go(func() (err error) {
		if c.Store, err = seaweed.Start(seaweed.Options{Namespace: c.Namespace, Host: StoreAddr}); err == nil {
			c.ObjectStore = c.Store.NewURL()
		}
		return err
	})
	steps.Go(func() error {
		nodes := c.options.Nodes
		if len(nodes) == 0 {
			nodes = make([]NodeOptions, 3)
		}
		for _, own := range nodes {
			if _, err := c.NewHost(own); err != nil {
				return err
			}
		}
		return nil
	})
	if err := steps.Wait(); err != nil {
		return err
	}
	first := c.Nodes[0]
	first.options.Env = append([]string{
		"ROOST_DATABASE=" + c.Database, "ROOST_OBJECT_STORE=" + c.ObjectStore, "ROOST_NODE_NAME=" + first.Name,
		"ROOST_LEASE=" + cmp.Or(c.options.Lease, longLease).String(),
	}, first.options.Env...)
	if err := first.Start(); err != nil {
		return err
	}
	for _, n := range c.Nodes[1:] {
		steps.Go(func() error { return c.admit(n) })
	}
	return steps.Wait()
}

// NewHost adds to Nodes one that has neither joined nor started.
func (c *Cluster) NewHost(own NodeOptions) (*Node, error) {
	i := len(c.Nodes)
	n, err := newNode(host{c.lan, fmt.Sprintf("n%d", i+1), fmt.Sprintf("198.51.100.%d", firstNodeOctet+i)}, c.options, own)
	if err == nil {
		c.Nodes = append(c.Nodes, n)
	}
	return n, err
}

// Add joins one more node through the first, and starts it.
func (c *Cluster) Add(own NodeOptions) (*Node, error) {
	n, err := c.NewHost(own)
	if err != nil {
		return nil, err
	}
	return n, c.admit(n)
}

func (c *Cluster) admit(n *Node) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	token, err := c.Nodes[0].Client.CreateJoinToken(ctx, 0)
	if err == nil {
		err = n.Join(token.Token)
	}
	if err != nil {
		return fmt.Errorf("add %s: %w", n.Name, err)
	}
	return n.Start()
}

// Connect opens the cluster's database.
func (c *Cluster) Connect(ctx context.Context) (*pgx.Conn, error) {
	address, err := url.Parse(c.Database)
	if err != nil {
		return nil, err
	}
	return c.Postgres.Connect(ctx, strings.TrimPrefix(address.Path, "/"))
}

// RestartPostgres crashes the database, and returns once it answers again.
func (c *Cluster) RestartPostgres() error {
	c.Postgres.Crash()
	return c.Postgres.Resume()
}

// Logs returns all that the nodes have said.
func (c *Cluster) Logs() string {
	var logs strings.Builder
	for _, n := range c.Nodes {
		fmt.Fprintf(&logs, "the log of %s:\n%s", n.Name, n.Log())
	}
	return logs.String()
}

// Close undoes the faults, destroys the machines, stops the nodes and deletes everything.
// Anything that a node leaves on the host meanwhile is an error.
func (c *Cluster) Close() error {
	err := c.empty()
	if err != nil {
		err = fmt.Errorf("%w\n%s", err, c.Logs())
	}
	return errors.Join(err, c.Discard())
}

func (c *Cluster) empty() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if c.Postgres.Exec("postgres", "SELECT 1") != nil {
		if err := c.RestartPostgres(); err != nil {
			return err
		}
	}
	err := c.each(func(n *Node) error {
		if !n.Data.IsNode() {
			return nil
		} else if err := n.Start(); err != nil && !strings.Contains(n.Log(), cluster.ErrRemoved.Error()) {
			return err
		}
		return nil
	})
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.Running() && n.hasAPI() }); i >= 0 {
		if err := c.destroyMachines(ctx); err != nil {
			return err
		}
		if err := c.checkEmpty(ctx, c.Nodes[i].Client); err != nil {
			return err
		}
	}
	return c.each(func(n *Node) error {
		if n.Running() {
			if err := n.Stop(); err != nil {
				return err
			}
		}
		return CheckReleased(n.Data)
	})
}

func (c *Cluster) each(f func(*Node) error) error {
	var all errgroup.Group
	for _, n := range c.Nodes {
		all.Go(func() error {
			if err := f(n); err != nil {
				return fmt.Errorf("%s: %w", n.Name, err)
			}
			return nil
		})
	}
	return all.Wait()
}

// destroyMachines tries until the nodes have found each other again.
func (c *Cluster) destroyMachines(ctx context.Context) error {
	for ; ; time.Sleep(50 * time.Millisecond) {
		var failures error
		for _, n := range c.Nodes {
			if !n.Running() || !n.hasAPI() {
				continue
			}
			machines, err := n.Client.ListMachines(ctx, client.ListOptions{})
			for _, m := range machines {
				err = errors.Join(err, n.Client.Machine(m.Name).Destroy(ctx))
			}
			failures = errors.Join(failures, err)
		}
		if failures == nil || ctx.Err() != nil {
			return failures
		}
	}
}

// checkEmpty allows each node a copy of every volume and template.
func (c *Cluster) checkEmpty(ctx context.Context, api *client.Client) error {
	volumes, err := api.Volumes(ctx)
	images, imagesErr := api.Images(ctx)
	if err := errors.Join(err, imagesErr); err != nil {
		return err
	}
	templates := len(slices.DeleteFunc(images, func(img client.Image) bool { return img.Template == nil }))
	return c.each(func(n *Node) (err error) {
		if !n.Running() {
			return nil
		}
		for area, most := range map[string]int{"runtimes": 0, "disks": len(volumes) + templates, "snapshots": templates} {
			if have := n.PoolFiles(area); len(have) > most {
				err = errors.Join(err, fmt.Errorf("with no machine left, the pool has these %s: %v", area, have))
			}
		}
		return err
	})
}

// Discard ends and deletes everything, and checks nothing.
func (c *Cluster) Discard() error {
	err := c.each(func(n *Node) error {
		n.Kill()
		n.HTTP.CloseIdleConnections()
		return c.parts.Remove(n.Data)
	})
	if c.Postgres != nil {
		err = errors.Join(err, c.Postgres.Close())
	}
	if c.Store != nil {
		err = errors.Join(err, c.Store.Close())
	}
	return errors.Join(err, c.parts.Remove(datadir.Dir(c.lan.dir)))
}
