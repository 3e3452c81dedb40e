package catalog

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/oci"
	"github.com/roostvm/roost/internal/image/rootfs"
	"github.com/roostvm/roost/internal/machine"
)

// ImportOptions say what to take from an archive.
type ImportOptions struct {
	// Select is the name or id of one image in an archive that has several.
	Select string
}

// Import makes an image of one in an OCI or Docker archive. Without a name in ref,
// it keeps the one that it has there. progress may be nil, and gets nothing until
// all of the archive is read.
func (c *Catalog) Import(ctx context.Context, ref machine.Ref, r io.Reader, o ImportOptions, progress io.Writer) (machine.Image, error) {
	if err := machine.CheckImageName(ref.Name); err != nil && ref.Name != "" {
		return machine.Image{}, err
	}
	u, err := c.startUnpacking(ctx, progress)
	if err != nil {
		return machine.Image{}, err
	}
	defer u.close()
	archive, err := oci.ReadArchive(ctx, r, u.work.Dir(), u.limits)
	if err != nil {
		return machine.Image{}, err
	}
	defer archive.Close()
	img, name, err := archive.Image(ctx, o.Select, u.limits)
	if err != nil {
		return machine.Image{}, err
	}
	if machine.CheckImageName(name) != nil {
		name = ""
	}
	if ref.Name = cmp.Or(ref.Name, name); ref.Name == "" {
		return machine.Image{}, fault.New(fault.Invalid, "the archive gives its image no name; choose one with --name")
	}
	fmt.Fprintf(u.progress, "Importing %s\n", ref.Name)
	return u.finish(ref, machine.NewImage{Source: strings.TrimSpace("import " + name), Config: img.Config}, func(tree *rootfs.Tree) error {
		defer archive.Close() // packing needs the room
		return img.Unpack(ctx, tree, u.progress)
	})
}
