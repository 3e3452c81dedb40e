// Package parts names the blobs that new machines are made of.
package parts

import (
	"errors"

	"github.com/roostvm/roost/internal/blob"
)

// The names, in the blob store, of each part's current version.
const (
	Agent       = "agent"
	Runsc       = "runsc"
	Kernel      = "kernel"
	Base        = imagePrefix + "base"
	Dev         = imagePrefix + "dev"
	Interpreter = imagePrefix + "code-interpreter"
)

const imagePrefix = "image-"

// Image is the name, in the blob store, of a built-in image.
func Image(name string) string { return imagePrefix + name }

// Set is the current version of each part. One that is not installed is empty.
type Set struct {
	Agent, Runsc, Kernel, Base blob.Digest
}

// Current looks the parts up.
func Current(blobs *blob.Store) (Set, error) {
	var s Set
	var errs []error
	for name, digest := range map[string]*blob.Digest{Agent: &s.Agent, Runsc: &s.Runsc, Kernel: &s.Kernel, Base: &s.Base} {
		var err error
		*digest, err = blobs.Lookup(name)
		errs = append(errs, err)
	}
	return s, errors.Join(errs...)
}
