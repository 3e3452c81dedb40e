// Package machine runs the lifecycle of machines, one operation at a time for
// each.
//
// The database is the single commit point. An operation first makes files and
// host resources under fresh names, then records those names, then removes what
// they replace. Whatever no record names is an orphan, which Open clears away.
package machine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/connector"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/store"
)

// Boundary is one way of separating guests from the host.
type Boundary struct {
	Driver driver.Driver
	// Runtime is what new boots use. Without one, machines can only be adopted
	// and woken.
	Runtime blob.Digest
	// Virtual says that the guest has a kernel of its own: it mounts its disk,
	// sits behind a tap, boots slowly, and has a clock that stops in a pause.
	Virtual bool
	// Remark follows the reason in the record of a machine that asked for this
	// boundary.
	Remark string
}

// Host says which boundary new machines get, and why.
type Host struct {
	Isolation, IsolationReason string
	Accel                      string
}

// Config is what a Manager is made of.
type Config struct {
	Store   *store.Store
	Pool    *disk.Pool
	Blobs   *blob.Store
	Network *network.Network
	Journal *journal.Journal
	// Cgroup and RunDir are the parents of all the machines' own.
	Cgroup *cgroup.Group
	RunDir string
	// Lease is nil on a single host.
	Lease *NodeLease

	Host       Host
	Boundaries map[string]Boundary
	Agent      blob.Digest
	// DefaultImage is for a new machine that asks for none. Empty means base.
	DefaultImage string
	// HoldParts keeps setup from adding blobs until the result is closed. It
	// returns nil while setup is at work.
	HoldParts func() (io.Closer, error)
	// CheckCount, if set, holds tokens to their counts of machines.
	CheckCount CountCheck
	// Authorities are the extra certificate authorities that guests trust, as PEM.
	Authorities []byte
	// Connectors may be nil.
	Connectors *connector.Service

	// Idle is how long a machine runs unused before it pauses, and HibernateAfter
	// how long it then stays paused. Zero means for ever.
	Idle, HibernateAfter time.Duration

	// Ready is how many machines are kept booted for creates, and Spare how many runtimes
	// are kept started for any start.
	Ready, Spare int

	Backups BackupConfig

	Meter *meter.Meter
	// MemoryReserve is how much of the host's memory to keep available, or AutoReserve.
	// Zero leaves the host to itself.
	MemoryReserve int64

	Log *slog.Logger
}

// Manager owns the machines of one node.
type Manager struct {
	cfg      Config
	bases    *disk.Bases
	boots    bootCache
	stock    stock
	images   images
	steps    stepCache
	watchers watchers
	volumes  volumeGuard
	peering  peering
	egress   egressPolicies
	limits   limiter
	backups  *backups
	moves    moves
	census   census
	stirs    stirs
	callers  chan *Caller
	// claimed is the space that the saves in progress may yet write.
	claimed atomic.Int64
	// shedding is set while checkpoints are deleted to make room.
	shedding atomic.Bool

	closing    context.Context
	startClose context.CancelFunc

	// Lock order: a machine's turn, then images.mu, then mu, then the machine's mu, then the census's.
	mu         sync.Mutex
	machines   map[Ref]*machine // changes only through enrolLocked and dismissLocked
	background sync.WaitGroup   // grows only under mu, and not once closing
}

