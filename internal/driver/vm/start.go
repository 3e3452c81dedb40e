package vm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/driver/vm/launch"
	"github.com/roostvm/roost/internal/filelock"
	"github.com/roostvm/roost/internal/process"
	"github.com/roostvm/roost/internal/timing"
)

const (
	// lockTimeout covers a previous QEMU that is still ending.
	lockTimeout = 3 * time.Second
	killTimeout = 30 * time.Second

	// QEMU's own needs, on top of the guest's: its heap and translated code, the
	// page cache of its files, and its threads for disk I/O.
	overheadBytes   = (256 + translationCacheMiB) << 20
	overheadThreads = 256
)

// Start implements driver.Driver. A boot returns once the agent has opened its
// port, so that the error of one that fails can hold the guest's console.
func (d *Driver) Start(ctx context.Context, spec driver.Spec, snapshot string) (driver.Instance, error) {
	c := new(command)
	defer c.close()
	host, err := d.platform(spec)
	if err != nil {
		return nil, driver.NotStarted(err)
	}
	kernel, err := c.addHardware(ctx, spec, host)
	if err != nil {
		return nil, driver.NotStarted(err)
	}
	if snapshot != "" {
		return load(ctx, spec, host, c, snapshot)
	}
	return d.boot(ctx, spec, host, c, kernel)
}

func (d *Driver) boot(ctx context.Context, spec driver.Spec, host platform, c *command, kernel bundle) (driver.Instance, error) {
	if err := createMemory(filepath.Join(spec.StateDir, memoryFile), host.MemoryBytes); err != nil {
		return nil, err
	}
	initramfs, err := newInitramfs(spec.Agent, kernel)
	if err != nil {
		return nil, err
	}
	defer initramfs.Close()
	c.addKernel(kernel.file, append(d.kernelArgs(), "--", "vm"))
	c.add("-initrd", "/proc/self/fd/%d", c.pass(initramfs))
	return start(ctx, spec, host, c, func(m *monitor) error {
		if err := m.run("cont", nil, nil); err != nil {
			return err
		}
		if !m.portOpen {
			if err := m.await(func(message) bool { return m.portOpen }); err != nil {
				return fmt.Errorf("the guest did not boot: %w", err)
			}
		}
		return releaseInitramfs(initramfs)
	})
}

func (d *Driver) kernelArgs() []string {
	if d.accel == KVM {
		return slices.Clone(kernelArgs)
	}
	// An emulated guest reads the host's counter, and often hangs when left to
	// measure its rate. Guards against speculation do nothing in translated code.
	return append(slices.Clone(kernelArgs), fmt.Sprintf("tsc_early_khz=%d", d.tscKHz()), "tsc=reliable", "mitigations=off")
}

func load(ctx context.Context, spec driver.Spec, host platform, c *command, dir string) (driver.Instance, error) {
	saved, err := readSnapshot(dir)
	if err != nil {
		return nil, driver.Unreadable(fmt.Errorf("read the snapshot: %w", err))
	}
	host.QEMU = saved.QEMU // compared once QEMU has told its own
	if err := saved.fits(host); err != nil {
		return nil, err
	}
	// Not a reflink: only the names of one inode share its page cache.
	if err := os.Link(filepath.Join(dir, memoryFile), filepath.Join(spec.StateDir, memoryFile)); err != nil {
		return nil, driver.NotStarted(err)
	}
	stream, theirs, err := socketPair()
	if err != nil {
		return nil, driver.NotStarted(err)
	}
	defer stream.Close()
	fd := c.pass(c.own(theirs))
	c.add("-incoming", "defer")
	return start(ctx, spec, host, c, func(m *monitor) error {
		host.QEMU = m.version
		if err := saved.fits(host); err != nil {
			return err
		}
		return loadDevices(m, saved.devices, stream, fd)
	})
}

