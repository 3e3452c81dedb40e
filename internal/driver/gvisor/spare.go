package gvisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/driver"
)

// spare implements driver.Spare. It is a sandbox that "runsc create" has left waiting,
// with its network. A sandbox can neither boot nor finish a load without its gofer, so
// that is stopped until Run.
type spare struct {
	*instance
	gofer *gofer
	// late says that the gofer has an empty directory for its root.
	late   bool
	limits cgroup.Limits

	// Load sets the rest. started waits for the answer to its call.
	root    string
	started func() error
	failure error
}

// Spawn implements driver.Spawner.
func (*Driver) Spawn(ctx context.Context, spec driver.Spec) (driver.Spare, error) {
	spec.Root = files(spec.RunDir).emptyRoot()
	if err := os.MkdirAll(filepath.Join(spec.Root, nextRoot), 0o700); err != nil {
		return nil, err
	}
	s, err := spawn(ctx, spec)
	if err != nil {
		return nil, err
	}
	s.late = true
	if err := s.rest(); err != nil {
		return nil, errors.Join(err, s.discard(ctx))
	}
	return s, nil
}

func spawn(ctx context.Context, spec driver.Spec) (_ *spare, err error) {
	f := files(spec.RunDir)
	if err := errors.Join(f.forgetRuntime(), os.WriteFile(f.waitingMark(), nil, 0o600)); err != nil {
		return nil, err
	}
	in, err := newInstance(spec)
	if err != nil {
		return nil, err
	}
	s := &spare{instance: in, limits: hostLimits(spec)}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.discard(ctx))
		}
	}()
	if err := writeBundle(spec); err != nil {
		return nil, err
	}
	if err := create(ctx, spec); err != nil {
		return nil, err
	}
	if in.sandbox, err = findSandbox(spec); err != nil {
		return nil, fmt.Errorf("find the sandbox: %w%s", err, f.lastWords())
	}
	if s.gofer, err = findGofer(spec); err != nil {
		return nil, fmt.Errorf("find the gofer: %w%s", err, f.lastWords())
	}
	if err := in.handOverLink(ctx, spec.Namespace); err != nil {
		return nil, fmt.Errorf("give the sandbox its network: %w%s", err, f.lastWords())
	}
	if err := s.gofer.hold(ctx); err != nil {
		return nil, fmt.Errorf("wait for the gofer: %w%s", err, f.lastWords())
	}
	return s, nil
}

// create runs runsc until the sandbox takes calls.
func create(ctx context.Context, spec driver.Spec) error {
	f := files(spec.RunDir)
	// The guest inherits runsc's standard streams, so they stay on /dev/null.
	cmd := exec.CommandContext(ctx, spec.Runtime, slices.Concat(Flags, volumeFlags(spec), []string{
		"--root", f.state(), "--log", f.errorLog(), "--log-format=json", "--panic-log", f.panicLog(),
		"create", "--bundle", spec.RunDir, "--pid-file", f.pid(), container,
	})...)
	cmd.Env, cmd.Dir = []string{}, "/"
	cmd.Cancel = func() error { // a frozen runsc would ignore a plain signal
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
		defer cancel()
		return spec.Cgroup.Kill(ctx)
	}

	// runsc shows the guest the cgroup's limit as its total memory.
	visible := hostLimits(spec)
	visible.MemoryBytes = spec.MemoryBytes
	if err := spec.Cgroup.SetLimits(visible); err != nil {
		return err
	}
	if err := spec.Cgroup.Start(cmd, ""); err != nil {
		return err
	}
	_ = spec.Cgroup.Rejoin(cmd.Process.Pid) // only saves time
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("runsc: %w%s", errors.Join(err, ctx.Err()), f.lastWords())
	}
	return spec.Cgroup.SetLimits(hostLimits(spec))
}

// restoreOptions is the argument of runsc's restore call. Background lets the guest run
// while its pages are read, with those that it touches first.
type restoreOptions struct{ HavePagesFile, Background bool }

func (s *spare) Load(ctx context.Context, spec driver.Spec, snapshot string) {
	s.root = spec.Root
	s.started, s.failure = s.load(context.WithoutCancel(ctx), spec, snapshot) // Run has the deadline
}

func (s *spare) load(ctx context.Context, spec driver.Spec, snapshot string) (started func() error, _ error) {
	if limits := hostLimits(spec); limits != s.limits {
		if err := s.group.SetLimits(limits); err != nil {
			return nil, driver.NotStarted(err)
		}
	}
	if err := s.rouse(); err != nil {
		return nil, driver.NotStarted(err)
	}
	if snapshot == "" {
		return s.control.send(ctx, "StartRoot", container)
	}
	var images []*os.File
	for _, name := range imageFiles {
		f, err := os.Open(filepath.Join(snapshot, name))
		if err != nil {
			return nil, driver.Unreadable(err)
		}
		defer f.Close()
		images = append(images, f)
	}
	if err := checkSeal(images[metaImage], images[pagesImage]); err != nil {
		return nil, driver.Unreadable(err)
	}
	return s.control.send(ctx, "Restore", restoreOptions{HavePagesFile: true, Background: true}, images...)
}

func (s *spare) Run(ctx context.Context) (_ driver.Instance, err error) {
	defer func() {
		if err != nil {
			err = errors.Join(err, s.discard(ctx))
		}
	}()
	if s.failure == nil && s.late {
		s.failure = s.gofer.changeRoot(s.root)
	}
	if s.failure != nil && s.late {
		return nil, fmt.Errorf("%w: %w", driver.ErrSpoiled, s.failure)
	} else if s.failure != nil {
		return nil, s.failure
	}
	// From here on, the start goes on without this server.
	if err := os.Rename(s.files.waitingMark(), s.files.startingMark()); err != nil {
		return nil, driver.NotStarted(err)
	}
	if err := s.gofer.release(); err != nil {
		return nil, err
	}
	if err = s.control.settle(ctx); err == nil {
		err = s.started()
	}
	if err != nil {
		return nil, fmt.Errorf("%w%s", err, s.files.lastWords())
	}
	if err := errors.Join(os.Remove(s.files.startingMark()), s.gofer.Close()); err != nil {
		return nil, err
	}
	return s.instance, nil
}

func (s *spare) Close() error {
	if s.gofer == nil {
		return s.instance.Close()
	}
	return errors.Join(s.gofer.Close(), s.instance.Close())
}

// discard leaves no process, even after the end of ctx.
func (s *spare) discard(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
	defer cancel()
	return errors.Join(s.Kill(ctx), s.Close())
}
