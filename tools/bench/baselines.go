package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/driver/gvisor"
	"github.com/roostvm/roost/internal/machine"
)

func run(args ...string) error {
	if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w: %s", args, err, out)
	}
	return nil
}

// mountRoot gives the baselines the base image on the same kind of disk as a
// machine has.
func (b *bench) mountRoot() error {
	pool, err := disk.OpenPool(b.ctx, filepath.Join(b.dir, "pool"), filepath.Join(b.dir, "pool.xfs"))
	if err != nil {
		return err
	}
	b.cleanUp.Push(func() error { return pool.Unmount(context.Background()) })
	bases := disk.NewBases(filepath.Join(b.dir, "bases"))
	b.cleanUp.Push(bases.Unmount)
	base, err := bases.Mount(b.ctx, b.parts.Image)
	if err := errors.Join(err, pool.NewDisk(b.ctx, "root", machine.DefaultDisk)); err != nil {
		return err
	}
	overlay := disk.Overlay(filepath.Join(b.dir, "overlay"))
	b.cleanUp.Push(overlay.Unmount)
	b.root = overlay.Root()
	return overlay.Mount(b.ctx, base, pool.Path(disk.Disks, "root"))
}

// podman runs containers of the base image, with storage of their own.
type podman struct {
	global, create []string
}

const podmanImage = "localhost/base"

func (p podman) args(args ...string) []string { return slices.Concat(p.global, args) }

func (p podman) do(args ...string) error { return run(p.args(args...)...) }

func (b *bench) setUpPodman() error {
	group, err := cgroup.New(fmt.Sprintf("roost-bench-%d", os.Getpid()))
	if err != nil {
		return err
	}
	state, err := os.MkdirTemp("/run", "roost-bench-") // podman wants a short path
	if err != nil {
		return err
	}
	b.podman = podman{
		global: []string{
			"podman", "--root", filepath.Join(b.dir, "podman"), "--runroot", state + "/run", "--tmpdir", state + "/tmp",
			"--storage-driver", "overlay", "--storage-opt", "overlay.skip_mount_home=true",
			"--runtime", "runc", "--cgroup-manager", "cgroupfs", "--events-backend", "none",
		},
		create: []string{"run", "--network", "none", "--ulimit", "nofile=1024:1024", "--ulimit", "nproc=4096:4096", "--cgroup-parent", group.Path()},
	}
	b.cleanUp.Push(func() error {
		monitors := group.Child("conmon")
		return errors.Join(b.podman.do("rm", "--all", "--force", "--time", "0"),
			monitors.Kill(context.Background()), monitors.Remove(), group.Remove(), os.RemoveAll(state))
	})
	archive := filepath.Join(b.dir, "base.tar")
	defer os.Remove(archive)
	if err := run("tar", "-C", b.root, "-cf", archive, "."); err != nil {
		return err
	}
	return b.podman.do("import", archive, podmanImage)
}

// runToOutput times "podman run" as far as its command's output.
func (p podman) runToOutput(timed func(func() error) error) error {
	args := p.args(slices.Concat(p.create, []string{"--rm", podmanImage, "echo", "ok"})...)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	err = timed(func() error {
		if err := cmd.Start(); err != nil {
			return err
		}
		_, err := bufio.NewReader(out).ReadString('\n')
		return err
	})
	return errors.Join(err, cmd.Wait())
}

func (p podman) startIdle(name string) error {
	return p.do(slices.Concat(p.create, []string{"--detach", "--name", name, podmanImage, "sleep", "infinity"})...)
}

// runsc runs bare sandboxes of the base image: no network, no cgroup, no agent.
func (b *bench) runsc(args ...string) error {
	global := []string{"--root", filepath.Join(b.dir, "runsc"), "--network=none", "--ignore-cgroups"}
	// A detached sandbox would hold a pipe open.
	if err := exec.Command(b.parts.Runsc, slices.Concat(gvisor.Flags, global, args)...).Run(); err != nil {
		return fmt.Errorf("runsc %v: %w", args, err)
	}
	return nil
}

func (b *bench) writeBundle() error {
	config, err := json.Marshal(specs.Spec{
		Version: "1.1.0", Root: &specs.Root{Path: b.root}, Linux: &specs.Linux{},
		Process: &specs.Process{Args: []string{"/bin/sleep", "infinity"}, Cwd: "/"},
	})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.dir, "config.json"), config, 0o600)
}

// inChroot runs a script in the base image on the host's own kernel.
func (b *bench) inChroot(script string) error {
	const enter = `mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec chroot --userspec=sprite "$0" sh -c "$1"`
	return run("env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/home/sprite", "unshare", "--mount", "sh", "-c", enter, b.root, "cd && "+script)
}
