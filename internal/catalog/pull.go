package catalog

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/oci"
	"github.com/roostvm/roost/internal/image/rootfs"
	"github.com/roostvm/roost/internal/machine"
)

// A pull ends after pullLimit, so that a registry that drips cannot hold its space
// for ever. The operator's may be of any size over any line.
const (
	pullLimit         = 2 * time.Hour
	operatorPullLimit = 24 * time.Hour
)

// PullOptions say what to pull, and as whom.
type PullOptions struct {
	Reference   string
	Credentials oci.Credentials
	PlainHTTP   bool
	// Operator lets the pull reach what the host does. Any other reaches only the
	// addresses that machines may.
	Operator bool
}

// Pull makes an image of one in a registry. Without a name in ref, the reference
// is the name. progress may be nil.
func (c *Catalog) Pull(ctx context.Context, ref machine.Ref, o PullOptions, progress io.Writer) (machine.Image, error) {
	remote, limit := oci.Remote{Reference: o.Reference, Credentials: o.Credentials, PlainHTTP: o.PlainHTTP}, operatorPullLimit
	if !o.Operator {
		remote.Confined, limit = c.Network.Dialer(), pullLimit
	}
	return within(ctx, limit, func(ctx context.Context) (machine.Image, error) { return c.pull(ctx, ref, remote, progress) })
}

// within gives a pull its deadline, and explains one that passes.
func within(ctx context.Context, limit time.Duration, pull func(context.Context) (machine.Image, error)) (machine.Image, error) {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	img, err := pull(bounded)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		err = fault.New(fault.Unavailable, "the pull took more than %v, and nothing was kept; use a nearer registry, or roost image import", limit)
	}
	return img, err
}

func (c *Catalog) pull(ctx context.Context, ref machine.Ref, o oci.Remote, progress io.Writer) (machine.Image, error) {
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
