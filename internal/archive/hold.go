package archive

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/store"
)

// ErrHoldLost is the error of a hold that a collection has stopped waiting for.
var ErrHoldLost = fault.New(fault.Unavailable, "the backup stalled for so long that its chunks may have been collected; try again")

// Hold keeps collections away from all that its puts rely on, until the caller has recorded
// their refs. Its methods may run at once. All but Confirm write to the database, so they
// must not be called within a write.
type Hold struct {
	a      *Archive
	number int64
	// The chunks of holds below floor, and of revoked ones, may be about to be deleted.
	floor   int64
	revoked []int64

	stop    context.CancelFunc
	renewer sync.WaitGroup

	mu sync.Mutex
	// storing has the chunks on their way, so that equal ones are not sent side by side.
	storing map[hash]chan struct{}
}

// Begin takes a hold. Call Release.
func (a *Archive) Begin(ctx context.Context) (*Hold, error) {
	if err := a.writable(ctx); err != nil {
		return nil, err
	}
	h := &Hold{a: a, storing: map[hash]chan struct{}{}}
	err := a.db.WriteQuickly(ctx, func(q *store.Queries) error {
		state, err := q.TickArchiveClock(ctx, time.Now().UnixMicro())
		if err != nil {
			return err
		}
		h.number, h.floor = state.Clock, state.Collection
		if h.revoked, err = q.RevokedArchiveHolds(ctx); err != nil {
			return err
		}
		return q.AddArchiveHold(ctx, store.AddArchiveHoldParams{Number: h.number, RenewedAt: time.Now().UnixMilli()})
	})
	if err != nil {
		return nil, err
	}
	ctx, h.stop = context.WithCancel(context.WithoutCancel(ctx))
	h.renewer.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(a.holdLife / 5):
				// A loss shows at the caller's own Confirm.
				_ = a.db.WriteQuickly(ctx, func(q *store.Queries) error { return h.Confirm(ctx, q) })
			}
		}
	})
	return h, nil
}

// Confirm must succeed in each transaction that records a ref of this hold's.
func (h *Hold) Confirm(ctx context.Context, q *store.Queries) error {
	rows, err := q.RenewArchiveHold(ctx, store.RenewArchiveHoldParams{Number: h.number, RenewedAt: time.Now().UnixMilli()})
	if err == nil && rows == 0 {
		return ErrHoldLost
	}
	return err
}

// Release gives up whatever was put and not recorded.
func (h *Hold) Release() {
	h.stop()
	h.renewer.Wait()
	ctx := context.Background()
	// After a failure the hold lapses by itself.
	_ = h.a.db.WriteQuickly(ctx, func(q *store.Queries) error { return q.ReleaseArchiveHold(ctx, h.number) })
}

// Keep holds a ref as if it had been put. It reports false for one that a collection has
// given up, or that is known to be damaged.
func (h *Hold) Keep(ctx context.Context, ref Ref) (kept bool, err error) {
	if ref == "" {
		return false, nil
	}
	err = h.a.db.WriteQuickly(ctx, func(q *store.Queries) error {
		rows, err := q.KeepArchiveRef(ctx, store.KeepArchiveRefParams{Ref: string(ref), Hold: h.number})
		kept = rows > 0
		return err
	})
	return kept && err == nil, err
}

// finish makes a map that has been put fit to be a base.
func (h *Hold) finish(ctx context.Context, id chunkID) error {
	return h.a.db.WriteQuickly(ctx, func(q *store.Queries) error {
		if err := h.Confirm(ctx, q); err != nil {
			return err
		}
		return q.AddArchiveRef(ctx, store.AddArchiveRefParams{Ref: string(id.ref()), Hold: h.number})
	})
}

// alone waits until no other put of this hold is storing a chunk. Call done.
func (h *Hold) alone(sum hash) (done func()) {
	for {
		h.mu.Lock()
		other, busy := h.storing[sum]
		if !busy {
			mine := make(chan struct{})
			h.storing[sum] = mine
			h.mu.Unlock()
			return func() {
				h.mu.Lock()
				defer h.mu.Unlock()
				delete(h.storing, sum)
				close(mine)
			}
		}
		h.mu.Unlock()
		<-other
	}
}

// store returns a copy of a chunk that is safe to rely on, and the bytes that it sent to get one.
func (h *Hold) store(ctx context.Context, plain []byte) (id chunkID, sent int64, _ error) {
	sum := hash(h.a.key.sum("chunk", plain))
	defer h.alone(sum)()
	damaged, err := h.a.db.Read.ArchiveDamage(ctx, sum.String())
	if err != nil {
		return id, 0, err
	}
	id, found, err := h.find(ctx, sum, damaged)
	if err != nil {
		return id, 0, err
	}
	var targets []chunkID
	if !found {
		id = chunkID{sum, h.number}
		targets = append(targets, id)
	}
	for _, d := range damaged { // for the older refs that need them
		if !d.Repaired {
			targets = append(targets, chunkID{sum, d.Hold})
		}
	}
	if len(targets) == 0 {
		return id, 0, nil
	}
	scratch := newBuffer()
	sealed := h.a.key.seal(scratch[:], sum.String(), plain)
	for _, target := range targets {
		if err := h.a.bucket.Put(ctx, target.object(), sealed); err != nil {
			return id, sent, err // which may still be reading the buffer
		}
		sent += int64(len(sealed))
		if target != id {
			repaired := store.SaveArchiveDamageParams{Hash: sum.String(), Hold: target.hold, Repaired: true}
			if err := h.a.db.WriteQuickly(ctx, func(q *store.Queries) error { return q.SaveArchiveDamage(ctx, repaired) }); err != nil {
				return id, sent, err
			}
		}
	}
	scratch.free()
	return id, sent, nil
}

// find looks for the oldest copy of a chunk that may be reused.
func (h *Hold) find(ctx context.Context, sum hash, damaged []store.ArchiveDamageRow) (id chunkID, found bool, err error) {
	err = h.a.bucket.List(ctx, sum.objectPrefix(), func(object objects.Info) bool {
		id, found = chunkAt(object.Name)
		found = found && id.hash == sum && object.Size > 0 && id.hold > h.floor && !slices.Contains(h.revoked, id.hold) &&
			!slices.ContainsFunc(damaged, func(d store.ArchiveDamageRow) bool { return d.Hold == id.hold })
		return !found
	})
	return id, found, err
}
