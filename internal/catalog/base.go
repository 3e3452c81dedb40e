package catalog

import (
	"context"
	"io"
	"path/filepath"

	"github.com/roostvm/roost/internal/image/rootfs"
)

// PackBase makes a base of an untrusted tar of a whole root, within the limits of any
// image from outside, and records nothing. The file lasts until done.
func (c *Catalog) PackBase(ctx context.Context, rootTar io.Reader) (file string, done func(), err error) {
	u, err := c.startUnpacking(ctx, io.Discard)
	if err != nil {
		return "", nil, err
	}
	defer func() {
		if err != nil {
			u.close()
		}
	}()
	dir, file := filepath.Join(u.work.Dir(), "tree"), filepath.Join(u.work.Dir(), "image")
	tree, err := rootfs.Create(dir, u.limits)
	if err != nil {
		return "", nil, err
	}
	defer tree.Close()
	if err := tree.AddAll(ctx, rootTar); err != nil {
		return "", nil, err
	}
	return file, u.close, u.pack(tree, dir, file)
}
