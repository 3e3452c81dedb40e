package disk

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
)

func TestSharedBlocksAreSplitEvenly(t *testing.T) {
	sets := []Blocks{
		{spans: []span{{0, 120}, {600, 660}}},
		{spans: []span{{60, 180}}, unplaced: 7},
		{spans: []span{{90, 120}, {180, 240}}},
		{},
	}
	want := []int64{60 + 15 + 10 + 60, 15 + 10 + 60 + 7, 10 + 60, 0}
	if got := Shares(sets); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// crowdedSets is many machines with few extents, of which some are shared, and a few with many.
func crowdedSets() (sets []Blocks) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 2220 {
		b, count := Blocks{spans: []span{{0, 1 << 20}}}, 30
		if i%111 == 0 {
			count = 10000
		}
		for range count {
			start := random.Uint64N(1<<22) << 12
			b.spans = append(b.spans, span{start, start + (1+random.Uint64N(8))<<12})
		}
		sets = append(sets, Union(b))
	}
	return sets
}

func TestSharesAgreeWithACountOfEachBlock(t *testing.T) {
	sets := crowdedSets()
	eachBlock := func(b Blocks, visit func(block uint64)) {
		for _, s := range b.spans {
			for at := s.start; at < s.end; at += 4096 {
				visit(at / 4096)
			}
		}
	}
	holders := make([]int16, 1<<22+8)
	for _, b := range sets {
		eachBlock(b, func(block uint64) { holders[block]++ })
	}
	shares, exclusive := Shares(sets), Exclusive(sets)
	for i, b := range sets {
		var share float64
		var own, shared int64
		eachBlock(b, func(block uint64) {
			if share += 4096 / float64(holders[block]); holders[block] == 1 {
				own += 4096
			} else {
				shared++
			}
		})
		// Rounding costs under a byte for each block that is shared.
		if exclusive[i] != own || math.Abs(share-float64(shares[i])) > float64(shared) {
			t.Fatalf("set %d has %d bytes of its own and a share of %d, want %d and %.0f", i, exclusive[i], shares[i], own, share)
		}
	}
}

// A server divides all of an organization's blocks again and again, however idle it is.
func TestSharesTakeMemoryByTheSetAndNotByTheExtent(t *testing.T) {
	sets := crowdedSets()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	Shares(sets)
	runtime.ReadMemStats(&after)
	if got, most := after.TotalAlloc-before.TotalAlloc, uint64(256*len(sets)); got > most {
		t.Errorf("%d sets took %d bytes, want at most %d", len(sets), got, most)
	}
}
