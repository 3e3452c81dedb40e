package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/machine"
)

const searchPath = "PATH=/usr/sbin:/usr/bin:/sbin:/bin"

func run(args ...string) error {
	if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w: %s", args, err, out)
	}
	return nil
}

// hostImage is the base image on the host, for the baselines.
type hostImage struct {
	// base is read-only. root is writable, on the same kind of disk as a machine has.
	base, root string
}

func (b *benchmark) hostImage() (*hostImage, error) {
	if b.image != nil {
		return b.image, nil
	}
	pool, err := disk.OpenPool(b.ctx, filepath.Join(b.dir, "pool"), filepath.Join(b.dir, "pool.xfs"))
	if err != nil {
		return nil, err
	}
	b.atEnd.Push(func() error { return pool.Unmount(context.Background()) })
	bases := disk.NewBases(filepath.Join(b.dir, "bases"))
	b.atEnd.Push(bases.Unmount)
	base, err := bases.Mount(b.ctx, b.parts.Image)
	if err := errors.Join(err, pool.NewDisk(b.ctx, "root", machine.DefaultDisk)); err != nil {
		return nil, err
	}
	overlay := disk.Overlay(filepath.Join(b.dir, "overlay"))
	b.atEnd.Push(overlay.Unmount)
	if err := overlay.Mount(b.ctx, base, pool.Path(disk.Disks, "root")); err != nil {
		return nil, err
	}
	b.image = &hostImage{base: base, root: overlay.Root()}
	return b.image, nil
}

// chroot runs a script in the image on the host's own kernel.
func (h *hostImage) chroot(script string) error {
	const enter = `mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec chroot --userspec=sprite "$0" sh -c "$1"`
	return run("env", "-i", searchPath, "HOME=/home/sprite", "unshare", "--mount", "sh", "-c", enter, h.root, "cd && "+script)
}
