package disk

import (
	"cmp"
	"slices"
)

// Shares divides the blocks among the sets. One that several have is split evenly,
// so the shares add up to the size of the union, but for rounding.
func Shares(sets []Blocks) []int64 {
	type edge struct {
		at        uint64
		set, step int32
	}
	var edges []edge
	shares := make([]int64, len(sets))
	for i, b := range sets {
		shares[i] = b.unplaced
		for _, s := range b.spans {
			edges = append(edges, edge{s.start, int32(i), 1}, edge{s.end, int32(i), -1})
		}
	}
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Compare(a.at, b.at) })
	// each is what a set would have by now that had been open from the start.
	var open, each int64
	for i, e := range edges {
		if open > 0 {
			each += int64(e.at-edges[i-1].at) / open
		}
		shares[e.set] -= int64(e.step) * each
		open += int64(e.step)
	}
	return shares
}