// Open takes over the machines that the last server left, and starts putting
// idle ones to sleep.
func Open(ctx context.Context, cfg Config) (*Manager, error) {
	mg := &Manager{cfg: cfg, bases: disk.NewBases(filepath.Join(cfg.RunDir, "images")), machines: map[Ref]*machine{}}
	mg.stock.ready.size, mg.stock.spares.size, mg.stock.changed = cfg.Ready, cfg.Spare, make(chan struct{}, 1)
	mg.callers, mg.images.borrowed = make(chan *Caller), map[store.Image]time.Time{}
	mg.closing, mg.startClose = context.WithCancel(context.Background())
	mg.Watch(mg.announce)
	if err := errors.Join(mg.peering.load(ctx, cfg.Store), mg.loadEgress(ctx), mg.loadSteps(ctx), mg.loadBackups(ctx)); err != nil {
		return nil, errors.Join(err, mg.Close())
	}
	if err := mg.recover(ctx); err != nil {
		return nil, errors.Join(err, mg.Close())
	}
	close(mg.peering.recovered)
	mg.clearWorkspaces()
	mg.followConnectors()
	mg.startBackups()
	mg.openStock(ctx)
	cfg.Meter.OnChange(mg.stirs.stir)
	mg.spawn(mg.watchIdleness)
	mg.spawn(mg.watchSpace)
	mg.spawn(mg.watchAlarms)
	mg.spawn(mg.watchGarbage)
	mg.spawn(mg.watchEgress)
	mg.spawn(mg.watchUsage)
	mg.spawn(mg.watchStorage)
	mg.spawn(mg.watchLimits)
	mg.spawn(mg.watchMemory)
	return mg, nil
}

// Close waits for the operations in progress and lets go of the machines, which
// stay as they are.
func (mg *Manager) Close() error {
	mg.mu.Lock()
	mg.startClose()
	mg.mu.Unlock()
	mg.background.Wait()
	var err error
	for _, m := range mg.all() {
		m.turn <- struct{}{} // never given back
		m.stopAdmitting()
		m.dropLink()
		if m.run != nil {
			err = errors.Join(err, m.run.letGo())
		}
	}
	return errors.Join(err, mg.saveEgress(context.Background(), egress.Minor), mg.boots.clear(mg.cfg.Pool))
}

// ReleaseHost removes the mounts, cgroup and directories that the machines
// share, after Close. It does nothing, and returns false, while any has a runtime.
func (mg *Manager) ReleaseHost() (bool, error) {
	if runs, err := mg.runsOnHost(); err != nil || len(runs) > 0 {
		return false, err
	}
	err := errors.Join(mg.bases.Unmount(), mg.cfg.Cgroup.Remove())
	for _, dir := range []string{mg.runsDir(), mg.cfg.RunDir} {
		if removed := os.Remove(dir); !errors.Is(removed, os.ErrNotExist) {
			err = errors.Join(err, removed)
		}
	}
	return true, err
}

// SleepAll leaves no machine with a runtime. One that cannot hibernate is
// stopped. It calls report with each machine's new state.
func (mg *Manager) SleepAll(ctx context.Context, report func(Info)) error {
	var errs []error
	for _, m := range mg.all() {
		if !m.info().State.live() {
			continue
		}
		info, err := mg.operate(ctx, m.ref, (*machine).hibernateOrStop)
		if err != nil {
			errs = append(errs, fmt.Errorf("stop %s: %w", m.ref.Name, err))
			continue
		}
		report(info)
	}
	return errors.Join(errs...)
}

// Host says which boundary new machines get, and why.
func (mg *Manager) Host() Host { return mg.cfg.Host }

// node names the one that this manager runs on.
func (mg *Manager) node() string { return mg.cfg.Store.Node() }

func (mg *Manager) all() []*machine {
	mg.mu.Lock()
	defer mg.mu.Unlock()
	return slices.Collect(maps.Values(mg.machines))
}

func (mg *Manager) find(ref Ref) (*machine, error) {
	mg.mu.Lock()
	defer mg.mu.Unlock()
	if m := mg.machines[Ref{Org: ref.Org, Name: ref.Name}]; m != nil && !hidden(ref.Name) && m.answersTo(ref) {
		return m, nil
	}
	return nil, notFound(ref)
}

func notFound(ref Ref) error {
	return fault.New(fault.NotFound, "there is no machine %.80q; run: roost list", ref.Name)
}

var errClosing = fault.New(fault.Unavailable, "the server is shutting down; try again when it is back")

// operate runs f in the machine's turn, and returns the machine as f left it.
func (mg *Manager) operate(ctx context.Context, ref Ref, f func(*machine, context.Context) error) (Info, error) {
	m, err := mg.find(ref)
	if err != nil {
		return Info{}, err
	}
	var info Info
	err = m.inTurn(ctx, func(ctx context.Context) error {
		defer func() { info = m.info() }()
		return f(m, ctx)
	})
	return info, err
}
