package agent

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/roostvm/roost/internal/agent/docker"
	"github.com/roostvm/roost/internal/agent/views"
	"github.com/roostvm/roost/internal/overlay"
	"github.com/roostvm/roost/internal/tartree/layer"
	"github.com/roostvm/roost/internal/wire"
)

func (c *call) packChanges(lender *views.Lender, lent wire.Disk) error {
	err := lender.WithRoot(lent, func(root, disk string) error {
		_, err := os.Lstat(disk + docker.DiskDir)
		return c.download(wire.Packing{Docker: err == nil}, func(w io.Writer) error {
			return layer.PackChanges(w, root, filepath.Join(disk, overlay.UpperDir))
		})
	})
	if unfit, ok := errors.AsType[layer.Unfit](err); ok {
		return &wire.Error{Code: wire.CodeUnfit, Message: string(unfit)}
	}
	return err
}
