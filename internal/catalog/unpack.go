package catalog

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/image/rootfs"
	"github.com/roostvm/roost/internal/machine"
)

// An image may have one file or directory for each bytesPerEntry of the size limit,
// and at least minEntries. mkfs.erofs keeps about 8 KiB of memory for each.
const (
	bytesPerEntry = 40 << 10
	minEntries    = 100_000
)

// AddTree makes an image of an untrusted tar of a whole root, which it reads to its end.
func (c *Catalog) AddTree(ctx context.Context, ref machine.Ref, rootTar io.Reader, source string, config image.Config) (machine.Image, error) {
	if err := machine.CheckImageName(ref.Name); err != nil {
		return machine.Image{}, err
	}
	u, err := c.startUnpacking(ctx, io.Discard)
	if err != nil {
		return machine.Image{}, err
	}
	defer u.close()
	return u.finish(ref, machine.NewImage{Source: source, Config: config}, func(tree *rootfs.Tree) error { return tree.AddAll(ctx, rootTar) })
}

// unpacking is the making of one image from files that come from outside.
type unpacking struct {
	*Catalog
	ctx      context.Context
	work     *machine.Workspace
	limits   rootfs.Limits
	progress io.Writer
}

func (c *Catalog) startUnpacking(ctx context.Context, progress io.Writer) (*unpacking, error) {
	work, err := c.Machines.Workspace()
	if err != nil {
		return nil, err
	}
	if progress == nil {
		progress = io.Discard
	}
	limits := rootfs.Limits{Bytes: c.MaxBytes, Entries: int(max(minEntries, c.MaxBytes/bytesPerEntry)), Room: work.Room}
	return &unpacking{Catalog: c, ctx: ctx, work: work, limits: limits, progress: progress}, nil
}

func (u *unpacking) close() {
	if err := u.work.Close(); err != nil {
		u.Log.Error("cannot clean up", "error", err)
	}
}

// finish has fill make the tree, packs it, and records the image.
func (u *unpacking) finish(ref machine.Ref, n machine.NewImage, fill func(*rootfs.Tree) error) (machine.Image, error) {
	if err := u.Machines.AdmitImage(u.ctx, ref.Org); err != nil {
		return machine.Image{}, err
	}
	dir := filepath.Join(u.work.Dir(), "tree")
	tree, err := rootfs.Create(dir, u.limits)
	if err != nil {
		return machine.Image{}, err
	}
	defer tree.Close()
	if err := fill(tree); err != nil {
		return machine.Image{}, err
	}
	if count := tree.Devices(); count > 0 {
		fmt.Fprintf(u.progress, "Device nodes left out: %d\n", count)
	}
	inFiles, err := image.HostsInTree(dir)
	if err != nil {
		return machine.Image{}, err
	}
	n.Config.PackageHosts = image.PackageHosts(n.Config.Env, inFiles)
	n.File = filepath.Join(u.work.Dir(), "image")
	if err := u.pack(tree, dir, n.File); err != nil {
		return machine.Image{}, err
	}
	return u.Machines.AddImage(u.ctx, ref, n)
}

// pack waits for its turn, so that neither the memory that it takes nor the room
// that it has checked is counted on twice.
func (u *unpacking) pack(tree *rootfs.Tree, dir, dest string) error {
	fmt.Fprintln(u.progress, "Packing the image")
	u.packingOnce.Do(func() { u.packing = semaphore.NewWeighted(1) })
	if err := u.packing.Acquire(u.ctx, 1); err != nil {
		return err
	}
	defer u.packing.Release(1)
	if err := tree.CheckRoomToPack(); err != nil {
		return err
	}
	var log strings.Builder
	if err := image.Pack(u.ctx, dir, dest, &log); err != nil {
		return fmt.Errorf("%w: %.500q", err, log.String())
	}
	return nil
}
