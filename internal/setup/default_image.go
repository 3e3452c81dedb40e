package setup

import (
	"context"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/parts"
)

// buildDefault builds ahead the built-in image that the first machine would otherwise wait for.
func (in installer) buildDefault(ctx context.Context, img image.BuiltIn) error {
	return in.build(parts.Image(img.Name), img.Recipe(), "Building the "+img.Name+" image, which takes several minutes", func(dest string, log io.Writer) error {
		var disk unix.Statfs_t
		if err := unix.Statfs(in.scratch, &disk); err != nil {
			return err
		}
		// The store takes a copy of the image, while the tree is still there.
		if need, free := img.Room*3/2, int64(disk.Bavail)*disk.Bsize; free < need {
			return fmt.Errorf("that takes %d GiB, and the data directory's disk has %d free; make room, or leave out --default-image %s", need>>30, free>>30, img.Name)
		}
		return img.Build(ctx, dest, log)
	})
}
