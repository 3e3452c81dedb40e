package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

var errOvertaken = fault.New(fault.Conflict, "another collection of the backups' chunks has begun, and takes over from this one")

// Collected counts the chunks that a collection has seen, and their size in the bucket.
type Collected struct {
	Kept, Deleted           int
	KeptBytes, DeletedBytes int64
}

// Collect deletes the chunks that no ref needs. It first waits for the holds that are older
// than it. Then it calls roots, which must return every ref that is recorded at one instant.
// If any of their maps cannot be read, it deletes nothing.
func (a *Archive) Collect(ctx context.Context, roots func(context.Context) ([]Ref, error)) (Collected, error) {
	if err := a.writable(ctx); err != nil {
		return Collected{}, err
	}
	var state store.TickArchiveClockRow
	err := a.db.Write(ctx, func(q *store.Queries) (err error) {
		if state, err = q.TickArchiveClock(ctx, time.Now().UnixMicro()); err != nil {
			return err
		}
		return swapCollection(ctx, q, state.Collection, state.Clock)
	})
	if err != nil {
		return Collected{}, err
	}
	number := state.Clock
	end := func(next int64) error {
		ctx := context.WithoutCancel(ctx)
		err := a.db.Write(ctx, func(q *store.Queries) error { return swapCollection(ctx, q, number, next) })
		if errors.Is(err, errOvertaken) {
			return nil // the other one ends it
		}
		return err
	}
	garbage, collected, err := a.findGarbage(ctx, number, roots)
	if err != nil { // nothing is deleted, so puts may reuse what they could before
		return Collected{}, errors.Join(err, end(state.Collection))
	}
	if err := a.sweep(ctx, garbage, &collected); err != nil { // a delete may yet arrive, so the collection stays unfinished
		return collected, err
	}
	return collected, end(0)
}

func swapCollection(ctx context.Context, q *store.Queries, present, next int64) error {
	rows, err := q.SwapArchiveCollection(ctx, store.SwapArchiveCollectionParams{Present: present, Next: next})
	if err == nil && rows == 0 {
		return errOvertaken
	}
	return err
}

// checkLatest fails once a later collection has begun. When that has finished, puts reuse
// old chunks again, unseen by this one.
func (a *Archive) checkLatest(ctx context.Context, number int64) error {
	return a.db.Write(ctx, func(q *store.Queries) error { return swapCollection(ctx, q, number, number) })
}

// findGarbage returns the chunks to delete with their sizes, and counts the others.
func (a *Archive) findGarbage(ctx context.Context, number int64, roots func(context.Context) ([]Ref, error)) (garbage map[chunkID]int64, c Collected, _ error) {
	needed, err := a.mark(ctx, number, roots)
	if err != nil {
		return nil, c, err
	}
	// The deletes wait for the end of the list, which some stores would lose their place in.
	garbage = map[chunkID]int64{}
	err = a.listChunks(ctx, func(id chunkID, size int64) {
		if id.hold > number || needed.maps[id] || needed.data[id] {
			c.Kept, c.KeptBytes = c.Kept+1, c.KeptBytes+size
		} else {
			garbage[id] = size
		}
	})
	if err != nil {
		return nil, c, err
	}
	// A later collection now finds all of these too, so it cannot finish and leave one to be reused.
	return garbage, c, a.checkLatest(ctx, number)
}

// mark returns all the chunks from before a collection that anything can still come to rely on.
func (a *Archive) mark(ctx context.Context, number int64, roots func(context.Context) ([]Ref, error)) (*survey, error) {
	if err := a.outwait(ctx, number); err != nil {
		return nil, err
	}
	refs, err := roots(ctx)
	if err != nil {
		return nil, err
	}
	held, err := a.giveUp(ctx, number, setOf(refs))
	if err != nil {
		return nil, err
	}
	needed, err := a.survey(ctx, slices.Concat(refs, held), nil)
	if err != nil {
		return nil, err
	}
	for _, damage := range needed.damage { // unless a later collection has rightly deleted it
		return nil, cmp.Or(a.checkLatest(ctx, number), fmt.Errorf("no chunks were collected: %w", damage))
	}
	return needed, nil
}

// outwait returns once each hold below number is released or revoked.
func (a *Archive) outwait(ctx context.Context, number int64) error {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		var holds int64
		err := a.db.Write(ctx, func(q *store.Queries) (err error) {
			lapsed := store.RevokeArchiveHoldsParams{Number: number, RenewedAt: time.Now().Add(-a.holdLife).UnixMilli()}
			if err = q.RevokeArchiveHolds(ctx, lapsed); err == nil {
				holds, err = q.CountArchiveHolds(ctx, number)
			}
			return err
		})
		if err != nil || holds == 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// giveUp ends the use as a base of each ref that is not a root. It returns those that a
// hold above number has claimed first.
func (a *Archive) giveUp(ctx context.Context, number int64, roots map[Ref]bool) (held []Ref, _ error) {
	known, err := a.db.Read.ArchiveRefs(ctx)
	if err != nil {
		return nil, err
	}
	for batch := range slices.Chunk(slices.DeleteFunc(known, func(ref string) bool { return roots[Ref(ref)] }), rowsAtOnce) {
		err := a.db.Write(ctx, func(q *store.Queries) error {
			for _, ref := range batch {
				if rows, err := q.DropArchiveRef(ctx, store.DropArchiveRefParams{Ref: ref, Hold: number}); err != nil {
					return err
				} else if rows == 0 {
					held = append(held, Ref(ref))
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return held, nil
}

func (a *Archive) sweep(ctx context.Context, garbage map[chunkID]int64, c *Collected) error {
	var mu sync.Mutex
	return eachChunk(ctx, maps.Keys(garbage), func(ctx context.Context, id chunkID) error {
		if err := a.bucket.Delete(ctx, id.object()); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		c.Deleted, c.DeletedBytes = c.Deleted+1, c.DeletedBytes+garbage[id]
		return nil
	})
}
