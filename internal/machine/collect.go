package machine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/store"
)

// collectInterval is for what falls out of use in passing, such as an old agent at
// a restart, and for what setup was busy with.
const collectInterval = time.Minute

func (mg *Manager) watchGarbage() {
	mg.collect()
	mg.every(collectInterval, mg.collect)
}

// collect removes what no machine, checkpoint, image or current name needs.
func (mg *Manager) collect() {
	_ = mg.changeImages(mg.closing, func() error { return nil }) // fails only at the server's end
}

// collectLocked relies on this: a digest comes into use only through images.mu, or
// by passing from a machine to a copy or a checkpoint of it, and back.
func (mg *Manager) collectLocked(ctx context.Context) error {
	images, err := mg.cfg.Store.Read.ImagesOnNode(ctx, mg.node())
	if err != nil {
		return err
	}
	images = append(images, mg.followImagesLocked(ctx, images)...)
	named, running := map[string]bool{}, map[string]bool{} // digests of bases
	for _, name := range builtIns {
		digest, err := mg.cfg.Blobs.Lookup(parts.Image(name))
		if err != nil {
			return err
		}
		// Its mount stays too, and with it the cache that the next machine starts from.
		named[string(digest)], running[string(digest)] = true, true
	}
	for _, row := range images {
		named[row.Digest] = true
	}
	mg.collectSteps(ctx, named)
	beingUsed := map[string]bool{}
	for row := range mg.images.inUse {
		images, beingUsed[row.Digest] = append(images, *row), true
	}
	maps.Copy(running, beingUsed)
	machines := mg.rows()
	for _, row := range machines {
		running[row.ImageDigest] = true
	}
	return errors.Join(
		mg.removeRetiredLocked(images),
		mg.boots.sweep(mg.cfg.Pool, named, beingUsed),
		mg.bases.Sweep(running),
		mg.collectBlobsLocked(ctx, images, machines),
	)
}

// removeRetiredLocked removes the files of former templates, but for those that
// a machine is still being made from.
func (mg *Manager) removeRetiredLocked(needed []store.Image) (err error) {
	mg.images.retired = slices.DeleteFunc(mg.images.retired, func(old store.Image) bool {
		if isTemplate(old) && slices.ContainsFunc(needed, func(row store.Image) bool { return row.Disk == old.Disk }) {
			return false
		}
		err = errors.Join(err, captureOfImage(old).remove(mg.cfg.Pool))
		return true
	})
	return err
}

func (mg *Manager) collectBlobsLocked(ctx context.Context, images []store.Image, machines []store.Machine) error {
	hold, err := mg.cfg.HoldParts()
	if hold == nil {
		return err
	}
	defer hold.Close()
	needed, err := mg.cfg.Store.Read.BlobsOfMachines(ctx, mg.node())
	if err != nil {
		return err
	}
	for _, row := range machines { // the database may be behind
		if needed = append(needed, row.ImageDigest); State(row.State) != Stopped {
			needed = append(needed, row.Agent, row.Runtime)
		}
	}
	for _, row := range images {
		needed = append(needed, row.Digest, row.Agent, row.Runtime)
	}
	// Setup may have made others current since this server started.
	keep := map[blob.Digest]bool{mg.cfg.Agent: true}
	for _, boundary := range mg.cfg.Boundaries {
		keep[boundary.Runtime] = true
	}
	for _, digest := range needed {
		keep[blob.Digest(digest)] = true
	}
	return mg.cfg.Blobs.Collect(keep)
}
