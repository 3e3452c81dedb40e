package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/tartree"
)

func (b *bench) longRuns() int { return (b.runs + 2) / 3 }

func (b *bench) create() ([]row, error) {
	times, err := interleave(b.runs, func(timed func(func() error) error) error {
		return errors.Join(timed(func() error {
			m, err := b.newMachine("new", client.MachineOptions{})
			if err != nil {
				return err
			}
			return b.answer(m)
		}), b.destroyAll())
	}, b.podman.runToOutput)
	if err != nil {
		return nil, err
	}
	return []row{compare("Create, to the first command's output", times[0], "`podman run`", times[1], 1.3)}, nil
}

func (b *bench) execAndResume() ([]row, error) {
	m, err := b.newMachine("idle", client.MachineOptions{})
	if err := errors.Join(err, b.podman.startIdle("idle")); err != nil {
		return nil, err
	}
	times, err := interleave(b.runs,
		only(func() error { return m.Command(b.ctx, "true").Run() }),
		only(func() error { return b.podman.do("exec", "idle", "true") }),
		func(timed func(func() error) error) error {
			_, err := m.Pause(b.ctx)
			return errors.Join(err, timed(func() error { _, err := m.Wake(b.ctx); return err }))
		},
		func(timed func(func() error) error) error {
			return errors.Join(b.podman.do("pause", "idle"), timed(func() error { return b.podman.do("unpause", "idle") }))
		})
	if err != nil {
		return nil, err
	}
	return []row{
		compare("`true` in a running machine", times[0], "`podman exec`", times[1], 0.15),
		compare("Resume from paused", times[2], "`podman unpause`", times[3], 0.1),
	}, nil
}

// forkOf times a fork as far as the copy's first command.
func (b *bench) forkOf(m *client.Machine) trial {
	child := b.server.Client.Machine("copy")
	return func(timed func(func() error) error) error {
		return errors.Join(timed(func() error {
			if _, err := m.Fork(b.ctx, client.ForkOptions{Names: []string{child.Name()}}); err != nil {
				return err
			}
			return b.answer(child)
		}), child.Destroy(b.ctx))
	}
}

func (b *bench) fork() (_ []row, err error) {
	m, err := b.newMachine("source", client.MachineOptions{})
	if err := errors.Join(err, b.writeBundle(), b.runsc("run", "--detach", "--bundle", b.dir, "source")); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, b.runsc("delete", "--force", "source")) }()
	image := filepath.Join(b.dir, "image")
	times, err := interleave(b.runs, b.forkOf(m), func(timed func(func() error) error) error {
		return errors.Join(timed(func() error {
			return errors.Join(
				b.runsc("checkpoint", "--leave-running", "--compression=none", "--exclude-committed-zero-pages", "--image-path", image, "source"),
				b.runsc("restore", "--detach", "--background", "--bundle", b.dir, "--image-path", image, "copy"))
		}), b.runsc("delete", "--force", "copy"), os.RemoveAll(image))
	})
	if err != nil {
		return nil, err
	}
	return []row{compare("Fork of an idle machine, to the copy's first command", times[0], "`runsc checkpoint` + `restore`", times[1], 1.5)}, nil
}

func (b *bench) vmFork() ([]row, error) {
	m, err := b.newMachine("source", client.MachineOptions{Isolation: client.VM})
	if err != nil {
		return nil, err
	}
	times, err := interleave(b.longRuns(), func(timed func(func() error) error) error {
		_, err := m.Stop(b.ctx)
		return errors.Join(err, timed(func() error { return b.answer(m) }))
	}, b.forkOf(m))
	if err != nil {
		return nil, err
	}
	return []row{compare("`vm` fork under emulation, to the copy's first command", times[1], "its cold boot", times[0], 0.2)}, nil
}

