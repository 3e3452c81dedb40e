package template

import (
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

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
