package e2b

import "github.com/roostvm/roost/internal/machine"

// resolveTemplate sets the image that a templateID stands for, and the sandbox's Template and Alias.
func (a *api) resolveTemplate(r request, id string, o *machine.Options) error {
	img, err := a.Machines.Image(r.Context(), machine.Ref{Org: r.principal.Org, Name: id})
	if err == nil {
		_, err = a.Guard.Image(r.Context(), r.principal, img)
	}
	o.Image, o.Sandbox.Template, o.Sandbox.Alias = id, id, id
	return err
}
