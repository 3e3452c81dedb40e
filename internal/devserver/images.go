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

// seedDev adds the dev image to a data directory that has been seeded.
func (p Parts) seedDev(data datadir.Dir, dev Dev) (err error) {
	from, to := blob.Open(p.seed().Blobs()), blob.Open(data.Blobs())
	var digest blob.Digest
	switch dev {
	case DevUnbuilt:
		return nil
	case DevIsBase:
		digest, err = from.Lookup(parts.Base)
	case DevBuilt:
		if digest, err = p.buildDev(from); err == nil {
			err = share(from.Path(digest), to.Path(digest))
		}
	}
	if err != nil {
		return err
	}
	return to.Name(parts.Dev, digest)
}

// buildDev has a lock of its own, so that tests on other images need not wait.
func (p Parts) buildDev(blobs *blob.Store) (blob.Digest, error) {
	lock, err := os.OpenFile(filepath.Join(p.Cache, "dev.lock"), os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return "", err
	}
	recipe, _ := image.Find(image.Dev)
	name := parts.Dev + "@" + recipe.Recipe()
	digest, err := blobs.Lookup(name)
	if err != nil || digest != "" {
		return digest, err
	}
	dir, err := p.TempDir()
	if err != nil {
		return "", err
	}
	file := filepath.Join(dir, "image")
	err = progress.Step(os.Stderr, "Building the dev image", func(log io.Writer) error {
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
