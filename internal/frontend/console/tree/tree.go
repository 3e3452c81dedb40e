// Package tree lays out a history as rows and lanes, in the manner of a commit graph.
//
// The head is the first row and the beginning the last, and the line between them is
// lane 0. Every other branch stands right above the point that it left, in a lane further
// out. Larger branches get the inner lanes, so their number grows only with the logarithm
// of the nodes.
package tree

import "slices"

// fan is how many branches may meet in a node. More join its line one by one.
const fan = 3

// Node is a point in a history. The beginning has the empty id, and is not given.
type Node struct {
	// Parent must come earlier among the nodes. Otherwise it counts as the beginning.
	ID, Parent string
	// Copy marks a node that leads out of the history, and so has no children.
	Copy bool
	// Before is set for a copy that left on the way from its parent to this sibling.
	Before string
	// Routine marks a node that may be folded with others like it.
	Routine bool
}

// Row is a node in its place.
type Row struct {
	Node
	Lane int
	// Folded is how many nodes the row stands for, if that is more than its own.
	Folded  int
	Strokes []Stroke
	// arrivals are the lanes that end in this row.
	arrivals []arrival
}

type arrival struct{ from, to int }

// vertex is a node with what descends from it, newest first.
type vertex struct {
	Node
	children []*vertex
	// taps are the copies that left between its parent and itself.
	taps      []*vertex
	size      int
	leadsHome bool
}

// Lay takes nodes oldest first. The folds whose ids are in open are left unfolded.
func Lay(nodes []Node, head string, open []string) []Row {
	var l layout
	l.place(grow(nodes, head), 0)
	return draw(fold(l.rows, open))
}

func grow(nodes []Node, head string) *vertex {
	root := &vertex{}
	all, byID := make([]*vertex, len(nodes)), map[string]*vertex{"": root}
	for i, n := range nodes {
		if parent := byID[n.Parent]; parent == nil || parent.Copy {
			n.Parent = ""
		}
		all[i] = &vertex{Node: n, leadsHome: n.ID == head}
		byID[n.ID] = all[i]
	}
	for _, v := range slices.Backward(all) {
		if next := byID[v.Before]; v.Copy && next != nil && next != root && !next.Copy && next.Parent == v.Parent {
			next.taps = append(next.taps, v)
			continue
		}
		parent := byID[v.Parent]
		if v.Before = ""; !v.Copy {
			v.size++
		}
		parent.children, parent.size, parent.leadsHome = append(parent.children, v), parent.size+v.size, parent.leadsHome || v.leadsHome
	}
	return root
}

type layout struct {
	rows []Row
	// pending arrive in the next row.
	pending []arrival
}

func (l *layout) add(v *vertex, lane int) {
	l.rows, l.pending = append(l.rows, Row{Node: v.Node, Lane: lane, arrivals: l.pending}), nil
}

func (l *layout) place(v *vertex, lane int) {
	sides := v.children
	slices.SortStableFunc(sides, func(a, b *vertex) int { return b.size - a.size })
	if straight := max(slices.IndexFunc(sides, func(c *vertex) bool { return c.leadsHome }), 0); len(sides) > 0 && !sides[straight].Copy {
		l.place(sides[straight], lane)
		sides = slices.Delete(sides, straight, straight+1)
	}
	if len(sides) <= fan {
		for i, side := range sides {
			l.place(side, lane+1+i)
		}
		for i := range sides {
			l.pending = append(l.pending, arrival{lane + 1 + i, lane})
		}
	} else {
		for _, side := range sides {
			l.place(side, lane+1)
			l.pending = []arrival{{lane + 1, lane}}
		}
	}
	l.add(v, lane)
	for _, tap := range v.taps {
		l.add(tap, lane+1)
	}
}

// fold shortens each long run of copies from one point, or of routine nodes in a line.
func fold(rows []Row, open []string) (folded []Row) {
	const leastFolded = 3
	for len(rows) > 0 {
		run, shown := 1, 1
		for run < len(rows) && alike(rows[run-1], rows[run]) {
			run++
		}
		if rows[0].Copy {
			shown = 3
		}
		// The oldest names the fold, since new ones come on top.
		if last := rows[run-1]; run-shown >= leastFolded && !slices.Contains(open, last.ID) {
			last.Folded = run - shown
			folded = append(append(folded, rows[:shown]...), last)
		} else {
			folded = append(folded, rows[:run]...)
		}
		rows = rows[run:]
	}
	return folded
}

func alike(above, below Row) bool {
	if above.Copy || below.Copy {
		return above.Copy == below.Copy && above.Lane == below.Lane && above.Parent == below.Parent && above.Before == below.Before
	}
	return above.Routine && below.Routine && above.Parent == below.ID && len(below.arrivals) == 0
}
