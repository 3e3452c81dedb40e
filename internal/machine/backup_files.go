package machine

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/store"
)

// blobArea stands for the blobs, beside the pool's areas.
const blobArea disk.Area = "blobs"

// copyPrefix starts the ids of the copies that are backed up in place of disks that change.
const copyPrefix = "backup-"

// file is a disk, a snapshot or a blob that never changes. It is on the host, in the
// bucket, or both.
type file struct {
	area disk.Area
	id   string
}

func diskFile(id string) file     { return file{disk.Disks, id} }
func blobFile(digest string) file { return file{blobArea, digest} }

// files lists all that the memory needs.
func (saved memory) files() []file {
	if saved.snapshot == "" {
		return nil
	}
	return []file{blobFile(saved.agent), blobFile(saved.runtime), {disk.Snapshots, saved.snapshot}}
}

// files ends with the disk, so a capture whose disk is in the bucket is there whole.
func (c capture) files() []file {
	if c.disk == "" {
		return c.memory.files()
	}
	return append(c.memory.files(), diskFile(c.disk))
}

func filesOfImage(row store.Image) []file {
	return append([]file{blobFile(row.Digest)}, captureOfImage(row).files()...)
}

// hibernationOf is the zero memory unless the machine is hibernated.
func hibernationOf(row store.Machine) memory {
	if row.Snapshot == "" {
		return memory{}
	}
	return memory{snapshot: row.Snapshot, agent: row.Agent, runtime: row.Runtime}
}

func (f file) path(pool *disk.Pool, blobs *blob.Store) string {
	if f.area == blobArea {
		return blobs.Path(blob.Digest(f.id))
	}
	return pool.Path(f.area, f.id)
}

func (mg *Manager) pathOf(f file) string { return f.path(mg.cfg.Pool, mg.cfg.Blobs) }

