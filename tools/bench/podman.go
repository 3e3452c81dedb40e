package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/roostvm/roost/internal/bench"
	"github.com/roostvm/roost/internal/cgroup"
)

// podman runs containers of the base image, with storage of their own.
type podman struct {
	global, create []string
}

const podmanImage = "localhost/base"

func (p *podman) do(args ...string) error { return run(slices.Concat(p.global, args)...) }

func (p *podman) removeAll() error { return p.do("rm", "--all", "--force", "--time", "0") }

// podman removes the containers at the end of the measure.
func (b *benchmark) podman() (_ *podman, err error) {
	if b.engine == nil {
		log.Print("  setting up Podman...")
		if b.engine, err = b.setUpPodman(); err != nil {
			return nil, err
		}
	}
	b.afterMeasure.Push(b.engine.removeAll)
	return b.engine, nil
}

func (b *benchmark) setUpPodman() (*podman, error) {
	image, err := b.hostImage()
	if err != nil {
		return nil, err
	}
	group, err := cgroup.New(fmt.Sprintf("roost-bench-%d", os.Getpid()))
	if err != nil {
		return nil, err
	}
	state, err := os.MkdirTemp("/run", "roost-bench-") // podman wants a short path
	if err != nil {
		return nil, err
	}
	p := &podman{
		global: []string{
			"podman", "--root", filepath.Join(b.dir, "podman"), "--runroot", state + "/run", "--tmpdir", state + "/tmp",
			"--storage-driver", "overlay", "--storage-opt", "overlay.skip_mount_home=true",
			"--runtime", "runc", "--cgroup-manager", "cgroupfs", "--events-backend", "none",
		},
		create: []string{"run", "--network", "none", "--ulimit", "nofile=1024:1024", "--ulimit", "nproc=4096:4096", "--cgroup-parent", group.Path()},
	}
	b.atEnd.Push(func() error {
		monitors := group.Child("conmon")
		return errors.Join(monitors.Kill(context.Background()), monitors.Remove(), group.Remove(), os.RemoveAll(state))
	})
	archive := filepath.Join(b.dir, "base.tar")
	if err := run("tar", "-C", image.base, "-cf", archive, "."); err != nil {
		return nil, err
	}
	if err := errors.Join(p.do("import", archive, podmanImage), os.Remove(archive), run("sync")); err != nil {
		return nil, err
	}
	return p, nil
}

// runTrial starts that many containers at once, until the last has answered. None of
// several ends before that, or its removal would slow the others down.
func (p *podman) runTrial(count int) bench.Trial {
	args := slices.Concat(p.global, p.create, []string{"--rm", podmanImage, "echo", "ok"})
	if count > 1 {
		args = slices.Concat(p.global, p.create, []string{"--rm", "--interactive", podmanImage, "sh", "-c", "echo ok; exec cat"})
	}
	return func(c *bench.Clock) error {
		ends := make([]func() error, count)
		err := c.Time(func() error {
			return bench.AtOnce(count, func(i int) (err error) {
				ends[i], err = startToOutput(args)
				return err
			})
		})
		ends = slices.DeleteFunc(ends, func(end func() error) bool { return end == nil })
		return errors.Join(err, bench.AtOnce(len(ends), func(i int) error { return ends[i]() }))
	}
}

// startToOutput returns once a program has said "ok". end closes its input, and waits for it.
func startToOutput(args []string) (end func() error, _ error) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stderr = os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return func() error { return errors.Join(in.Close(), cmd.Wait()) }, readOK(args[0], out)
}

func readOK(who string, out io.Reader) error {
	if line, err := bufio.NewReader(out).ReadString('\n'); line != "ok\n" {
		return errors.Join(fmt.Errorf("%s said %q", who, line), err)
	}
	return nil
}

// container is one that does nothing.
const container = "idle"

// withContainer is podman, with that container running.
func (b *benchmark) withContainer() (*podman, error) {
	p, err := b.podman()
	if err != nil {
		return nil, err
	}
	return p, p.do(slices.Concat(p.create, []string{"--detach", "--name", container, podmanImage, "sleep", "infinity"})...)
}
