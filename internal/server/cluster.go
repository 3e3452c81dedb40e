package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/cluster/watchdog"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/undo"
)

// errFenceMoved ends a node's server, for another in the same process.
var errFenceMoved = errors.New("this node's fence has moved")

// opening is what a node of a cluster is opened with, beyond its settings.
type opening struct {
	// version is empty if it is not going to serve.
	version string
	// waiting is told why the node cannot have its lease yet.
	waiting func(why error)
	// end ends the context that the node was opened with.
	end context.CancelCauseFunc
}

// openStore opens the database that the data directory belongs to. In a cluster it also
// takes the node's lease, and lets the machines that are still the node's go on.
func (n *node) openStore(ctx context.Context, s config.Settings, how opening, cfg *machine.Config, u *undo.Stack) (err error) {
	if s.Cluster.Database == "" && !s.Data.IsNode() {
		return n.openSQLite(ctx, s, u)
	}
	id, err := n.identify(ctx, s)
	if err != nil {
		return err
	}
	if n.watchdog, err = watchdog.Start(s.Data, cfg.Log); err != nil {
		return err
	}
	u.Push(func() error {
		runs, err := cfg.Cgroup.Children()
		return errors.Join(err, n.closeStore(context.WithoutCancel(ctx), err == nil && len(runs) == 0))
	})
	err = cluster.Retry(ctx, how.waiting, func() (err error) {
		if err = id.CheckDatabase(ctx, s.Cluster.Database); err == nil {
			n.store, err = store.OpenPostgres(ctx, s.Cluster.Database, id.Name)
		}
		return err
	})
	if err != nil {
		return err
	}
	n.store.KeepWitness(s.Data.NodeWrites())
	if n.cluster, err = cluster.Open(ctx, n.clusterConfig(ctx, s, id, how, cfg.Log)); err != nil {
		return err
	}
	n.protectCluster(ctx, s)
	cfg.Store, cfg.Lease = n.store, &machine.NodeLease{HeldFor: n.cluster.HeldFor, Stopping: ctx.Done()}
	if err := machine.KillStrayRuns(ctx, *cfg); err != nil {
		return err
	}
	return n.cluster.Thaw()
}

func (n *node) openSQLite(ctx context.Context, s config.Settings, u *undo.Stack) (err error) {
	if s.Cluster.Role != "" && s.Cluster.Role != config.RoleAll {
		return errors.New("--role is for a node of a cluster; found one with --database, or run: roost node join")
	}
	if err := checkDatabase(s.Data, n.pool); err != nil {
		return err
	}
	if n.store, err = store.Open(ctx, s.Data.Database()); err == nil {
		u.Push(n.store.Close)
	}
	return err
}

// identify founds a cluster, unless the directory belongs to one.
func (n *node) identify(ctx context.Context, s config.Settings) (*cluster.Identity, error) {
	if !s.Data.IsNode() {
		if err := checkUnused(ctx, s.Data, n.pool, "start it without --database, or take them along with: roost database move"); err != nil {
			return nil, err
		}
		if err := found(ctx, s, false); err != nil {
			return nil, err
		}
	}
	id, err := cluster.LoadIdentity(s.Data)
	switch {
	case err != nil:
		return nil, err
	case s.Cluster.Database == "":
		return nil, fmt.Errorf("%s is the node %s of a cluster, and its records are in PostgreSQL; give --database and --object-store, or for a single host use another directory", s.Data, id.Name)
	case cmp.Or(s.Cluster.Name, id.Name) != id.Name:
		return nil, fmt.Errorf("%s is the node %s, and a node keeps its name; leave out --node-name", s.Data, id.Name)
	}
	return id, s.Data.MarkNode()
}

func (n *node) clusterConfig(ctx context.Context, s config.Settings, id *cluster.Identity, how opening, log *slog.Logger) cluster.Config {
	cfg := cluster.Config{
		Identity: id, Store: n.store, Secrets: n.secrets, Watchdog: n.watchdog,
		Role: cluster.Role(s.Cluster.Role), Region: s.Cluster.Region, Version: how.version, Lease: s.Cluster.Lease, FailoverAfter: s.Cluster.FailoverAfter,
		Welcome: func() (cluster.Welcome, error) { return welcome(s) },
		Waiting: how.waiting, Lost: func() { how.end(errFenceMoved) }, Log: log,
	}
	if how.version != "" {
		cfg.Listen, cfg.Address = s.Cluster.Listen, advertised(ctx, s.Cluster)
	}
	return cfg
}

// closeStore leaves the lease and the watchdog to the next server, unless no machine runs.
func (n *node) closeStore(ctx context.Context, released bool) (err error) {
	if n.stopProtecting != nil {
		n.stopProtecting()
	}
	if n.cluster.Close(); n.cluster != nil && released {
		n.cluster.EndLease(ctx)
	}
	if n.watchdog != nil {
		if n.watchdog.Close(); released {
			err = watchdog.Stop(n.data)
		}
	}
	if n.store != nil {
		err = errors.Join(err, n.store.Close())
	}
	return err
}

// serveCluster opens the node to the others. Every handler for them comes before it.
func (n *node) serveCluster(ctx context.Context) (stop func()) {
	return n.cluster.Serve(ctx, func() cluster.Report {
		r := cluster.Report{Boundaries: n.boundaries, Addresses: n.ownAddresses()}
		if len(r.Boundaries) > 0 {
			// A figure that cannot be read counts as none.
			memory, _ := n.machines.HostMemory()
			pool, _ := n.pool.Capacity()
			r.Isolation, r.FreeMemory, r.FreeDisk = n.machines.Host().Isolation, max(memory.AvailableBytes-memory.ReserveBytes, 0), pool.FreeBytes
			if n.pool.Grows() {
				spare, _ := n.pool.RoomIn(string(n.data), 0)
				r.FreeDisk += spare
			}
		}
		return r
	})
}

// asWorker turns off the ways in, and keeps the URLs that they give a machine.
func asWorker(s config.Settings) config.Settings {
	if s.Domain.Listen != config.Off {
		s.Domain.Port, s.Domain.Listen = cmp.Or(s.Domain.Port, portOf(s.Domain.Listen)), config.Off
	}
	s.SSH.Listen = config.Off
	return s
}

// portOf takes an address that the settings have checked.
func portOf(address string) int {
	_, text, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(text)
	return port
}
