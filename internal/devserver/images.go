package devserver

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/progress"
)

// Dev says what a server has under the name of the dev image.
type Dev int

const (
	// DevUnbuilt leaves the server to build the image.
	DevUnbuilt Dev = iota
	// DevBuilt is the real image. The first server that asks waits for its build.
	DevBuilt
	// DevIsBase is for quick tests that only choose the image.
	DevIsBase
)

// seedImages adds the large images to a data directory that has been seeded.
func (p Parts) seedImages(data datadir.Dir, o Options) error {
	from, to := blob.Open(p.seed().Blobs()), blob.Open(data.Blobs())
	add := func(name string) error {
		digest, err := p.build(from, name)
		if err == nil {
			err = share(from.Path(digest), to.Path(digest))
		}
		if err != nil {
			return err
		}
		return to.Name(parts.Image(name), digest)
	}
	if o.Interpreter {
		if err := add(image.Interpreter); err != nil {
			return err
		}
	}
	switch o.Dev {
	case DevIsBase:
		digest, err := from.Lookup(parts.Base)
		if err != nil {
			return err
		}
		return to.Name(parts.Dev, digest)
	case DevBuilt:
		return add(image.Dev)
	default:
		return nil
	}
}

// build has a lock for each image, so that tests on other images need not wait.
func (p Parts) build(blobs *blob.Store, builtIn string) (blob.Digest, error) {
	lock, err := os.OpenFile(filepath.Join(p.Cache, builtIn+".lock"), os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return "", err
	}
	recipe, _ := image.Find(builtIn)
	name := parts.Image(builtIn) + "@" + recipe.Recipe()
	digest, err := blobs.Lookup(name)
	if err != nil || digest != "" {
		return digest, err
	}
	dir, err := p.TempDir()
	if err != nil {
		return "", err
	}
	file := filepath.Join(dir, "image")
	err = progress.Step(os.Stderr, "Building the "+builtIn+" image", func(log io.Writer) error {
		return recipe.Build(context.Background(), file, log)
	})
	var sealed blob.Sealed
	if err == nil {
		sealed, err = blob.Seal(file)
	}
	if err == nil {
		err = blobs.Move(sealed)
	}
	if err == nil {
		err = blobs.Name(name, sealed.Digest)
	}
	return sealed.Digest, errors.Join(err, os.RemoveAll(dir))
}
