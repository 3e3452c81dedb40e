package machine

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const (
	// imagePatience is how long a node waits for another's backup of an image, and imagePoll
	// how often it looks.
	imagePatience, imagePoll = 10 * time.Minute, 200 * time.Millisecond
	// borrowedLife is how long it keeps such an image that no create asks for.
	borrowedLife = 24 * time.Hour
)

// savedFrom starts the source of a template.
const savedFrom = "saved from "

var errImageChanged = errors.New("the name has come to stand for another image")

func (mg *Manager) imageJob(row store.Image) *backupJob {
	ref := Ref{Org: row.Org, Name: row.Name}
	return mg.sharedJob(ref, func(ctx context.Context, j *backupJob) error {
		return mg.backUpImage(ctx, j, ref)
	}, func(cause error, failure string) { mg.reportBackup("image", ref, cause, failure) })
}

func (mg *Manager) backUpImage(ctx context.Context, j *backupJob, ref Ref) error {
	mg.images.mu.Lock()
	row, err := mg.cfg.Store.Read.GetImage(ctx, store.GetImageParams{Org: ref.Org, Name: ref.Name})
	if errors.Is(err, store.ErrNotFound) || err == nil && row.Node != mg.node() {
		mg.endJob(ref) // the lock keeps a new image of the name from nudging this job
		mg.images.mu.Unlock()
		return nil
	}
	mg.images.mu.Unlock()
	if err != nil {
		return err
	}
	var relatives []string
	if m, err := mg.find(Ref{Org: ref.Org, Name: strings.TrimPrefix(row.Source, savedFrom)}); err == nil {
		last, _ := mg.lastBackup(ctx, m.info().ID) // without it, the backup only reads more
		relatives = []string{last.Disk}
	}
	return j.store(ctx, filesOfImage(row), relatives)
}

// useImage returns the image that a new machine asks for, with its files on the host, and
// keeps them until release.
func (mg *Manager) useImage(ctx context.Context, ref Ref) (_ store.Image, release func(), _ error) {
	for {
		row, release, err := mg.holdImage(ctx, ref)
		if err != nil || mg.backups == nil || isBuiltIn(row) {
			return row, release, err
		}
		if err = mg.fetchImage(ctx, row); err == nil {
			return row, release, nil
		}
		if release(); !errors.Is(err, errImageChanged) {
			return row, nil, err
		}
	}
}

// keepImage is useImage for a caller who goes on to look the image up itself, and so hears
// then if there is none.
func (mg *Manager) keepImage(ctx context.Context, ref Ref) (release func(), _ error) {
	if _, err := mg.findImage(ctx, ref); err != nil || mg.backups == nil {
		return func() {}, nil
	}
	_, release, err := mg.useImage(ctx, ref)
	return release, err
}

// storedBytes is the size of those of an image's files that are only in the bucket.
func (mg *Manager) storedBytes(row store.Image) (total int64) {
	for _, f := range filesOfImage(row) {
		if mg.backups != nil && (f.area != blobArea || f.id == row.Digest) && !mg.onHost(f) {
			stored, _ := archived(mg.closing, mg.cfg.Store.Read, f) // a failure leaves what was found
			total += stored.Bytes
		}
	}
	return total
}

// fetchImage needs the image held.
func (mg *Manager) fetchImage(ctx context.Context, row store.Image) error {
	var missing []file
	for _, f := range filesOfImage(row) {
		if !mg.onHost(f) {
			missing = append(missing, f)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	for end := time.Now().Add(imagePatience); ; {
		stored, err := allArchived(ctx, mg.cfg.Store.Read, missing)
		if err != nil {
			return err
		} else if stored {
			break
		}
		switch {
		case mg.imageChanged(ctx, row):
			return errImageChanged
		case row.Node == mg.node():
			return nil // the data directory is damaged, which the files' reader reports
		case time.Now().After(end):
			return fault.New(fault.Unavailable, "the image %q was made on the node %s, which has not yet backed it up for the others; try again, or run: roost node list", row.Name, row.Node)
		case !waitUntil(ctx, time.Now().Add(imagePoll)):
			return ctx.Err()
		}
	}
	err := mg.detached(func() error { return mg.fetchAll(mg.closing, missing, nil) })(ctx)
	if ctx.Err() == nil && mg.imageChanged(ctx, row) {
		return errImageChanged
	}
	return err
}

// imageChanged reports whether an image is known to have been deleted, replaced or given
// to another node.
func (mg *Manager) imageChanged(ctx context.Context, row store.Image) bool {
	now, err := mg.cfg.Store.Read.GetImage(ctx, store.GetImageParams{Org: row.Org, Name: row.Name})
	return errors.Is(err, store.ErrNotFound) || err == nil && now != row
}

// followImagesLocked retires the images that other nodes have deleted or replaced, and
// those of theirs that have long been unused. It returns the rest of theirs.
func (mg *Manager) followImagesLocked(ctx context.Context, own []store.Image) (borrowed []store.Image) {
	if !mg.cfg.Store.Shared() {
		return nil
	}
	current := make(map[store.Image]bool, len(own))
	for _, row := range own {
		current[row] = true
	}
	for row := range mg.images.own {
		if !current[row] {
			mg.images.retired = append(mg.images.retired, row)
		}
	}
	mg.images.own = current
	for row, used := range mg.images.borrowed {
		if time.Since(used) < borrowedLife && !mg.imageChanged(ctx, row) {
			borrowed = append(borrowed, row)
			continue
		}
		mg.images.retired = append(mg.images.retired, row)
		delete(mg.images.borrowed, row)
	}
	return borrowed
}

// shedBorrowed gives up the images of other nodes.
func (mg *Manager) shedBorrowed(ctx context.Context) {
	if !mg.cfg.Store.Shared() || !mg.poolShort(ctx) {
		return
	}
	mg.images.mu.Lock()
	borrowing := len(mg.images.borrowed) > 0
	for row := range mg.images.borrowed {
		mg.images.borrowed[row] = time.Time{}
	}
	mg.images.mu.Unlock()
	if borrowing && ctx.Err() == nil {
		mg.collect()
	}
}
