// Package gvisor runs machines in gVisor's user-space kernel.
package gvisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/process"
)

// Package is the runsc that the driver is written against, as "go install" takes it.
const Package = "gvisor.dev/gvisor/runsc@v0.0.0-20260224225140-573d5e7127a8"

// container is every sandbox's id. Each has a runsc state directory of its own.
const container = "m"

const (
	minHeadroom     = 512 << 20
	processOverhead = 1 << 20
	killTimeout     = 30 * time.Second
)

// Driver implements driver.Driver.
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
func (*Driver) Start(ctx context.Context, spec driver.Spec, snapshot string) (_ driver.Instance, err error) {
	in, err := newInstance(spec)
	if err != nil {
		return nil, driver.NotStarted(err)
	}
	defer func() {
		if err != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
			defer cancel()
			err = errors.Join(err, in.Kill(ctx))
		}
	}()
	if err := writeBundle(spec); err != nil {
		return nil, driver.NotStarted(err)
	}
	if err := launch(ctx, spec, snapshot); err != nil {
		return nil, err
	}
	if in.sandbox, err = findSandbox(spec); err != nil {
		return nil, fmt.Errorf("find the sandbox: %w%s", err, in.files.lastWords())
	}
	return in, nil
}

// launch runs runsc until the sandbox is on its way.
func launch(ctx context.Context, spec driver.Spec, snapshot string) error {
	f := files(spec.RunDir)
	args := slices.Concat(Flags, volumeFlags(spec), []string{"--root", f.state(), "--log", f.errorLog(), "--log-format=json", "--panic-log", f.panicLog()})
	if snapshot == "" {
		args = append(args, "run")
	} else {
		args = append(args, "restore", "--background", "--image-path", snapshot)
	}
	// The guest inherits runsc's standard streams, so they stay on /dev/null.
	cmd := exec.CommandContext(ctx, spec.Runtime, append(args, "--detach", "--bundle", spec.RunDir, "--pid-file", f.pid(), container)...)
	cmd.Env, cmd.Dir = []string{}, "/"
	cmd.Cancel = func() error { // a frozen runsc would ignore a plain signal
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
		defer cancel()
		return spec.Cgroup.Kill(ctx)
	}

	// runsc shows the guest the cgroup's limit as its total memory. It has read
	// the limit by the time it writes the pid file, and loads memory only after.
	visible := hostLimits(spec)
	visible.MemoryBytes = spec.MemoryBytes
	if err := spec.Cgroup.SetLimits(visible); err != nil {
		return driver.NotStarted(err)
	}
	if err := spec.Cgroup.Start(cmd, ""); err != nil {
		return driver.NotStarted(err)
	}
	recorded := process.Record(f.launcher(), cmd.Process.Pid)
	_ = spec.Cgroup.Rejoin(cmd.Process.Pid) // only saves time
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for len(exited) == 0 && !exists(f.pid()) {
		time.Sleep(2 * time.Millisecond)
	}
	raised := spec.Cgroup.SetLimits(hostLimits(spec))
	if err := <-exited; err != nil {
		return fmt.Errorf("runsc: %w%s", errors.Join(err, ctx.Err()), f.lastWords())
	}
	return errors.Join(recorded, raised)
}

// findSandbox opens the process that runsc left running.
func findSandbox(spec driver.Spec) (*process.Process, error) {
	f := files(spec.RunDir)
	if !exists(f.sandbox()) {
		text, _ := os.ReadFile(f.pid()) // without it, pid is 0 and is not found
		pid, _ := strconv.Atoi(string(text))
		pids, err := spec.Cgroup.PIDs()
		if err != nil {
			return nil, err
		}
		if !slices.Contains(pids, pid) {
			return nil, process.ErrGone
		}
		if err := process.Record(f.sandbox(), pid); err != nil {
			return nil, err
		}
	}
	return process.Open(f.sandbox())
}

// Adopt implements driver.Driver.
func (*Driver) Adopt(ctx context.Context, spec driver.Spec) (driver.Instance, error) {
	// A start that the last server began goes on without it.
	if launcher, err := process.Open(files(spec.RunDir).launcher()); err == nil {
		defer launcher.Close()
		select {
		case <-launcher.Done():
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: runsc is still starting it", driver.ErrNotRunning)
		}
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
	if err := errors.Join(spec.Cgroup.SetLimits(hostLimits(spec)), in.recoverPause(ctx)); err != nil {
		return nil, errors.Join(err, in.Close())
	}
	in.resting = in.paused
	return in, nil
}

// lastWords returns what runsc logged, to follow an error message.
func (f files) lastWords() string {
	var words strings.Builder
	log, _ := os.ReadFile(f.errorLog()) // neither log need exist
	for line := range strings.Lines(string(log)) {
		var entry struct{ Msg, Level string }
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Level == "error" {
			fmt.Fprintf(&words, ": %.2000s", entry.Msg)
		}
	}
	if trace, _ := os.ReadFile(f.panicLog()); len(trace) > 0 {
		fmt.Fprintf(&words, ": %.2000s", trace)
	}
	return words.String()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
