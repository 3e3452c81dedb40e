package catalog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/machine"
)

// buildLimit ends a build that hangs, which all who want the image would wait for.
const buildLimit = 2 * time.Hour

var errStopping = fault.New(fault.Unavailable, "the server is stopping, which ends the build; try again when it is back")

// builtIns holds the builds of built-in images that are under way.
type builtIns struct {
	mu      sync.Mutex
	running map[string]*sharedBuild
	// failed has the error of each image whose latest build has failed.
	failed map[string]error
	closed bool
}

// Ensure builds the image if it is a built-in one that is missing.
func (c *Catalog) Ensure(ctx context.Context, name string, progress io.Writer) error {
	if _, builtIn := image.Find(name); !builtIn {
		return nil
	}
	_, err := c.BuildBuiltIn(ctx, name, false, progress)
	return err
}

// BuildBuiltIn builds a built-in image if it is missing or again is set. All
// callers share one build, which goes on when ctx ends.
func (c *Catalog) BuildBuiltIn(ctx context.Context, name string, again bool, progress io.Writer) (machine.Image, error) {
	build, err := c.joinBuild(ctx, name, again)
	if err == nil && build != nil {
		err = build.follow(ctx, progress)
	}
	if err != nil {
		return machine.Image{}, err
	}
	return c.Machines.Image(ctx, machine.Ref{Name: name})
}

// LastFailure returns the error of a built-in image's latest build that has ended, if any.
func (c *Catalog) LastFailure(name string) error {
	c.builtIns.mu.Lock()
	defer c.builtIns.mu.Unlock()
	return c.builtIns.failed[name]
}

// joinBuild returns nil if there is nothing to wait for.
func (c *Catalog) joinBuild(ctx context.Context, name string, again bool) (*sharedBuild, error) {
	recipe, builtIn := image.Find(name)
	if !builtIn {
		return nil, fault.New(fault.Invalid, "roost has recipes for base, dev and code-interpreter, and none for %.80q; to build it from a Dockerfile, run: roost image build NAME -f FILE", name)
	}
	b := &c.builtIns
	b.mu.Lock()
	defer b.mu.Unlock()
	if img, err := c.Machines.Image(ctx, machine.Ref{Name: name}); err != nil || img.Digest != "" && !again {
		return nil, err
	}
	if b.closed {
		return nil, errStopping
	}
	if build := b.running[name]; build != nil {
		return build, nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), buildLimit)
	build := newSharedBuild(cancel)
	if b.running == nil {
		b.running, b.failed = map[string]*sharedBuild{}, map[string]error{}
	}
	b.running[name] = build
	go func() {
		defer cancel()
		err := c.runRecipe(ctx, recipe, build)
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.running, name)
		b.failed[name] = err
		build.finish(err)
	}()
	return build, nil
}

func (c *Catalog) runRecipe(ctx context.Context, recipe image.BuiltIn, build *sharedBuild) error {
	space, err := c.Machines.Workspace()
	if err != nil {
		return err
	}
	defer func() {
		if err := space.Close(); err != nil {
			c.Log.Error("cannot clean up", "error", err)
		}
	}()
	if room := space.Room(); room < recipe.Room {
		return fault.New(fault.NoSpace, "building the image %s takes %d GiB of the host's disk, which has %.1f to spare; to see where the space is, run: roost df",
			recipe.Name, recipe.Room>>30, float64(max(room, 0))/(1<<30))
	}
	c.Log.Info("building an image", "image", recipe.Name)
	fmt.Fprintf(build, "Building the image %s. This takes several minutes, and goes on if you leave.\n", recipe.Name)
	file := filepath.Join(space.Dir(), "image")
	output := &recipeOutput{to: build, hostDir: space.Dir()}
	err = recipe.Build(ctx, file, output)
	output.flush()
	if err == nil {
		_, err = c.Machines.SetBuiltIn(ctx, recipe.Name, recipe.Recipe(), file)
	}
	switch {
	case err == nil:
		c.Log.Info("built an image", "image", recipe.Name)
		return nil
	case errors.Is(ctx.Err(), context.Canceled):
		return errStopping
	case ctx.Err() != nil:
		err = fmt.Errorf("it took more than %v", buildLimit)
	}
	cause := fmt.Sprintf("%v\n%s", err, build.last())
	c.Log.Error("cannot build an image", "image", recipe.Name, "error", cause)
	return fault.New(fault.Unavailable, "could not build the image %s: %s\nThe host must reach Debian's mirrors and the npm registry. To try again, run: roost image build %[1]s",
		recipe.Name, strings.ReplaceAll(cause, space.Dir(), ""))
}

// StopBuilds ends the builds of built-in images, and waits until they have cleaned up.
func (c *Catalog) StopBuilds() {
	b := &c.builtIns
	b.mu.Lock()
	b.closed = true
	var ending []*sharedBuild
	for _, build := range b.running {
		build.cancel()
		ending = append(ending, build)
	}
	b.mu.Unlock()
	for _, build := range ending {
		<-build.done
	}
}
