package machine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/store"
)

const eventSalvaged = "salvaged"

// stranded is a checkpoint that only this host has, of a machine that a failover has taken.
type stranded struct {
	store.Checkpoint
	// files are its own in the pool, and release lets go of the programs of its memory.
	files   []file
	release func()

	mu   sync.Mutex // held during an attempt
	done bool
}

// keepStranded returns the ids of the files that a failover has left here. It must be the last
// to read the records before a sweep, since a failover takes an id from the others.
func (mg *Manager) keepStranded(ctx context.Context) (ids []string, _ error) {
	db := mg.cfg.Store
	if !db.Shared() {
		return nil, nil
	}
	volumes, volumesErr := db.Read.StrandedVolumesOnNode(ctx, mg.node())
	rows, err := db.Read.StrandedCheckpointsOnNode(ctx, mg.node())
	if err := errors.Join(volumesErr, err); err != nil {
		return nil, err
	}
	for _, left := range volumes {
		id, err := mg.salvageVolume(ctx, left)
		if err != nil {
			return nil, fmt.Errorf("keep a volume that went to another node: %w", err)
		}
		ids = append(ids, id)
	}
	for _, row := range rows {
		s := &stranded{}
		if err := json.Unmarshal([]byte(row.Record), &s.Checkpoint); err != nil {
			return nil, fmt.Errorf("read the record of a checkpoint to keep: %w", err)
		}
		s.files, s.release = []file{diskFile(s.Disk), {disk.Snapshots, s.Snapshot}}, mg.holdBlobs(store.Image{Agent: s.Agent, Runtime: s.Runtime})
		if slices.ContainsFunc(captureOf(s.Checkpoint).memory.files(), func(f file) bool { return !mg.onHost(f) }) {
			s.Snapshot, s.Agent, s.Runtime = "", "", ""
		}
		mg.moves.stranded, ids = append(mg.moves.stranded, s), append(ids, s.Disk, s.Snapshot)
	}
	return ids, nil
}

// salvageVolume makes a new volume of this host's file, if that has changed since the backup,
// and returns its id.
func (mg *Manager) salvageVolume(ctx context.Context, left store.StrandedVolume) (string, error) {
	db, pool := mg.cfg.Store, mg.cfg.Pool
	forget := func(q *store.Queries) error {
		return q.DeleteStrandedVolume(ctx, store.DeleteStrandedVolumeParams{Volume: left.Volume, Node: left.Node})
	}
	source, err := db.Read.GetVolumeByID(ctx, left.Volume)
	if err != nil {
		return "", unlessNotFound(err)
	}
	if version := fileVersion(pool.Path(disk.Disks, left.Volume)); version == "" || version == left.Version {
		return "", db.Write(ctx, forget)
	}
	row := store.Volume{ID: newID(), Org: source.Org, Node: mg.node(), SizeBytes: source.SizeBytes, VMWritten: source.VMWritten, CreatedAt: time.Now().UnixMilli()}
	if err := errors.Join(pool.CloneDisk(left.Volume, row.ID), pool.Sync(disk.Disks, row.ID)); err != nil {
		return "", err
	}
	for attempt := 1; ; attempt++ {
		row.Name = cloneName(source.Name, "from-"+mg.node(), attempt)
		message := fmt.Sprintf("the node %s has returned, and the volume %s as it had it is kept there as the volume %s", mg.node(), source.Name, row.Name)
		err := db.Write(ctx, func(q *store.Queries) error {
			if err := q.InsertVolume(ctx, store.InsertVolumeParams(row)); err != nil {
				return err
			}
			if _, err := q.GetMachine(ctx, left.Writer); err != nil {
				return errors.Join(unlessNotFound(err), forget(q))
			}
			return errors.Join(recordEvent(ctx, q, left.Writer, eventSalvaged, message), forget(q))
		})
		if store.IsDuplicate(err) {
			continue
		} else if err == nil {
			mg.emitAll([]journal.Event{{
				Org: row.Org, Type: "volume." + eventSalvaged, Message: message, Detail: journal.Detail{"volume": source.Name, "kept": row.Name, "node": mg.node()},
			}})
		}
		return row.ID, err
	}
}

func (mg *Manager) watchStranded() {
	for delay := firstBackupRetry; ; delay = min(2*delay, longestBackupRetry) {
		err := mg.Salvage(mg.closing)
		if err == nil || !waitUntil(mg.closing, time.Now().Add(delay)) {
			return
		}
		mg.cfg.Log.Warn("the disks of machines that went to other nodes are not yet backed up, and stay here", "cause", err)
	}
}

