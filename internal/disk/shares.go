package disk

import (
	"container/heap"
	"iter"
)

// Shares divides the blocks among the sets. One that several have is split evenly,
// so the shares add up to the size of the union, but for rounding.
func Shares(sets []Blocks) []int64 {
	shares := unplacedOf(sets)
	// each is what a set would have by now that had been open from the start.
	var open, each int64
	for e := range edgesOf(sets) {
		if open > 0 {
			each += e.gap / open
		}
		shares[e.set] -= e.step * each
		open += e.step
	}
	return shares
}

// Exclusive returns, for each set, the bytes that are in no other.
func Exclusive(sets []Blocks) []int64 {
	own := unplacedOf(sets)
	// Where one set is open, the exclusive or of the open sets' numbers is its number.
	open, which := int64(0), 0
	for e := range edgesOf(sets) {
		if open == 1 {
			own[which] += e.gap
		}
		open, which = open+e.step, which^e.set
	}
	return own
}

func unplacedOf(sets []Blocks) []int64 {
	unplaced := make([]int64, len(sets))
	for i, b := range sets {
		unplaced[i] = b.unplaced
	}
	return unplaced
}

// edge is where a set's span starts, with a step of 1, or ends, with -1.
type edge struct {
	set  int
	step int64
	// gap is the bytes from the edge before.
	gap int64
}

// edgesOf visits the sets' edges in order. It merges them as it goes, since a list of them
// all would be among the largest things in a crowded server's memory.
func edgesOf(sets []Blocks) iter.Seq[edge] {
	return func(yield func(edge) bool) {
		var ahead cursors
		for i, b := range sets {
			if len(b.spans) > 0 {
				ahead = append(ahead, &cursor{set: i, at: b.spans[0].start, step: 1, spans: b.spans})
			}
		}
		heap.Init(&ahead)
		for last := uint64(0); len(ahead) > 0; {
			c := ahead[0]
			if !yield(edge{c.set, c.step, int64(c.at - last)}) {
				return
			}
			if last = c.at; c.advance() {
				heap.Fix(&ahead, 0)
			} else {
				heap.Pop(&ahead)
			}
		}
	}
}

// cursor is at a set's next edge, which is of the first of spans.
type cursor struct {
	set   int
	at    uint64
	step  int64
	spans []span
}

// advance reports whether the set has another edge.
func (c *cursor) advance() bool {
	if c.step = -c.step; c.step < 0 {
		c.at = c.spans[0].end
	} else if c.spans = c.spans[1:]; len(c.spans) > 0 {
		c.at = c.spans[0].start
	}
	return len(c.spans) > 0
}

// cursors is a heap, with the nearest edge on top.
type cursors []*cursor

func (h *cursors) Len() int           { return len(*h) }
func (h *cursors) Less(i, j int) bool { return (*h)[i].at < (*h)[j].at }
func (h *cursors) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *cursors) Push(c any)         { *h = append(*h, c.(*cursor)) }

func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
