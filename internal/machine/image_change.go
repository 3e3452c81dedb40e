package machine

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/store"
)

// maxConfigBytes bounds an image's config, which each of its machines records.
const maxConfigBytes = 256 << 10

// images orders the changes to images with their uses.
type images struct {
	// mu is held to change what a name stands for, to begin or end a use, and to collect.
	mu sync.Mutex
	// inUse has the images that machines are being made from, as they were when
	// that began. Their files stay, whatever becomes of their names.
	inUse map[*store.Image]bool
	// retired has the images that were replaced or deleted, until their files are.
	retired []store.Image
	// In a cluster, own has this node's images as they were last seen, and borrowed those of
	// other nodes that it keeps files of, with their latest use.
	own      map[store.Image]bool
	borrowed map[store.Image]time.Time
	// deleted is the function of OnImageDeleted.
	deleted atomic.Pointer[func(context.Context, Ref)]
}

// NewImage describes an image that has been made.
type NewImage struct {
	// File is the EROFS filesystem, in a Workspace. It is moved.
	File   string
	Source string
	Config image.Config
}

// AddImage gives an organization an image, in place of any that has the name.
// What was made from that one keeps it.
func (mg *Manager) AddImage(ctx context.Context, ref Ref, n NewImage) (Image, error) {
	if err := CheckImageName(ref.Name); err != nil {
		return Image{}, err
	}
	config := encode(n.Config)
	if len(config) > maxConfigBytes {
		return Image{}, fault.New(fault.TooLarge, "the image's environment and commands have %s and may have %s; put large values in files",
			showBytes(int64(len(config))), showBytes(maxConfigBytes))
	}
	made, err := os.Stat(n.File)
	if err != nil {
		return Image{}, err
	}
	done, err := mg.claimDisk(ctx, ref.Org, "keep the image", made.Size())
	if err != nil {
		return Image{}, err
	}
	defer done()
	file, err := blob.Seal(n.File)
	if err != nil {
		return Image{}, err
	}
	row := store.Image{Org: ref.Org, Name: ref.Name, Digest: string(file.Digest), Config: config, Source: n.Source}
	err = mg.changeImages(ctx, func() error {
		if err := mg.cfg.Blobs.Move(file); err != nil {
			return err
		}
		return mg.putImageLocked(ctx, &row)
	})
	if err != nil {
		return Image{}, err
	}
	return mg.imageOf(row), nil
}

// SetBuiltIn makes a file in a Workspace the built-in image of that name, as built
// from recipe. The file is moved.
func (mg *Manager) SetBuiltIn(ctx context.Context, name, recipe, file string) (Image, error) {
	if !slices.Contains(builtIns, name) {
		return Image{}, fault.New(fault.Invalid, "there is no built-in image %.80q; run: roost image list", name)
	}
	sealed, err := blob.Seal(file)
	if err != nil {
		return Image{}, err
	}
	blobs, part := mg.cfg.Blobs, parts.Image(name)
	err = mg.changeImages(ctx, func() error {
		if err := blobs.Move(sealed); err != nil {
			return err
		}
		return errors.Join(blobs.Name(part+"@"+recipe, sealed.Digest), blobs.Name(part, sealed.Digest))
	})
	if err != nil {
		return Image{}, err
	}
	return mg.Image(ctx, Ref{Name: name})
}

// changeImages runs f with images.mu held, and then collects what has fallen out of use.
func (mg *Manager) changeImages(ctx context.Context, f func() error) error {
	mg.images.mu.Lock()
	defer mg.images.mu.Unlock()
	if mg.closing.Err() != nil {
		return errClosing
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	err := f()
	if err := mg.collectLocked(context.WithoutCancel(ctx)); err != nil {
		mg.cfg.Log.Error("cannot collect unused data", "error", err)
	}
	return err
}

// writeImages orders the changes to an organization's images with those of other nodes.
func (mg *Manager) writeImages(ctx context.Context, org string, f func(*store.Queries) error) error {
	return mg.cfg.Store.WriteAlone(ctx, imagesLock(org), f)
}

func imagesLock(org string) string { return "images/" + org }

// putImageLocked records an image, in place of any that has its name.
func (mg *Manager) putImageLocked(ctx context.Context, row *store.Image) error {
	ctx = context.WithoutCancel(ctx)
	row.Node, row.CreatedAt = mg.node(), time.Now().UnixMilli()
	var old store.Image
	err := mg.writeImages(ctx, row.Org, func(q *store.Queries) (err error) {
		if old, err = q.GetImage(ctx, store.GetImageParams{Org: row.Org, Name: row.Name}); unlessNotFound(err) != nil {
			return err
		}
		if err := q.DeleteImage(ctx, store.DeleteImageParams{Org: row.Org, Name: row.Name}); err != nil {
			return err
		}
		return q.InsertImage(ctx, store.InsertImageParams(*row))
	})
	if err == nil {
		mg.images.retired = append(mg.images.retired, old)
		mg.imageJob(*row).nudge()
	}
	return err
}

// holdImage is useImage, but fetches nothing.
func (mg *Manager) holdImage(ctx context.Context, ref Ref) (_ store.Image, release func(), _ error) {
	mg.images.mu.Lock()
	defer mg.images.mu.Unlock()
	row, err := mg.findImage(ctx, ref)
	switch {
	case fault.KindOf(err) == fault.NotFound: // 404 would say that the machine is missing
		return row, nil, fault.New(fault.Invalid, "%v", err)
	case err != nil:
		return row, nil, err
	case row.Digest == "" && ref.Name == image.Base: // no server starts without it, so the data directory is damaged
		return row, nil, fault.New(fault.Unavailable, "the base image has gone from the data directory; on the server's host, run: roost doctor")
	case row.Digest == "":
		return row, nil, fault.New(fault.NotBuilt, "the image %q has not been built; run: roost image build %[1]s", ref.Name)
	}
	if !isBuiltIn(row) && row.Node != mg.node() {
		mg.images.borrowed[row] = time.Now()
	}
	return row, mg.holdImageLocked(&row), nil
}

// holdBlobs keeps those that row names from being collected, until release.
func (mg *Manager) holdBlobs(row store.Image) (release func()) {
	mg.images.mu.Lock()
	defer mg.images.mu.Unlock()
	return mg.holdImageLocked(&row)
}

// holdImageLocked keeps an image's files until release.
func (mg *Manager) holdImageLocked(row *store.Image) (release func()) {
	if mg.images.inUse == nil {
		mg.images.inUse = map[*store.Image]bool{}
	}
	mg.images.inUse[row] = true
	return func() {
		mg.images.mu.Lock()
		defer mg.images.mu.Unlock()
		delete(mg.images.inUse, row)
		if len(mg.images.retired) > 0 {
			mg.spawn(mg.collect)
		}
	}
}