// Salvage returns once all that a failover had left on this host is in the bucket, and part
// of its machines again.
func (mg *Manager) Salvage(ctx context.Context) (err error) {
	for _, s := range mg.moves.stranded {
		err = errors.Join(err, mg.salvage(ctx, s))
	}
	return err
}

func (mg *Manager) salvage(ctx context.Context, s *stranded) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.done {
		return nil
	}
	row, err := mg.cfg.Store.Read.GetMachine(ctx, s.Machine)
	switch {
	case errors.Is(err, store.ErrNotFound):
	case err != nil:
		return err
	case !mg.onHost(diskFile(s.Disk)):
		err = mg.cfg.Store.Write(ctx, func(q *store.Queries) error {
			_, err := q.DeleteStrandedCheckpoint(ctx, store.DeleteStrandedCheckpointParams{Machine: s.Machine, Position: s.Position})
			return err
		})
	default:
		err = mg.storeStranded(ctx, row, s.Checkpoint)
	}
	if unlessNotFound(err) != nil {
		return err
	}
	s.done = true
	s.release()
	// Whoever takes the machine in after this fetches what it needs.
	mg.moves.arriving.Lock()
	defer mg.moves.arriving.Unlock()
	if _, err := mg.find(infoOf(row).Ref()); err == nil && mg.named(ctx, diskFile(s.Disk)) {
		return nil
	}
	for _, f := range s.files {
		if err := mg.cfg.Pool.Remove(f.area, f.id); err != nil {
			mg.cfg.Log.Error("cannot clean up", "error", err)
		}
	}
	return nil
}

// storeStranded records the files and the checkpoint in one transaction, since the bucket
// keeps nothing that no record names. It then reads them back, as that is to have the only copy.
func (mg *Manager) storeStranded(ctx context.Context, of store.Machine, c store.Checkpoint) error {
	job, files := mg.newBackupJob(nil, nil), captureOf(c).files()
	defer job.end()
	var told []journal.Event
	add := func(ctx context.Context, q *store.Queries) (err error) {
		told, err = mg.addStranded(ctx, q, of, c)
		return err
	}
	var sendFrom func(int, []func(context.Context, *store.Queries) error) error
	sendFrom = func(i int, records []func(context.Context, *store.Queries) error) error {
		if i == len(files) {
			return job.publish(ctx, append(records, add)...)
		}
		return mg.send(ctx, files[i], nil, false, func(record func(context.Context, *store.Queries) error) error {
			return sendFrom(i+1, append(records, record))
		})
	}
	if err := sendFrom(0, nil); err != nil {
		return err
	}
	mg.emitAll(told)
	if err := mg.check(ctx, files); err != nil {
		return fault.New(fault.Unavailable, "what was sent could not be read back: %v", err)
	}
	return nil
}

// addStranded does nothing the second time.
func (mg *Manager) addStranded(ctx context.Context, q *store.Queries, of store.Machine, c store.Checkpoint) ([]journal.Event, error) {
	if rows, err := q.DeleteStrandedCheckpoint(ctx, store.DeleteStrandedCheckpointParams{Machine: c.Machine, Position: c.Position}); err != nil || rows == 0 {
		return nil, err
	}
	all, err := q.ListCheckpoints(ctx, c.Machine)
	if err != nil {
		return nil, err
	}
	c.Parent = ancestorOf(c, all)
	message := fmt.Sprintf("the node %s has returned, and the checkpoint %s is back", mg.node(), c.ID)
	if c.Comment == strandedComment(mg.node()) {
		message = fmt.Sprintf("the node %s has returned, and the disk that it had is kept as the checkpoint %s; to go back to it, run: roost restore %s %[2]s", mg.node(), c.ID, of.Name)
	}
	return []journal.Event{eventOf(of, eventSalvaged, message, journal.Detail{"node": mg.node(), "checkpoint": c.ID})}, errors.Join(
		insertCheckpoint(ctx, c)(q),
		q.NoteSalvage(ctx, store.NoteSalvageParams{Machine: c.Machine, FromNode: mg.node(), Checkpoint: c.ID}),
		recordEvent(ctx, q, c.Machine, eventSalvaged, message))
}

func strandedComment(node string) string { return "as the node " + node + " had it when it went down" }

// ancestorOf is the checkpoint's parent or, if that has been deleted, the latest that is known
// to come before it.
func ancestorOf(c store.Checkpoint, oldestFirst []store.Checkpoint) (id string) {
	for _, other := range oldestFirst {
		if other.ID == c.Parent {
			return other.ID
		} else if other.ID == c.Source || other.Branch == c.Branch && other.Position < c.Position {
			id = other.ID
		}
	}
	return id
}
