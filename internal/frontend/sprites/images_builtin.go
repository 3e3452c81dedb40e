package sprites

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

func (a *api) buildBuiltIn(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	again := !p.Flag("if_missing", false)
	if p.Err != nil {
		return p.Err
	}
	// Every organization has the image, so replacing it is the operator's alone.
	if refusal := r.principal.Authorize(auth.Operate, auth.Target{}); refusal != nil && again {
		if img, err := a.Machines.Image(r.Context(), r.ref()); err == nil && img.BuiltIn && img.Digest != "" {
			return refusal
		}
		again = false
	}
	return a.streamImage(w, r, func(progress io.Writer) (machine.Image, error) {
		return a.buildEverywhere(r.Context(), builtInBuild{r.ref().Name, again}, progress)
	})
}

// Each node has built-in images of its own.
const (
	askBuild  forward.Question[builtInBuild, struct{}] = "build-built-in"
	askDelete forward.Question[string, struct{}]       = "delete-built-in"
)

type builtInBuild struct {
	Name  string
	Again bool
}

func (a *api) answerNodes() {
	askBuild.Answer(a.Router, func(ctx context.Context, b builtInBuild) (struct{}, error) {
		_, err := a.Catalog.BuildBuiltIn(ctx, b.Name, b.Again, io.Discard)
		return struct{}{}, err
	})
	askDelete.Answer(a.Router, func(ctx context.Context, name string) (struct{}, error) {
		return struct{}{}, a.Machines.DeleteImage(ctx, machine.Ref{Name: name}, nil)
	})
}

// buildEverywhere shows this node's build, and then waits for the others'. One that fails there
// is tried again by the first create that needs it.
func (a *api) buildEverywhere(ctx context.Context, b builtInBuild, progress io.Writer) (machine.Image, error) {
	replies := make(chan []forward.Reply[struct{}], 1)
	go func() { replies <- askBuild.AskOthers(ctx, a.Router, b) }()
	img, err := a.Catalog.BuildBuiltIn(ctx, b.Name, b.Again, progress)
	if err != nil {
		return img, err
	}
	for _, reply := range <-replies {
		if reply.Err != nil {
			fmt.Fprintf(progress, "The node %s has not built it: %v\n", reply.Node, reply.Err)
		}
	}
	return img, nil
}

// deleteElsewhere deletes the other nodes' copies of a built-in image.
func (a *api) deleteElsewhere(ctx context.Context, name string) error {
	for _, reply := range askDelete.AskOthers(ctx, a.Router, name) {
		if reply.Err != nil {
			return fault.New(fault.KindOf(reply.Err), "the node %s still has the image: %v", reply.Node, reply.Err)
		}
	}
	return nil
}

// createAndBuild creates a machine, after building its image if that is all that
// stands in the way.
func (a *api) createAndBuild(r request, ref machine.Ref, options machine.Options) (machine.Info, error) {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	build := p.Flag("build", true)
	if p.Err != nil {
		return machine.Info{}, p.Err
	}
	ctx, name := r.Context(), cmp.Or(options.Image, a.Machines.DefaultImage())
	info, err := a.Machines.Create(ctx, ref, options)
	if fault.KindOf(err) != fault.NotBuilt {
		return info, err
	}
	if _, err := a.Machines.Locate(ctx, ref); err == nil {
		return info, fault.New(fault.Conflict, "machine %q already exists; choose another name, or run: roost destroy %[1]s", ref.Name)
	}
	if !build {
		return info, err
	}
	if err := a.Catalog.Ensure(ctx, name, io.Discard); err != nil {
		return info, err
	}
	return a.Machines.Create(ctx, ref, options)
}
