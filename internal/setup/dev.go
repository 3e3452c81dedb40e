package setup

import (
	"context"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/parts"
)

// buildDev builds ahead what the first machine would otherwise wait for.
func (in installer) buildDev(ctx context.Context) error {
	dev, _ := image.Find(image.Dev)
	return in.build(parts.Dev, dev.Recipe(), "Building the dev image, which takes several minutes", func(dest string, log io.Writer) error {
		var disk unix.Statfs_t
		if err := unix.Statfs(in.scratch, &disk); err != nil {
			return err
		}
		// The store takes a copy of the image, while the tree is still there.
		if need, free := dev.Room*3/2, int64(disk.Bavail)*disk.Bsize; free < need {
			return fmt.Errorf("that takes %d GiB, and the data directory's disk has %d free; make room, or leave out --default-image dev", need>>30, free>>30)
		}
		return dev.Build(ctx, dest, log)
	})
}
