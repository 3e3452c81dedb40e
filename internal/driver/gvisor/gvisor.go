// Package gvisor runs machines in gVisor's user-space kernel.
package gvisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/process"
)

// container is every sandbox's id. Each has a runsc state directory of its own.
const container = "m"

const (
	minHeadroom     = 512 << 20
	processOverhead = 1 << 20
	killTimeout     = 30 * time.Second
)

// Driver implements driver.Driver and driver.Spawner.
type Driver struct{}

// New returns the driver.
func New() *Driver { return &Driver{} }

// hostLimits leaves room above the guest's limits. One host OOM kill ends the
// whole sandbox, so the agent has to notice a hog first. Each guest process is a
// host process with a few threads, and with memory that the guest does not see.
func hostLimits(spec driver.Spec) cgroup.Limits {
	return cgroup.Limits{
		CPUs:        spec.CPUs,
		MemoryBytes: spec.MemoryBytes + max(minHeadroom, spec.MemoryBytes/4) + int64(spec.Processes)*processOverhead,
		Processes:   min(4*spec.Processes+2048, 1<<22),
	}
}

// Start implements driver.Driver.
func (*Driver) Start(ctx context.Context, spec driver.Spec, snapshot string) (driver.Instance, error) {
	s, err := spawn(ctx, spec)
	if err != nil {
		return nil, driver.NotStarted(err)
	}
	s.Load(ctx, spec, snapshot)
	return s.Run(ctx)
}

// findSandbox opens the process that runsc left running.
func findSandbox(spec driver.Spec) (*process.Process, error) {
	f := files(spec.RunDir)
	if !exists(f.sandbox()) {
		text, _ := os.ReadFile(f.pid()) // without it, pid is 0 and is not found
		pid, _ := strconv.Atoi(string(text))
		if err := recordMember(spec, f.sandbox(), pid); err != nil {
			return nil, err
		}
	}
	return process.Open(f.sandbox())
}

// recordMember records a process, if it is one of the machine's.
func recordMember(spec driver.Spec, file string, pid int) error {
	pids, err := spec.Cgroup.PIDs()
	if err != nil {
		return err
	}
	if !slices.Contains(pids, pid) {
		return process.ErrGone
	}
	return process.Record(file, pid)
}

// Adopt implements driver.Driver.
func (*Driver) Adopt(ctx context.Context, spec driver.Spec) (driver.Instance, error) {
	if exists(files(spec.RunDir).waitingMark()) {
		return nil, driver.ErrNotRunning
	}
	sandbox, err := findSandbox(spec)
	if errors.Is(err, process.ErrGone) {
		return nil, driver.ErrNotRunning
	} else if err != nil {
		return nil, err
	}
	in, err := newInstance(spec)
	if err != nil {
		return nil, errors.Join(err, sandbox.Close())
	}
	in.sandbox = sandbox
	if exists(in.files.startingMark()) {
		if err := in.finishStart(ctx, spec); err != nil {
			return nil, errors.Join(fmt.Errorf("%w: %w", driver.ErrNotRunning, err), in.Close())
		}
	}
	if err := errors.Join(spec.Cgroup.SetLimits(hostLimits(spec)), in.recoverPause(ctx)); err != nil {
		return nil, errors.Join(err, in.Close())
	}
	in.resting = in.paused
	return in, nil
}

// finishStart sees a start through whose answer the last server did not live to get.
func (in *instance) finishStart(ctx context.Context, spec driver.Spec) error {
	const creating, running = 1, 2 // runsc's ContainerRuntimeState
	g, err := findGofer(spec)
	if err != nil {
		return err
	}
	if err := errors.Join(g.release(), g.Close()); err != nil {
		return err
	}
	for {
		var state int
		wait, err := in.control.call(ctx, "containerManager.ContainerRuntimeState", container, &state)
		if err == nil {
			err = wait()
		}
		switch {
		case err == nil && state == running:
			return os.Remove(in.files.startingMark())
		case err == nil && state != creating:
			return fmt.Errorf("its start has failed%s", in.files.lastWords())
		}
		// A call fails for a moment at the end of a load.
		select {
		case <-in.Done():
			return process.ErrGone
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		case <-time.After(5 * time.Millisecond):
		}
	}
}
