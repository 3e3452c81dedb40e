package catalog

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/roostvm/roost/internal/image/oci"
	"github.com/roostvm/roost/internal/image/rootfs"
	"github.com/roostvm/roost/internal/machine"
)

// PullOptions say what to pull, and as whom.
type PullOptions = oci.Remote

// Pull makes an image of one in a registry. Without a name in ref, the reference
// is the name. progress may be nil.
func (c *Catalog) Pull(ctx context.Context, ref machine.Ref, o PullOptions, progress io.Writer) (machine.Image, error) {
	registry, err := oci.NewRegistry(o)
	if err != nil {
		return machine.Image{}, err
	}
	defer registry.Close()
	ref.Name = cmp.Or(ref.Name, o.Reference)
	if err := machine.CheckImageName(ref.Name); err != nil {
		return machine.Image{}, err
	}
	u, err := c.startUnpacking(ctx, progress)
	if err != nil {
		return machine.Image{}, err
	}
	defer u.close()
	img, pinned, err := registry.Image(ctx, u.limits)
	if err != nil {
		return machine.Image{}, err
	}
	n := machine.NewImage{Source: "pull " + pinned, Config: img.Config}
	if have, err := c.Machines.Image(ctx, ref); err == nil && have.Source == n.Source {
		fmt.Fprintf(u.progress, "%s has not changed\n", o.Reference)
		return have, nil
	}
	fmt.Fprintf(u.progress, "Pulling %s\n", pinned)
	return u.finish(ref, n, func(tree *rootfs.Tree) error { return img.Unpack(ctx, tree, u.progress) })
}