// installSite puts the example site and its packages into a machine, the chroot
// and a container.
func (b *bench) installSite() (*client.Machine, error) {
	m, err := b.newMachine("web", client.MachineOptions{})
	if err != nil {
		return nil, err
	}
	source, pack := io.Pipe()
	go func() {
		pack.CloseWithError(tartree.Pack(pack, filepath.Join(b.parts.Checkout, "examples", "astro-site")))
	}()
	if err := errors.Join(m.Files().WriteTar(b.ctx, "site", source), b.inMachine(m, "cd site && npm install")); err != nil {
		return nil, err
	}
	installed, err := m.Files().ReadTar(b.ctx, ".")
	if err != nil {
		return nil, err
	}
	defer installed.Close()
	home := filepath.Join(b.root, "home", "sprite")
	unpack := exec.Command("tar", "-C", home, "-x")
	unpack.Stdin = installed
	return m, errors.Join(unpack.Run(), run("chown", "-R", "1001:1001", home),
		b.podman.startIdle("web"), b.podman.do("cp", filepath.Join(home, "site"), "web:/home/sprite/site"))
}

func (b *bench) inMachine(m *client.Machine, script string) error {
	if out, err := m.Command(b.ctx, "sh", "-c", script).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", script, err, out)
	}
	return nil
}

func (b *bench) astro() ([]row, error) {
	m, err := b.installSite()
	if err != nil {
		return nil, err
	}
	const build = "cd site && npm run build"
	var saved client.Checkpoint
	long, err := interleave(b.longRuns(),
		only(func() error { return b.inMachine(m, build) }),
		only(func() (err error) { saved, err = m.CreateCheckpoint(b.ctx, client.CheckpointOptions{}); return err }),
		only(func() error { return b.inChroot(build) }),
		func(timed func(func() error) error) error {
			return errors.Join(timed(func() error { return b.podman.do("commit", "--quiet", "web", "saved") }), b.podman.do("rmi", "saved"), run("sync"))
		})
	if err != nil {
		return nil, err
	}
	quick, err := interleave(b.runs, only(func() error {
		if _, err := m.Restore(b.ctx, saved.ID); err != nil {
			return err
		}
		return b.answer(m)
	}), b.podman.runToOutput)
	if err != nil {
		return nil, err
	}
	return []row{
		compare("Checkpoint with the Astro tree", long[1], "`podman commit`", long[3], 0.03),
		compare("Restore, to the first command", quick[0], "`podman run`", quick[1], 2.5),
		compare("Astro build", long[0], "a chroot", long[2], 1.6),
	}, nil
}

// memory reports one machine alone, which bears all of the programs' pages, and
// its share among ten.
func (b *bench) memory() ([]row, error) {
	const targetMiB = 40
	var rows []row
	var machines []*client.Machine
	measure := func(what string, target float64) error {
		time.Sleep(5 * time.Second)
		mib, err := b.meanPSS(machines)
		rows = append(rows, row{measure: what, roost: fmt.Sprintf("%.1f MiB", mib), target: fmt.Sprintf("%g MiB", target), met: mib <= target})
		return err
	}
	for _, step := range []struct {
		count int
		what  string
	}{{1, "Host memory of an idle machine, alone"}, {10, "Host memory of an idle machine, mean of ten"}} {
		for len(machines) < step.count {
			m, err := b.newMachine(fmt.Sprint("idle", len(machines)), client.MachineOptions{})
			if err := errors.Join(err, b.answer(m)); err != nil {
				return nil, err
			}
			machines = append(machines, m)
		}
		if err := measure(step.what, targetMiB); err != nil {
			return nil, err
		}
	}
	machines = machines[:1]
	if _, err := machines[0].Hibernate(b.ctx); err != nil {
		return nil, err
	}
	err := measure("Host memory of a hibernated machine", 0)
	return rows, err
}

func (b *bench) meanPSS(machines []*client.Machine) (mib float64, err error) {
	for _, m := range machines {
		info, err := m.Info(b.ctx)
		if err != nil {
			return 0, err
		}
		pids, err := devserver.Processes(b.server.Data, info.ID)
		if err != nil {
			return 0, err
		}
		for _, pid := range pids {
			rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
			if err != nil {
				return 0, err
			}
			var kib float64
			_, line, _ := strings.Cut(string(rollup), "\nPss:")
			if _, err := fmt.Sscan(line, &kib); err != nil {
				return 0, fmt.Errorf("the memory of process %d: %w", pid, err)
			}
			mib += kib / 1024
		}
	}
	return mib / float64(len(machines)), nil
}