// onHost leaves any other trouble with the file for its reader to report.
func (mg *Manager) onHost(f file) bool { return exists(mg.pathOf(f)) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// archived returns the zero record for a file that the bucket lacks.
func archived(ctx context.Context, q *store.Queries, f file) (store.ArchivedFile, error) {
	row, err := q.GetArchivedFile(ctx, store.GetArchivedFileParams{Area: string(f.area), ID: f.id})
	return row, unlessNotFound(err)
}

func allArchived(ctx context.Context, q *store.Queries, files []file) (bool, error) {
	for _, f := range files {
		if row, err := archived(ctx, q, f); err != nil || row.Ref == "" {
			return false, err
		}
	}
	return true, nil
}

// named reports whether any record may still name the file.
func (mg *Manager) named(ctx context.Context, f file) bool {
	if f.area == blobArea {
		return true
	}
	names, err := mg.cfg.Store.Read.CountNamesOfPoolFile(ctx, f.id)
	return err != nil || names > 0
}

// store sees that the bucket has files, in their order. It passes over those that are
// deleted meanwhile. relatives are disks that may share blocks with them.
func (j *backupJob) store(ctx context.Context, files []file, relatives []string) error {
	for _, f := range files {
		if err := j.storeOne(ctx, f, relatives); err != nil && (ctx.Err() != nil || j.mg.named(ctx, f)) {
			return err
		}
	}
	return nil
}

func (j *backupJob) storeOne(ctx context.Context, f file, relatives []string) error {
	mg := j.mg
	done, err := mg.backups.beginSending(ctx, f)
	if err != nil {
		return err
	}
	defer done()
	had, err := archived(ctx, mg.cfg.Store.Read, f)
	if err != nil || had.Ref != "" && (!had.Damaged || !mg.onHost(f)) {
		return err
	}
	return mg.send(ctx, f, relatives, had.Damaged, func(record func(context.Context, *store.Queries) error) error {
		return j.publish(ctx, record)
	})
}

// beginSending waits until nobody else sends the file, as many machines would one base.
func (b *backups) beginSending(ctx context.Context, f file) (done func(), _ error) {
	for {
		b.mu.Lock()
		other, own := b.sending[f], make(chan struct{})
		if other == nil {
			b.sending[f] = own
		}
		b.mu.Unlock()
		if other == nil {
			return func() {
				b.mu.Lock()
				defer b.mu.Unlock()
				delete(b.sending, f)
				close(own)
			}, nil
		}
		select {
		case <-other:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// send puts a file in the bucket. A repair builds on no relative.
func (mg *Manager) send(ctx context.Context, f file, relatives []string, repair bool, publish publisher) error {
	row := store.ArchivedFile{Area: string(f.area), ID: f.id}
	var base store.ArchivedFile
	var shared int64
	if f.area == blobArea {
		info, err := os.Stat(mg.pathOf(f))
		if err != nil {
			return err
		}
		row.Bytes = info.Size()
	} else {
		blocks, err := mg.cfg.Pool.Blocks(f.area, f.id)
		if err != nil {
			return err
		}
		if row.Bytes = blocks.Bytes(); f.area == disk.Disks && !repair {
			base, shared = mg.closest(ctx, blocks, relatives)
		}
	}
	if row.CountedBytes = row.Bytes; !strings.HasPrefix(f.id, copyPrefix) {
		row.CountedBytes -= shared
	}
	return mg.put(ctx, row, base, publish)
}

// sendCopy is send for the copy of a disk that changes. A pool that fills up cuts it short
// if the disk is in use then.
func (mg *Manager) sendCopy(ctx context.Context, id string, relatives []string, inUse func() bool, repair bool, publish publisher) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	mg.backups.pins.Store(id, func(short error) {
		if inUse() {
			cancel(short)
		}
	})
	defer mg.backups.pins.Delete(id)
	err := mg.send(ctx, diskFile(id), relatives, repair, publish)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// replaceCopy commits the steps that record a copy, and removes the one before, if there was one.
func (j *backupJob) replaceCopy(ctx context.Context, old string, steps ...func(context.Context, *store.Queries) error) error {
	err := j.publish(ctx, append(steps, func(ctx context.Context, q *store.Queries) error {
		return q.DeleteArchivedFile(ctx, store.DeleteArchivedFileParams{Area: string(disk.Disks), ID: old})
	})...)
	if err != nil {
		return err
	}
	if err := j.mg.cfg.Pool.Remove(disk.Disks, old); err != nil {
		j.mg.cfg.Log.Error("cannot clean up", "error", err)
	}
	return nil
}

// basesAmong returns the records of those of the disks that both the host and the bucket have.
func (mg *Manager) basesAmong(ctx context.Context, disks []string) (bases []store.ArchivedFile) {
	for i, id := range disks {
		if id == "" || slices.Contains(disks[:i], id) || !mg.onHost(diskFile(id)) {
			continue
		}
		if row, err := archived(ctx, mg.cfg.Store.Read, diskFile(id)); err == nil && row.Ref != "" && !row.Damaged {
			bases = append(bases, row)
		}
	}
	return bases
}

// closest returns the base among the disks that has most of the blocks, or the zero record.
func (mg *Manager) closest(ctx context.Context, blocks disk.Blocks, disks []string) (best store.ArchivedFile, most int64) {
	for _, row := range mg.basesAmong(ctx, disks) {
		other, _ := mg.cfg.Pool.Blocks(disk.Disks, row.ID) // a failure leaves what was found
		if shared := blocks.Bytes() + other.Bytes() - disk.Union(blocks, other).Bytes(); shared > most {
			best, most = row, shared
		}
	}
	return best, most
}

// absentBytes is what those of the captures' files that are only in the bucket count
// towards the disk limit.
func (mg *Manager) absentBytes(ctx context.Context, captures ...capture) (total int64, _ error) {
	if mg.backups == nil {
		return 0, nil
	}
	for _, c := range captures {
		for _, f := range c.files() {
			if f.area == blobArea || mg.onHost(f) {
				continue
			}
			row, err := archived(ctx, mg.cfg.Store.Read, f)
			if err != nil {
				return 0, err
			}
			total += row.CountedBytes
		}
	}
	return total, nil
}
