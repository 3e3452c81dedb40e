package sprites

import (
	"cmp"
	"io"
	"net/http"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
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
		return a.Catalog.BuildBuiltIn(r.Context(), r.ref().Name, again, progress)
	})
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
	if _, err := a.Machines.Get(ctx, ref); err == nil {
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
