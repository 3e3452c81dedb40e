package disk

// Shares divides the blocks among the sets. One that several have is split evenly,
// so the shares add up to the size of the union, but for rounding.
func Shares(sets []Blocks) []int64 {
	edges, shares := edgesOf(sets)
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
