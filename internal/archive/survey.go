package archive

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/roostvm/roost/internal/objects"
)

// survey is the chunks that some refs need.
type survey struct {
	mu         sync.Mutex
	maps, data map[chunkID]bool
	// damage hides whatever is below a map in it.
	damage map[chunkID]*Damage
	// bytes is the stored size of what has been found.
	bytes atomic.Int64
}

// links is what a map refers to.
type links struct{ maps, data []chunkID }

func decodeLinks(b []byte) (l links, ok bool) {
	if dir, ok := decodeDir(b); ok {
		for _, e := range dir {
			l.maps = append(l.maps, e.file)
		}
		return l, true
	}
	if file, ok := decodeFile(b); ok {
		for _, r := range file.regions {
			l.maps = append(l.maps, r.page)
		}
		return l, true
	}
	p, ok := decodePage(b)
	for _, chunk := range p.chunks {
		l.data = append(l.data, chunk.id)
	}
	return l, ok
}

// survey reads each map under refs once. It shows them to visit, if there is one, one at a time.
func (a *Archive) survey(ctx context.Context, refs []Ref, visit func(chunkID, links)) (*survey, error) {
	s := &survey{maps: map[chunkID]bool{}, data: map[chunkID]bool{}, damage: map[chunkID]*Damage{}}
	var next []chunkID
	reach := func(id chunkID) {
		if !s.maps[id] {
			s.maps[id], next = true, append(next, id)
		}
	}
	for _, ref := range refs {
		id, err := ref.id()
		if err != nil {
			return nil, err
		}
		reach(id)
	}
	for len(next) > 0 {
		level := next
		next = nil
		err := s.each(ctx, slices.Values(level), func(ctx context.Context, id chunkID) error {
			plain, stored, err := a.fetch(ctx, id, nil)
			if err != nil {
				return err
			}
			l, ok := decodeLinks(plain)
			if !ok {
				return fmt.Errorf("%s is not a map", id.object())
			}
			s.bytes.Add(stored)
			s.mu.Lock()
			defer s.mu.Unlock()
			for _, id := range l.maps {
				reach(id)
			}
			for _, id := range l.data {
				s.data[id] = true
			}
			if visit != nil {
				visit(id, l)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// each reads several chunks at once. It notes damage, and stops at any other failure.
func (s *survey) each(ctx context.Context, ids iter.Seq[chunkID], read func(context.Context, chunkID) error) error {
	return eachChunk(ctx, ids, func(ctx context.Context, id chunkID) error {
		err := read(ctx, id)
		if damage, ok := errors.AsType[*Damage](err); ok {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.damage[id], err = damage, nil
		}
		return err
	})
}

func eachChunk(ctx context.Context, ids iter.Seq[chunkID], job func(context.Context, chunkID) error) error {
	g := make(turns, chunksAtOnce).group(ctx)
	for id := range ids {
		if !g.start(func(ctx context.Context) error { return job(ctx, id) }) {
			break
		}
	}
	return g.wait(nil)
}

// listChunks passes over the objects that are not chunks.
func (a *Archive) listChunks(ctx context.Context, each func(id chunkID, size int64)) error {
	return a.bucket.List(ctx, chunkPrefix, func(object objects.Info) bool {
		if id, ok := chunkAt(object.Name); ok {
			each(id, object.Size)
		}
		return true
	})
}
