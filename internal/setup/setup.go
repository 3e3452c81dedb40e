// Package setup makes a host and a data directory ready to run machines, and
// tells what is wrong with one that is not. Progress goes to standard error.
package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/driver/vm"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/progress"
)

// Run does the whole setup. It is safe to repeat, also beside a running server.
func Run(ctx context.Context, s config.Settings) error {
	if err := CheckHost(ctx, s.Data); err != nil {
		return err
	}
	if err := installPackages(ctx, s); err != nil {
		return err
	}
	if err := installParts(ctx, s, true); err != nil {
		return err
	}
	return makePool(ctx, s.Data)
}

// ForServer does what a server cannot start without. It installs no package, and
// keeps an image or a kernel of an older recipe, so that a restart stays quick.
func ForServer(ctx context.Context, s config.Settings) error {
	if _, err := checkRoot(); err != nil {
		return fmt.Errorf("%w; run it with sudo", err)
	}
	if missing := missingPackages(s, s.Isolation == config.VM); len(missing) > 0 {
		return fmt.Errorf("this host lacks %s; run: roost setup", strings.Join(missing, ", "))
	}
	if err := CheckData(ctx, s.Data); err != nil {
		return err
	}
	return installParts(ctx, s, false)
}

func makePool(ctx context.Context, data datadir.Dir) error {
	if _, err := os.Stat(data.PoolFile()); err == nil || disk.CanReflink(string(data)) {
		return nil
	}
	lock, err := data.Lock()
	if errors.Is(err, datadir.ErrInUse) {
		return nil // the server has a pool
	} else if err != nil {
		return err
	}
	defer lock.Close()
	return progress.Step(os.Stderr, "Making the disk pool", func(io.Writer) error {
		pool, err := disk.OpenPool(ctx, data.Pool(), data.PoolFile())
		if err != nil {
			return err
		}
		return pool.Unmount(ctx)
	})
}

// installer puts parts into a data directory.
type installer struct {
	blobs   *blob.Store
	scratch string
	// refresh rebuilds a part whose recipe has changed.
	refresh bool
}

func installParts(ctx context.Context, s config.Settings, refresh bool) error {
	if err := s.Data.Init(); err != nil || !runsMachines(s) {
		return err
	}
	lock, err := s.Data.LockSetup()
	if err != nil {
		return err
	}
	defer lock.Close()
	in := installer{blobs: blob.Open(s.Data.Blobs()), scratch: s.Data.Scratch(), refresh: refresh}

	needGVisor, needVM := needs(s)
	if err := in.program(ctx, agentHelper(), true); err != nil {
		return err
	}
	if err := in.program(ctx, runscHelper(), needGVisor); err != nil {
		return err
	}
	base, _ := image.Find(image.Base)
	err = in.build(parts.Base, base.Recipe(), "Building the base image (Debian 13)", func(dest string, log io.Writer) error {
		return base.Build(ctx, dest, log)
	})
	if recipe, builtIn := image.Find(s.DefaultImage); err == nil && refresh && builtIn && recipe.Name != image.Base {
		err = in.buildDefault(ctx, recipe)
	}
	if err != nil || !needVM || !installed(qemuProgram) {
		return err
	}
	return in.build(parts.Kernel, vm.KernelRecipe, "Fetching the guest kernel", func(dest string, log io.Writer) error {
		return vm.BuildKernel(ctx, dest, log)
	})
}

// build makes a part current at the given recipe, and runs produce only if the
// result is not in the store yet.
func (in installer) build(name, recipe, title string, produce func(dest string, log io.Writer) error) error {
	if current, err := in.blobs.Lookup(name); err != nil || current != "" && !in.refresh {
		return err
	}
	digest, err := in.blobs.Lookup(name + "@" + recipe)
	if err == nil && digest == "" {
		err = progress.Step(os.Stderr, title, func(log io.Writer) (err error) {
			if digest, err = in.produce(name, log, produce); err != nil {
				return err
			}
			return in.blobs.Name(name+"@"+recipe, digest)
		})
	}
	if err != nil {
		return err
	}
	return in.blobs.Name(name, digest)
}

func (in installer) produce(name string, log io.Writer, produce func(dest string, log io.Writer) error) (blob.Digest, error) {
	if err := errors.Join(os.RemoveAll(in.scratch), os.Mkdir(in.scratch, 0o700)); err != nil {
		return "", err
	}
	defer os.RemoveAll(in.scratch)
	dest := filepath.Join(in.scratch, name)
	if err := produce(dest, log); err != nil {
		return "", err
	}
	return in.blobs.Add(dest)
}