// addHardware adds all that a boot and a load have in common.
func (c *command) addHardware(ctx context.Context, spec driver.Spec, host platform) (bundle, error) {
	image, imageErr := c.open(spec.Image, os.O_RDONLY)
	disk, diskErr := c.open(spec.Disk, os.O_RDWR)
	runtime, runtimeErr := c.open(spec.Runtime, os.O_RDONLY)
	if err := errors.Join(imageErr, diskErr, runtimeErr); err != nil {
		return bundle{}, err
	}
	kernel, err := readBundle(runtime)
	if err != nil {
		return bundle{}, err
	}
	// So that no two kernels ever write one disk.
	if err := filelock.Await(ctx, disk, filelock.Exclusive, lockTimeout); err != nil {
		return bundle{}, err
	}
	c.addMachine(host.Accel, host.CPUs, host.MemoryBytes)
	c.args = append(c.args, "-S")
	c.addDrives(image, disk, kernel)
	c.addNetwork(spec.MAC)
	if err := c.addControl(filepath.Join(spec.RunDir, monitorSocket), filepath.Join(spec.RunDir, linkSocket)); err != nil {
		return bundle{}, err
	}
	return kernel, c.addVolumes(ctx, spec.Volumes)
}

// start spawns QEMU with its guest stopped, and calls begin to get it running.
func start(ctx context.Context, spec driver.Spec, host platform, c *command, begin func(*monitor) error) (driver.Instance, error) {
	console, err := c.addConsole()
	if err != nil {
		return nil, driver.NotStarted(err)
	}
	defer console.close()
	proc, err := spawn(spec, host, c)
	c.close() // from here on, QEMU's end breaks every connection to it
	if err != nil {
		return nil, driver.NotStarted(console.explain(err)) // QEMU starts with its guest stopped
	}
	vm := newInstance(spec, proc)
	vm.platform = host
	if err := vm.finishStart(ctx, begin); err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
		defer cancel()
		return nil, console.explain(errors.Join(err, vm.Kill(ctx)))
	}
	return vm, nil
}

func (vm *instance) finishStart(ctx context.Context, begin func(*monitor) error) error {
	end := timing.Begin(ctx, "wait for QEMU")
	m, err := vm.openMonitor(ctx)
	if err != nil {
		return driver.NotStarted(err)
	}
	defer m.close()
	if vm.mirror.tracker, err = newTracker(ctx, vm.PID()); err != nil {
		return driver.NotStarted(err)
	}
	end()
	if err := begin(m); err != nil {
		return err
	}
	vm.platform.QEMU = m.version
	return vm.markStarted()
}

func spawn(spec driver.Spec, host platform, c *command) (*process.Process, error) {
	err := spec.Cgroup.SetLimits(cgroup.Limits{
		CPUs: host.CPUs,
		// Page tables, the host's and KVM's, take 1/512 of the memory each.
		MemoryBytes: host.MemoryBytes + host.MemoryBytes/128 + overheadBytes,
		Processes:   host.CPUs + overheadThreads,
	})
	if err != nil {
		return nil, fmt.Errorf("set QEMU's limits: %w", err)
	}
	memory, err := c.open(filepath.Join(spec.StateDir, memoryFile), os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	cmd, err := c.build(host.Accel, launch.Options{UID: spec.UID, Tap: spec.Tap, Memory: memory})
	if err != nil {
		return nil, err
	}
	if err := spec.Cgroup.Start(cmd, spec.Namespace); err != nil {
		return nil, fmt.Errorf("start QEMU: %w", err)
	}
	return follow(cmd, filepath.Join(spec.RunDir, pidFile))
}

// follow records a started child, and reaps it whenever it ends.
func follow(cmd *exec.Cmd, pidPath string) (*process.Process, error) {
	proc, err := record(pidPath, cmd.Process.Pid)
	var reaper *process.Process
	if err == nil {
		if reaper, err = process.Open(pidPath); err != nil {
			proc.Close()
		}
	}
	if err != nil {
		_ = cmd.Process.Kill() // it may have ended, which Wait tells
		return nil, fmt.Errorf("follow QEMU: %w", errors.Join(err, cmd.Wait()))
	}
	go func() {
		defer reaper.Close()
		<-reaper.Done() // Wait alone would hold a thread for each machine
		_ = cmd.Wait()  // however QEMU ended, Done has told of it
	}()
	return proc, nil
}

func record(pidPath string, pid int) (*process.Process, error) {
	if err := process.Record(pidPath, pid); err != nil {
		return nil, err
	}
	return process.Open(pidPath)
}
