package catalog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/roostvm/roost/internal/catalog/build"
	"github.com/roostvm/roost/internal/catalog/dockerfile"
	"github.com/roostvm/roost/internal/catalog/plan"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/image/oci"
	"github.com/roostvm/roost/internal/machine"
)

// BuildOptions say what to build.
type BuildOptions struct {
	Dockerfile dockerfile.File
	// Context is an untrusted tar archive of the files that may be copied, or nil.
	Context io.Reader
	// Credentials are for the images that have to be pulled, by reference.
	Credentials map[string]oci.Credentials
	// Operator is that of the PullOptions for them.
	Operator bool
	machine.BuilderOptions
}

// Build makes an image from a Dockerfile, whose steps run in machines.
func (c *Catalog) Build(ctx context.Context, ref machine.Ref, o BuildOptions, progress io.Writer) (machine.Image, error) {
	if err := machine.CheckImageName(ref.Name); err != nil {
		return machine.Image{}, err
	}
	if _, err := o.Dockerfile.Outline(); err != nil {
		return machine.Image{}, err
	}
	work, err := c.Machines.Workspace()
	if err != nil {
		return machine.Image{}, err
	}
	defer work.Close()
	files, err := build.ReadContext(o.Context, work.Dir(), build.Limits{Bytes: min(build.MaxContextBytes, c.MaxBytes), Room: work.Room})
	if err != nil {
		return machine.Image{}, err
	}
	defer files.Close()

	if unused := o.Dockerfile.UnusedArgs(); len(unused) > 0 {
		fmt.Fprintf(progress, "No ARG declares %.300s, so the build does not see it\n", strings.Join(unused, " or "))
	}
	var failure error // Compile would show even the host's details to the user
	p, err := o.Dockerfile.Compile(func(name string) (plan.Config, error) {
		img, err := c.obtain(ctx, machine.Ref{Org: ref.Org, Name: name}, PullOptions{Reference: name, Credentials: o.Credentials[name], Operator: o.Operator}, progress)
		if err != nil && fault.KindOf(err) == fault.Internal {
			failure = err
		}
		return plan.Config(img.Config), err
	})
	if failure != nil {
		return machine.Image{}, failure
	} else if err != nil {
		return machine.Image{}, err
	}

	var made machine.Image
	b := build.Build{Machines: c.Machines, Org: ref.Org, Options: o.BuilderOptions, Plan: p, Context: files, MaxBytes: c.MaxBytes, Progress: progress}
	err = b.Run(ctx, func(root io.Reader) (err error) {
		made, err = c.AddTree(ctx, ref, root, "Dockerfile", image.Config(p[len(p)-1].Config))
		return err
	})
	return made, err
}

// obtain returns the image of that name, which it builds or pulls if it must.
func (c *Catalog) obtain(ctx context.Context, ref machine.Ref, pull PullOptions, progress io.Writer) (machine.Image, error) {
	img, err := c.Machines.Image(ctx, ref)
	switch {
	case fault.KindOf(err) == fault.NotFound:
		img, err = c.Pull(ctx, ref, pull, progress)
		if f, ok := errors.AsType[*fault.Error](err); ok {
			err = fault.New(f.Kind, "there is no image %.255q here, and it cannot be pulled: %v", ref.Name, f)
		}
	case err == nil && img.Digest == "":
		if err = c.Ensure(ctx, ref.Name, progress); err == nil {
			return c.Machines.Image(ctx, ref)
		}
	}
	return img, err
}
