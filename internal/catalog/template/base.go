package template

import (
	"context"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/catalog"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

// obtain returns what the build starts from, which it pulls or builds if it must.
func (r *run) obtain(ctx context.Context) (base Resolved, err error) {
	if builtIn, ok := builtInFor(r.spec.FromImage); ok {
		base.Image = builtIn
	} else if r.spec.FromImage != "" {
		return r.pull(ctx)
	} else if base, err = r.Resolve(ctx, r.principal, r.spec.FromTemplate); err != nil {
		return base, err
	}
	return base, r.cfg.Catalog.Ensure(ctx, base.Image, &r.log)
}

// pull returns the organization's image of that name, or else the registry's.
func (r *run) pull(ctx context.Context) (Resolved, error) {
	ref, read := strings.TrimSpace(r.spec.FromImage), r.cfg.Store.Read
	kept := pulledName(ref)
	for _, have := range []string{ref, kept} {
		row, err := read.GetImage(ctx, store.GetImageParams{Org: r.org, Name: have})
		if missing(err) {
			continue
		} else if err != nil {
			return Resolved{}, err
		}
		if _, err := read.GetTemplateTag(ctx, store.GetTemplateTagParams{Org: r.org, Image: have}); err == nil {
			continue // fromTemplate is for those
		} else if !missing(err) {
			return Resolved{}, err
		}
		if !r.spec.Force || !pulledFrom(row.Source, ref) {
			return Resolved{Image: have}, nil
		}
		kept = have
		break
	}
	options := catalog.PullOptions{Reference: ref, Credentials: r.spec.Credentials, Operator: r.principal.May(auth.Operate)}
	_, err := r.cfg.Catalog.Pull(ctx, machine.Ref{Org: r.org, Name: kept}, options, &r.log)
	return Resolved{Image: kept}, err
}

// pulledName returns the name under which a registry's image is kept. It has a slash,
// so it is never in the way of a template's.
func pulledName(ref string) string {
	if strings.Contains(ref, "/") {
		return ref
	}
	return "docker.io/library/" + ref
}

// pulledFrom reports whether an image's source is the repository that ref names.
func pulledFrom(source, ref string) bool {
	pinned, pulled := strings.CutPrefix(source, "pull ")
	have, haveErr := name.ParseReference(pinned)
	want, wantErr := name.ParseReference(ref)
	return pulled && haveErr == nil && wantErr == nil && have.Context().Name() == want.Context().Name()
}
