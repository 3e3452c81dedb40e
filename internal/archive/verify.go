package archive

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/roostvm/roost/internal/store"
)

// Report is what Verify found.
type Report struct {
	// Chunks is how many the refs need, and Bytes their size in the bucket.
	Chunks int
	Bytes  int64
	// Damage is in the order of the objects' names.
	Damage []Damage
}

// Verify reads the maps of refs, and checks that their data is in the bucket. If deep, it
// reads the data too. No later put relies on what it finds damaged.
func (a *Archive) Verify(ctx context.Context, refs []Ref, deep bool) (report Report, _ error) {
	// In a bucket that has been emptied, each ref is missing.
	if err := a.Check(ctx); err != nil && !errors.Is(err, ErrEmpty) {
		return report, err
	}
	s, err := a.survey(ctx, refs, nil)
	if err != nil {
		return report, err
	}
	report.Chunks = len(s.maps) + len(s.data)
	if !deep {
		err = a.listChunks(ctx, func(id chunkID, size int64) {
			if s.data[id] && size > 0 {
				s.bytes.Add(size)
				delete(s.data, id)
			}
		})
		if err != nil {
			return report, err
		}
	}
	err = s.each(ctx, maps.Keys(s.data), func(ctx context.Context, id chunkID) error {
		data := newBuffer()
		defer data.free()
		_, stored, err := a.fetch(ctx, id, data[:])
		s.bytes.Add(stored)
		return err
	})
	report.Bytes = s.bytes.Load()
	if err != nil || len(s.damage) == 0 {
		return report, err
	}
	if report.Damage, err = a.blame(ctx, refs, s.damage); err != nil {
		return report, err
	}
	return report, a.distrust(ctx, report.Damage)
}

// blame finds the refs that need each damaged chunk. It reads the maps again, so that a
// sound archive is verified without remembering who needs what.
func (a *Archive) blame(ctx context.Context, refs []Ref, damage map[chunkID]*Damage) (all []Damage, _ error) {
	parents := map[chunkID][]chunkID{}
	_, err := a.survey(ctx, refs, func(parent chunkID, l links) {
		for _, id := range append(l.maps, slices.DeleteFunc(l.data, func(id chunkID) bool { return damage[id] == nil })...) {
			parents[id] = append(parents[id], parent)
		}
	})
	if err != nil {
		return nil, err
	}
	asked := setOf(refs)
	for id, d := range damage {
		for above := []chunkID{id}; len(above) > 0; above = append(above[1:], parents[above[0]]...) {
			if ref := above[0].ref(); asked[ref] {
				d.Refs = append(d.Refs, ref)
			}
		}
		slices.Sort(d.Refs)
		d.Refs = slices.Compact(d.Refs)
		all = append(all, *d)
	}
	slices.SortFunc(all, func(a, b Damage) int { return cmp.Compare(a.Object, b.Object) })
	return all, nil
}

func setOf(refs []Ref) map[Ref]bool {
	set := make(map[Ref]bool, len(refs))
	for _, ref := range refs {
		set[ref] = true
	}
	return set
}

// rowsAtOnce keeps a long job from holding up the node's other writes.
const rowsAtOnce = 200

// distrust keeps later puts from reusing damaged chunks, and from building on their refs.
func (a *Archive) distrust(ctx context.Context, damage []Damage) error {
	if a.db == nil {
		return nil
	}
	done := map[Ref]bool{}
	for batch := range slices.Chunk(damage, rowsAtOnce) {
		err := a.db.Write(ctx, func(q *store.Queries) error {
			for _, d := range batch {
				id, _ := chunkAt(d.Object) // which was made from one
				if err := q.SaveArchiveDamage(ctx, store.SaveArchiveDamageParams{Hash: id.hash.String(), Hold: id.hold}); err != nil {
					return err
				}
				for _, ref := range d.Refs {
					if !done[ref] {
						if err := q.DistrustArchiveRef(ctx, string(ref)); err != nil {
							return err
						}
						done[ref] = true
					}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// noteDamage is distrust for damage that a read of ref has met, if err is that.
func (a *Archive) noteDamage(ctx context.Context, err error, ref Ref) {
	if d, ok := errors.AsType[*Damage](err); ok {
		d.Refs = []Ref{ref}
		_ = a.distrust(ctx, []Damage{*d}) // Verify finds it again
	}
}
