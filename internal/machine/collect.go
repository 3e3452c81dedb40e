package machine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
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
	bases, programs := mg.census.blobs()
	for digest := range bases {
		running[digest] = true
	}
	return errors.Join(
		mg.removeRetiredLocked(images),
		mg.boots.sweep(mg.cfg.Pool, named, beingUsed),
		mg.bases.Sweep(running),
		mg.collectBlobsLocked(ctx, images, slices.AppendSeq(slices.Collect(maps.Keys(bases)), maps.Keys(programs))),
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

// collectBlobsLocked is given what the machines need by their records in memory, which the
// database may be behind. So it reads all of its records only when a blob is about to go.
func (mg *Manager) collectBlobsLocked(ctx context.Context, images []store.Image, needed []string) error {
	hold, err := mg.cfg.HoldParts()
	if hold == nil {
		return err
	}
	defer hold.Close()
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
	read, node := mg.cfg.Store.Read, mg.node()
	allRecorded := sync.OnceValues(func() ([]string, error) { return read.BlobsOfMachines(ctx, node) })
	return mg.cfg.Blobs.Collect(func(digest blob.Digest) (bool, error) {
		if keep[digest] {
			return true, nil
		}
		if saved, err := read.SavedMemoryNeeds(ctx, store.SavedMemoryNeedsParams{Digest: string(digest), Node: node}); saved || err != nil {
			return saved, err
		}
		recorded, err := allRecorded()
		return slices.Contains(recorded, string(digest)), err
	})
}
