package disk_test

import (
	"os"
	"slices"
	"testing"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSharedBlocksCountOnce(t *testing.T) {
	const block, extents = 4096, 1300 // more than one call maps
	pool := roosttest.Pool(t)
	write := func(id string, from, to int64) {
		f, err := os.OpenFile(pool.Path(disk.Disks, id), os.O_WRONLY|os.O_CREATE, 0o600)
		must(t, err)
		for i := from; i < to; i++ {
			_, err := f.WriteAt(make([]byte, block), i<<20)
			must(t, err)
		}
		must(t, f.Truncate(1<<32), f.Sync(), f.Close())
	}
	must(t, os.WriteFile(pool.Path(disk.Disks, "a"), nil, 0o600), os.Truncate(pool.Path(disk.Disks, "a"), 1<<32))
	write("a", 0, extents)
	must(t, pool.CloneDisk("a", "b"), pool.CloneDisk("a", "c"))
	write("b", 0, 10)
	write("c", 5, 30)

	var sets []disk.Blocks
	for _, id := range []string{"a", "b", "c", "gone"} {
		blocks, err := pool.Blocks(disk.Disks, id)
		must(t, err)
		sets = append(sets, blocks)
	}
	if a, all := sets[0].Bytes(), disk.Union(sets...).Bytes(); a != extents*block || all != (extents+35)*block {
		t.Errorf("one file has %d blocks, and all have %d", a/block, all/block)
	}
	if got, want := disk.Exclusive(sets), []int64{5 * block, 10 * block, 25 * block, 0}; !slices.Equal(got, want) {
		t.Errorf("their own bytes are %v, want %v", got, want)
	}
}
