// Package server puts the parts together: a node that runs machines, and the API
// in front of it.
package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/cluster/watchdog"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/connector"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/driver/gvisor"
	"github.com/roostvm/roost/internal/driver/vm"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/setup"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/undo"
)

// node is an open data directory with its machines.
type node struct {
	data     datadir.Dir
	lock     io.Closer
	pool     *disk.Pool
	store    *store.Store
	cluster  *cluster.Cluster // nil on a single host
	secrets  *secret.Box
	tokens   *auth.Tokens
	journal  *journal.Journal
	network  *network.Network
	meter    *meter.Meter
	machines *machine.Manager

	connectors *connector.Service
	backups    backups

	// The rest is a cluster's.
	watchdog   *watchdog.Watchdog
	boundaries []string
	// advertised is what the address that other nodes dial resolves to.
	advertised     atomic.Pointer[[]netip.Addr]
	stopProtecting func()
}

func openNode(ctx context.Context, s config.Settings, log *slog.Logger, how opening) (_ *node, err error) {
	var u undo.Stack
	defer u.RunIfError(&err)
	n := &node{data: s.Data, secrets: secret.At(s.Data.SecretKey())}
	if err := errors.Join(setup.CheckData(ctx, s.Data), raiseFileLimit()); err != nil {
		return nil, err
	}
	if n.lock, err = s.Data.Lock(); err != nil {
		return nil, err
	}
	u.Push(n.lock.Close)
	if err := s.Data.CheckWhole(); err != nil {
		return nil, err
	}
	if n.network, err = network.New(network.Config{Allow: s.AllowPrivate, Refuse: storeAddresses(ctx, s, log), Resolvers: s.Resolvers, Log: log}); err != nil {
		return nil, err
	}
	u.Push(n.network.Close)
	cfg, err := machineConfig(ctx, s)
	if err != nil {
		return nil, err
	}
	if n.pool, err = disk.OpenPool(ctx, s.Data.Pool(), s.Data.PoolFile()); err != nil {
		return nil, fmt.Errorf("open the pool: %w", err)
	}
	u.Push(func() error { return unmountUnused(ctx, s.Data, n.pool) })
	cfg.Pool, cfg.Network, cfg.Log = n.pool, n.network, log
	for _, name := range slices.Sorted(maps.Keys(cfg.Boundaries)) {
		if cfg.Boundaries[name].Runtime != "" {
			n.boundaries = append(n.boundaries, name)
		}
	}
	if err := n.openStore(ctx, s, how, &cfg, &u); err != nil {
		return nil, err
	}
	if n.tokens, err = auth.OpenTokens(ctx, n.store); err != nil {
		return nil, fmt.Errorf("read the organizations and their tokens: %w", err)
	}
	cfg.CheckCount = n.tokens.CheckCount
	n.journal = journal.Open(n.store, log)
	u.Push(n.journal.Close)
	n.tokens.OnOrgDeleted(n.journal.Forget)
	cfg.Store, cfg.Journal = n.store, n.journal
	if err := n.openConnectors(ctx, &cfg, log); err != nil {
		return nil, err
	}
	u.Push(n.connectors.Close)
	if err := n.openMeter(ctx, s, &cfg); err != nil {
		return nil, err
	}
	if err := n.openBackups(ctx, s, &cfg); err != nil {
		return nil, err
	}
	// An interrupted adoption would count as a machine's crash.
	if n.machines, err = machine.Open(context.WithoutCancel(ctx), cfg); err != nil {
		return nil, err
	}
	n.tokens.OnOrgDeleted(n.machines.ForgetEgress)
	n.tokens.OnOrgDeleted(n.machines.ForgetSteps)
	return n, nil
}

func unmountUnused(ctx context.Context, data datadir.Dir, pool *disk.Pool) error {
	if _, err := os.Stat(data.Run()); err == nil {
		return nil // machines may be running on it
	}
	return pool.Unmount(context.WithoutCancel(ctx))
}

// checkDatabase refuses to start without the database that the disks belong to,
// since start-up would take them all for orphans and delete them.
func checkDatabase(data datadir.Dir, pool *disk.Pool) error {
	if info, err := os.Stat(data.Database()); err == nil && info.Size() > 0 {
		return nil
	}
	disks, err := pool.List(disk.Disks)
	if err == nil && len(disks) > 0 {
		err = fmt.Errorf("%s is missing or empty, but the pool holds %d disks; put the database back, or use a new data directory",
			data.Database(), len(disks))
	}
	return err
}

// machineConfig returns the part of the configuration that needs no closing.
func machineConfig(ctx context.Context, s config.Settings) (machine.Config, error) {
	blobs := blob.Open(s.Data.Blobs())
	have, partsErr := parts.Current(blobs)
	group, cgroupErr := cgroup.New(s.Data.Cgroup())
	authorities, authoritiesErr := network.HostAuthorities()
	if err := errors.Join(partsErr, cgroupErr, authoritiesErr); err != nil {
		return machine.Config{}, err
	}
	if s.Cluster.Role == config.RoleAPI {
		have.Runsc, have.Kernel = "", ""
	}
	choice := setup.Choose(ctx, s, have)
	return machine.Config{
		Blobs: blobs, Cgroup: group, RunDir: s.Data.Run(),
		Host: machine.Host{Isolation: choice.Isolation, IsolationReason: choice.Reason, Accel: choice.Accel},
		Boundaries: map[string]machine.Boundary{
			config.GVisor: {Driver: gvisor.New(), Runtime: have.Runsc},
			config.VM:     {Driver: vm.New(vm.Config{Accel: choice.Accel}), Runtime: have.Kernel, Virtual: true, Remark: choice.VMRemark},
		},
		Agent: have.Agent, HoldParts: s.Data.TryLockSetup, Authorities: authorities,
		DefaultImage: s.DefaultImage, Idle: s.Idle, HibernateAfter: s.HibernateAfter,
		Ready: s.Stock.Ready, Spare: s.Stock.Spare,
	}, nil
}

// raiseFileLimit is for the runtimes. Go raises its own limit, but gives children
// the old one unless the program sets it.
func raiseFileLimit() error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	limit.Cur = limit.Max
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

// close leaves running machines as they are. With none, it leaves nothing on the
// host but the data directory.
func (n *node) close(ctx context.Context) error {
	err := errors.Join(n.machines.Close(), n.meter.Flush(ctx), n.connectors.Close(), n.network.Close(), n.journal.Close())
	released, releaseErr := n.machines.ReleaseHost()
	err = errors.Join(err, n.closeStore(ctx, released))
	if released {
		err = errors.Join(err, n.pool.Unmount(ctx), disk.AwaitLoops(ctx, n.data.Blobs()))
	}
	return errors.Join(err, releaseErr, n.lock.Close())
}
