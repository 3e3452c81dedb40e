package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/timing"
)

const (
	// runtimeTimeout bounds a call that a healthy runtime answers at once.
	runtimeTimeout = 30 * time.Second
	// memoryTimeout bounds a boot, a save or a load.
	memoryTimeout = 5 * time.Minute
)

// run is a runtime and the host resources around it. Each run has a name of its
// own, so a restore can start the new one before it gives up the old.
type run struct {
	mg       *Manager
	name     string
	boundary Boundary
	spec     driver.Spec
	overlay  disk.Overlay
	views    disk.Views
	volumes  disk.Volumes
	gateway  *network.Gateway
	// spare is the runtime until it has a guest, where the driver has such a stage.
	spare    driver.Spare
	instance driver.Instance

	// mounting counts the views that are being mounted beside another step.
	mounting sync.WaitGroup
	// revisit comes back for views that were in use. It changes in a turn.
	revisit *time.Timer

	released    chan struct{}
	releaseOnce sync.Once

	// ready says that this server has prepared the agent. It changes in a turn.
	ready bool
	// synced says that the guest has not run since it synced. It changes in a turn.
	synced bool
	// behind says that its clock has yet to make up for a capture. It changes in a turn.
	behind bool
	// obstacles are what stands in the way of a save.
	obstacles obstacleNotes
	// starved says that the machine was paused because the pool is full.
	starved atomic.Bool
	// hibernationFailed is when one for a limit last did, in Unix milliseconds.
	hibernationFailed atomic.Int64
	metered           runMeter
	// interrupt ends a wait for the agent.
	interrupt chan struct{}
}

// newRunName is short enough for the sockets under it.
func newRunName(machineID string) string { return machineID + "." + newID()[:5] }

func (mg *Manager) runsDir() string { return filepath.Join(mg.cfg.RunDir, "machines") }

// runNamed stands for whatever the host has under that name.
func (mg *Manager) runNamed(name string) *run {
	dir := filepath.Join(mg.runsDir(), name)
	r := &run{
		mg: mg, name: name, overlay: disk.Overlay(dir), released: make(chan struct{}), interrupt: make(chan struct{}),
		spec: driver.Spec{
			ID: name, Cgroup: mg.cfg.Cgroup.Child(name),
			RunDir: filepath.Join(dir, "d"), StateDir: mg.cfg.Pool.Path(disk.Runtimes, name),
		},
	}
	r.volumes = disk.Volumes(filepath.Join(dir, "volumes"))
	r.views = disk.Views{Shared: r.spec.ViewsDir(), Work: filepath.Join(dir, "views"), Links: filepath.Join(r.spec.StateDir, "views")}
	return r
}

// runFor describes the run that row names. It touches nothing.
func (mg *Manager) runFor(row store.Machine) *run {
	r := mg.runNamed(row.Run)
	r.describe(row)
	return r
}

func (r *run) describe(row store.Machine) {
	mg := r.mg
	r.boundary = mg.cfg.Boundaries[row.Isolation]
	s, blobs := &r.spec, mg.cfg.Blobs
	s.CPUs, s.MemoryBytes, s.Processes, s.UID = int(row.CPUs), row.MemoryBytes, int(row.Processes), int(row.UID)
	s.Agent, s.Runtime = blobs.Path(blob.Digest(row.Agent)), blobs.Path(blob.Digest(row.Runtime))
	s.Image, s.Disk = blobs.Path(blob.Digest(row.ImageDigest)), mg.cfg.Pool.Path(disk.Disks, row.Disk)
	s.Root, s.Tap, s.MAC = r.overlay.Root(), network.TapName, network.GuestMAC
	s.Volumes = r.describeVolumes(parseAttachments(row.Volumes))
}

func (r *run) dir() string { return string(r.overlay) }

func (r *run) loadedMark() string { return filepath.Join(r.dir(), "loaded") }

// start gives the run its runtime, from a snapshot if one is named.
func (r *run) start(ctx context.Context, snapshot string) error {
	step := "boot"
	if snapshot != "" {
		step = "load the memory"
		// This server may die before it has told the agent.
		if err := os.WriteFile(r.loadedMark(), nil, 0o600); err != nil {
			return driver.NotStarted(err)
		}
	}
	defer timing.Begin(ctx, step)()
	if ran, err := r.runSpare(ctx); ran {
		return err
	}
	return r.mg.call(ctx, memoryTimeout, func(ctx context.Context) (err error) {
		r.instance, err = r.boundary.Driver.Start(ctx, r.spec, snapshot)
		return err
	})
}

// loaded reports whether any server started the run from a snapshot.
func (r *run) loaded() bool {
	_, err := os.Stat(r.loadedMark())
	return err == nil
}

