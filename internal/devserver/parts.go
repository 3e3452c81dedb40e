// Package devserver runs real, throwaway servers from a checkout, for the tests,
// the demo and the benchmark. It needs root.
package devserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/setup"
)

// Parts are the paths of what servers are made of.
type Parts struct {
	// Checkout is the root of the source tree, and Cache outlasts a run.
	Checkout, Cache string

	Roost, Agent, Runsc, Kernel, Image string
}

// seed is the data directory in which the image and the kernel are built once.
func (p Parts) seed() datadir.Dir { return datadir.Dir(filepath.Join(p.Cache, "seed")) }

// Prepare builds the programs from the checkout, and installs the host packages,
// the base image and the guest kernel where they are missing.
var Prepare = sync.OnceValues(func() (Parts, error) {
	if os.Geteuid() != 0 {
		return Parts{}, errors.New("this needs root; the Makefile's targets use sudo")
	}
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return Parts{}, fmt.Errorf("find the checkout: %w", err)
	}
	p := Parts{
		Checkout: filepath.Dir(strings.TrimSpace(string(module))),
		Cache:    cmp.Or(os.Getenv("ROOST_TEST_CACHE"), "/var/cache/roost-test"),
	}
	p.Roost = filepath.Join(p.Checkout, "bin", "roost")
	if err := os.MkdirAll(p.Cache, 0o755); err != nil {
		return p, err
	}
	lock, err := os.Open(p.Cache) // the tests of several packages start at once
	if err != nil {
		return p, err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return p, err
	}
	for _, args := range [][]string{
		{"make", "--silent", "--no-print-directory", "-C", p.Checkout, "build"},
		{p.Roost, "setup", "--config", os.DevNull, "--data", string(p.seed()), "--isolation", "auto", "--accel", "tcg"},
	} {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
		if err := cmd.Run(); err != nil {
			return p, fmt.Errorf("%s: %w", strings.Join(args, " "), err)
		}
	}
	blobs := blob.Open(p.seed().Blobs())
	have, err := parts.Current(blobs)
	p.Agent, p.Runsc, p.Kernel, p.Image = blobs.Path(have.Agent), blobs.Path(have.Runsc), blobs.Path(have.Kernel), blobs.Path(have.Base)
	return p, errors.Join(err, os.RemoveAll(p.seed().PoolFile()), p.removeAbandoned())
})

// TempDir makes a directory on the cache's filesystem.
func (p Parts) TempDir() (string, error) {
	return os.MkdirTemp(p.Cache, fmt.Sprintf("tmp-%d-", os.Getpid()))
}

// removeAbandoned cleans up after runs that were killed.
func (p Parts) removeAbandoned() error {
	dirs, err := filepath.Glob(filepath.Join(p.Cache, "tmp-*"))
	for _, dir := range dirs {
		var pid int
		if _, notOurs := fmt.Sscanf(filepath.Base(dir), "tmp-%d-", &pid); notOurs == nil && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
			err = errors.Join(err, p.Remove(datadir.Dir(dir)))
		}
	}
	return err
}

// Remove takes down whatever runs from a data directory, and deletes it.
func (p Parts) Remove(data datadir.Dir) error {
	if data.IsNode() { // whose database may be gone
		if err := setup.Release(context.Background(), data); err != nil {
			return err
		}
	} else if _, err := os.Stat(data.Run()); err == nil {
		down := exec.Command(p.Roost, "down", "--config", os.DevNull, "--data", string(data))
		if out, err := down.CombinedOutput(); err != nil {
			return fmt.Errorf("roost down: %w: %s", err, out)
		}
	}
	table, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return err
	}
	for _, line := range slices.Backward(strings.Split(string(table), "\n")) {
		if fields := strings.Fields(line); len(fields) > 1 && strings.HasPrefix(fields[1], string(data)+"/") {
			if err := unix.Unmount(fields[1], unix.MNT_DETACH); err != nil {
				return fmt.Errorf("unmount %s: %w", fields[1], err)
			}
		}
	}
	return os.RemoveAll(string(data))
}

// Seed makes data a data directory that has the parts already, but not the dev image.
func (p Parts) Seed(data datadir.Dir) error {
	if err := data.Init(); err != nil {
		return err
	}
	from := p.seed().Blobs()
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		to := filepath.Join(data.Blobs(), strings.TrimPrefix(path, from))
		switch {
		case err != nil || strings.HasPrefix(entry.Name(), ".") || strings.HasPrefix(entry.Name(), parts.Dev) ||
			strings.HasPrefix(entry.Name(), parts.Interpreter):
			return err
		case entry.IsDir():
			return os.Mkdir(to, 0o700)
		}
		return share(path, to)
	})
}

// share makes a file of the cache appear at another path, if it is not there yet.
func share(path, to string) error {
	err := os.Link(path, to)
	if errors.Is(err, unix.EXDEV) {
		err = os.Symlink(path, to)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
