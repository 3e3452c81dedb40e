package e2b

import (
	"maps"

	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/machine"
)

// resolveTemplate sets the image that a templateID stands for, and the sandbox's Template and Alias.
func (a *api) resolveTemplate(r request, id string, o *machine.Options) error {
	found, err := a.Templates.Resolve(r.Context(), r.principal, id)
	if err != nil {
		return err
	}
	o.Image, o.Sandbox.Template, o.Sandbox.Alias = found.Image, found.ID, found.Alias
	if found.Image == image.Base {
		// Code that is written for E2B's base runs pip install, which Debian's pip would refuse.
		env := map[string]string{"PIP_BREAK_SYSTEM_PACKAGES": "1"}
		maps.Copy(env, o.Env)
		o.Env = env
	}
	return a.Templates.NeedBuilt(r.Context(), r.principal.Org, found)
}
