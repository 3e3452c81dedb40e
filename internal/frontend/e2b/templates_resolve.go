package e2b

import "github.com/roostvm/roost/internal/machine"

// resolveTemplate sets the image that a templateID stands for, and the sandbox's Template and Alias.
func (a *api) resolveTemplate(r request, id string, o *machine.Options) error {
	found, err := a.Templates.Resolve(r.Context(), r.principal, id)
	if err != nil {
		return err
	}
	o.Image, o.Sandbox.Template, o.Sandbox.Alias = found.Image, found.ID, found.Alias
	return a.Templates.NeedBuilt(r.Context(), r.principal.Org, found)
}