// connect gives the run its gateway, through Lay or Adopt.
func (r *run) connect(open func(network.Spec) (*network.Gateway, error), spec network.Spec) (err error) {
	spec.Dir, spec.Tap, spec.TapOwner = r.dir(), r.boundary.Virtual, r.spec.UID
	r.gateway, err = open(spec)
	if err != nil {
		return fmt.Errorf("set up the network: %w", err)
	}
	r.spec.Namespace = r.gateway.Namespace()
	return nil
}

// lay makes the directories, the cgroup, and the link with its gateway closed.
func (r *run) lay(ctx context.Context) error {
	defer timing.Begin(ctx, "set up the network")()
	if err := errors.Join(os.MkdirAll(r.spec.RunDir, 0o700), os.MkdirAll(r.spec.StateDir, 0o700)); err != nil {
		return err
	}
	var steps errgroup.Group
	steps.Go(r.spec.Cgroup.Create)
	steps.Go(func() error { return r.connect(r.mg.cfg.Network.Lay, network.Spec{}) })
	if !r.boundary.Virtual {
		if err := r.views.Create(); err != nil {
			r.mg.cfg.Log.Error("cannot show the checkpoints inside the machine", "run", r.name, "error", err)
		}
	}
	return steps.Wait()
}

// provision makes all that the driver needs to start from the snapshot, if one is named,
// and leaves the gateway closed. A runtime that can gets as far as it may meanwhile.
// makeDisk, if set, comes before any use of the disk. Call end after a failure too.
func (r *run) provision(ctx context.Context, snapshot string, makeDisk func() error) error {
	var steps errgroup.Group
	steps.Go(func() error {
		err := r.spawn(ctx)
		if r.spare != nil {
			r.spare.Load(ctx, r.spec, snapshot)
		}
		return err
	})
	steps.Go(func() error {
		if makeDisk != nil {
			made := timing.Begin(ctx, "make the disk")
			err := makeDisk()
			if made(); err != nil {
				return err
			}
		}
		if r.boundary.Virtual {
			return nil
		}
		defer timing.Begin(ctx, "mount the disk")()
		base, err := r.mg.bases.Mount(ctx, r.spec.Image)
		if err != nil {
			return err
		}
		return r.overlay.Mount(ctx, base, r.spec.Disk)
	})
	return steps.Wait()
}

// call gives a runtime call its deadline.
func call(ctx context.Context, limit time.Duration, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return f(ctx)
}

func (r *run) pause(ctx context.Context) error {
	return r.mg.call(ctx, runtimeTimeout, r.instance.Pause)
}

func (r *run) resume(ctx context.Context) error {
	r.synced = false
	return r.mg.call(ctx, runtimeTimeout, r.instance.Resume)
}

// ended reports whether the runtime is gone.
func (r *run) ended() bool { return isClosed(r.instance.Done()) }

// letGo closes this server's handles and leaves the runtime alone.
func (r *run) letGo() (err error) {
	r.releaseOnce.Do(func() {
		close(r.released)
		if r.instance != nil {
			err = r.instance.Close()
		} else if r.spare != nil {
			err = r.spare.Close()
		}
		if r.gateway != nil {
			err = errors.Join(err, r.gateway.Close())
		}
	})
	return err
}

// end kills the runtime and removes every resource of the run. It tries each
// step whatever became of the others, and counts "already gone" as done.
func (r *run) end(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, runtimeTimeout)
	defer cancel()
	r.mounting.Wait()
	errs := []error{r.overlay.Thaw()} // a task that waits on a frozen filesystem cannot be killed
	if r.instance != nil {
		errs = append(errs, r.instance.Kill(ctx))
	}
	errs = append(errs, r.spec.Cgroup.Kill(ctx))
	// These wait for the kernel, and not for each other.
	var released, mounts errgroup.Group
	released.Go(r.spec.Cgroup.Remove)
	released.Go(func() error { return errors.Join(r.letGo(), r.mg.cfg.Pool.Remove(disk.Runtimes, r.name)) })
	mounts.Go(r.views.Unmount)
	mounts.Go(func() error { return network.Remove(r.dir()) })
	// Removing the directory with a disk or a volume still mounted in it would empty that.
	unmounted := errors.Join(r.overlay.Unmount(), r.volumes.Unmount(), mounts.Wait())
	errs = append(errs, released.Wait())
	if unmounted == nil {
		unmounted = os.RemoveAll(r.dir())
	}
	return errors.Join(append(errs, unmounted)...)
}

// runsOnHost lists the runs of which anything is left.
func (mg *Manager) runsOnHost() ([]string, error) {
	names, err := mg.cfg.Cgroup.Children()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(mg.runsDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, e := range entries {
		names = append(names, e.Name())
	}
	stored, err := mg.cfg.Pool.List(disk.Runtimes)
	names = append(names, stored...)
	slices.Sort(names)
	return slices.Compact(names), err
}
