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
	count := 0
	for _, b := range sets {
		count += len(b.spans)
	}
	all := make([]span, 0, count)
	for _, b := range sets {
		all, union.unplaced = append(all, b.spans...), union.unplaced+b.unplaced
	}
	slices.SortFunc(all, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	merged := all[:0]
	for _, s := range all {
		if last := len(merged) - 1; last >= 0 && s.start <= merged[last].end {
			merged[last].end = max(merged[last].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	// A union may be kept for long, and is often far shorter than its parts.
	union.spans = append(union.spans, merged...)
	return union
}
