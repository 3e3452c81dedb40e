package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Blocks is the space that some files take in the pool. A block that several of
// them share counts once.
type Blocks struct {
	spans []span // on the device, in order and apart
	// unplaced is the data that has no address, such as that yet to be written back.
	unplaced int64
}

type span struct{ start, end uint64 }

// Blocks returns those of a disk, or of a directory without those in it that
// except names. One that is gone has none.
func (p *Pool) Blocks(area Area, id string, except ...string) (Blocks, error) {
	var b Blocks
	if id == "" {
		return b, nil
	}
	err := filepath.WalkDir(p.Path(area, id), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.Type().IsRegular():
			err = b.addFile(path)
		case entry.IsDir() && slices.Contains(except, entry.Name()):
			err = fs.SkipDir
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return Union(b), err
}

func (b *Blocks) addFile(path string) error {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return eachExtent(f, 0, math.MaxInt64, 0, func(e extent) {
		if e.flags&(extentUnknown|extentInline) != 0 {
			b.unplaced += int64(e.length)
		} else {
			b.spans = append(b.spans, span{e.physical, e.physical + e.length})
		}
	})
}

// Bytes is the size of the blocks.
func (b Blocks) Bytes() int64 {
	total := b.unplaced
	for _, s := range b.spans {
		total += int64(s.end - s.start)
	}
	return total
}

// Union returns the blocks that are in any of the sets.
func Union(sets ...Blocks) (union Blocks) {
	var all []span
	for _, b := range sets {
		all, union.unplaced = append(all, b.spans...), union.unplaced+b.unplaced
	}
	slices.SortFunc(all, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	for _, s := range all {
		if last := len(union.spans) - 1; last >= 0 && s.start <= union.spans[last].end {
			union.spans[last].end = max(union.spans[last].end, s.end)
		} else {
			union.spans = append(union.spans, s)
		}
	}
	return union
}

// edge is where a set's span starts, with a step of 1, or ends, with -1.
type edge struct {
	at        uint64
	set, step int32
}

// edgesOf returns the sets' edges in order, and each set's bytes that have no place.
func edgesOf(sets []Blocks) (edges []edge, unplaced []int64) {
	unplaced = make([]int64, len(sets))
	for i, b := range sets {
		unplaced[i] = b.unplaced
		for _, s := range b.spans {
			edges = append(edges, edge{s.start, int32(i), 1}, edge{s.end, int32(i), -1})
		}
	}
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Compare(a.at, b.at) })
	return edges, unplaced
}

// Exclusive returns, for each set, the bytes that are in no other.
func Exclusive(sets []Blocks) []int64 {
	edges, own := edgesOf(sets)
	// Where one set is open, the exclusive or of the open sets' numbers is its number.
	var open, which int32
	for i, e := range edges {
		if open == 1 && i > 0 && e.at > edges[i-1].at {
			own[which] += int64(e.at - edges[i-1].at)
		}
		open, which = open+e.step, which^e.set
	}
	return own
}
