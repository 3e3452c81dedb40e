package system

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/agent/views"
	"github.com/roostvm/roost/internal/wire"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// hostViews is where the gvisor driver shows the checkpoints, to root alone.
	hostViews = "/.roost/link/checkpoints"
)

func mount(fstype, target, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(fstype, target, fstype, unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", fstype, target, err)
	}
	return nil
}

// setUpUnified readies a VM for commands.
func (s *System) setUpUnified() error {
	if err := mount("cgroup2", cgroupRoot, ""); err != nil {
		return err
	}
	cgroups, err := proc.NewUnifiedCgroups(cgroupRoot)
	s.Spawner = proc.NewSpawner(s.reaper, cgroups)
	s.Spawner.BeforeFork = views.Preload
	go proc.EndThrashing(s.Spawner, cgroups)
	s.limit = func(memoryBytes int64, processes int) error {
		memoryBytes = min(cmp.Or(memoryBytes, math.MaxInt64), commandMemory())
		return errors.Join(cgroups.LimitProcesses(processes), cgroups.LimitMemory(memoryBytes), allowThreads(processes))
	}
	return err
}

// setUpSandbox readies a gVisor sandbox for commands.
func (s *System) setUpSandbox() error {
	// job is a controller of gVisor's own that controls nothing.
	const pids, job = cgroupRoot + "/pids", cgroupRoot + "/job"
	err := errors.Join(
		mount("tmpfs", cgroupRoot, "mode=755,size=1048576"),
		mount("cgroup", pids, "pids"),
		mount("cgroup", job, "job"),
	)
	if err != nil {
		return err
	}
	cgroups, err := proc.NewSandboxCgroups(pids, job)
	s.Spawner = proc.NewSpawner(s.reaper, cgroups)
	s.Spawner.SilentResize = true
	guard := proc.NewGuard(s.Spawner, cgroups, "/run", "/dev/shm")
	s.limit = func(memoryBytes int64, processes int) error {
		guard.LimitMemory(memoryBytes)
		return cgroups.LimitProcesses(processes)
	}
	return err
}

// mountScratch mounts the filesystems that live in memory. No kill frees their
// contents, so together they get well under all of it.
func mountScratch(boundary Boundary) error {
	total := totalMemory()
	err := keepingDirs("/run", func() error {
		return errors.Join(
			mount("tmpfs", "/run", fmt.Sprintf("mode=755,size=%d", total/8)),
			os.Mkdir("/run/lock", 0o755),
			unix.Chmod("/run/lock", 0o1777),
			os.Mkdir("/run/roost", 0o755),
		)
	})
	if boundary == VM {
		return err // the kernel gives /dev/shm half
	}
	// runsc puts a tmpfs on /tmp if that is empty, and gives its own no bound.
	_ = unix.Unmount("/tmp", unix.MNT_DETACH)
	_ = unix.Unmount("/dev/shm", unix.MNT_DETACH)
	return errors.Join(err, mount("tmpfs", "/dev/shm", fmt.Sprintf("mode=1777,size=%d", total/2)), bindViews())
}

// bindViews is the agent's job and not runsc's, so that a failure costs no boot.
func bindViews() error {
	if err := views.MakeMountPoint(); err != nil {
		return err
	}
	if err := unix.Mount(hostViews, wire.ViewsDir, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("mount %s: %w", wire.ViewsDir, err)
	}
	return nil
}
