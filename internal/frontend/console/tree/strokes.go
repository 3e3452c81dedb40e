package tree

import "fmt"

// The measures of a row, in pixels. A row may be of any height from MinHeight up.
const (
	laneWidth = 22
	// NodeY is how far below the top of its row a node is.
	NodeY     = 26
	MinHeight = 2 * NodeY
	// TapY is the same for the point at which a copy leaves a line.
	TapY = MinHeight - 6
)

// X is the middle of a lane.
func X(lane int) int { return lane*laneWidth + laneWidth/2 }

// Width is the room that rows need.
func Width(rows []Row) int {
	last := 0
	for _, row := range rows {
		last = max(last, row.Lane)
		for _, s := range row.Strokes {
			last = max(last, s.From)
		}
	}
	return (last + 1) * laneWidth
}

// Tone says what a line belongs to.
type Tone string

// The tones, which are also the names of their styles.
const (
	Main Tone = "main"
	Side Tone = "side"
	Copy Tone = "copy"
)

// Tone is that of the row's node.
func (r Row) Tone() Tone {
	switch {
	case r.Copy:
		return Copy
	case r.Lane == 0:
		return Main
	}
	return Side
}

// Part is where in its row a stroke is.
type Part int

const (
	// Upper goes from the top of the row to the height of its node.
	Upper Part = iota
	// Lower goes from there straight to the bottom.
	Lower
	// Tap goes from the node to a line that passes by.
	Tap
)

// Stroke is a piece of a line. It leads down, from one lane to another or the same.
type Stroke struct {
	Part     Part
	From, To int
	Tone     Tone
}

// Path is one of the row's Upper strokes or its Tap, in SVG's notation.
func (r Row) Path(s Stroke) string {
	from, to := X(s.From), X(s.To)
	if s.Part == Tap {
		return fmt.Sprintf("M%d %dC%[1]d %[3]d %[4]d %[5]d %[6]d %[5]d", from, NodeY, TapY-4, to+8, TapY, to)
	}
	if from == to {
		return fmt.Sprintf("M%d 0V%d", from, NodeY)
	}
	y := NodeY
	if s.To != r.Lane {
		y /= 2 // it keeps clear of the node below
	}
	return fmt.Sprintf("M%d 0C%[1]d %[2]d %[3]d %[4]d %[5]d %[4]dV%[6]d", from, y*2/3, (from+to)/2+2, y, to, NodeY)
}

// draw gives the rows their strokes.
func draw(rows []Row) []Row {
	var lanes []Tone // of the lines that go on down, or "" for a free lane
	for i := range rows {
		row := &rows[i]
		lanes = append(lanes, make([]Tone, max(row.Lane+1-len(lanes), 0))...)
		for _, a := range row.arrivals {
			row.Strokes, lanes[a.from] = append(row.Strokes, Stroke{Upper, a.from, a.to, lanes[a.from]}), ""
		}
		row.pass(Upper, lanes)
		for _, a := range row.arrivals {
			lanes[a.to] = Row{Lane: a.to}.Tone()
		}
		switch {
		case row.ID == "":
			continue
		case row.Before != "":
			row.Strokes = append(row.Strokes, Stroke{Tap, row.Lane, row.Lane - 1, Copy})
		default:
			lanes[row.Lane] = row.Tone()
		}
		row.pass(Lower, lanes)
	}
	return rows
}

func (r *Row) pass(part Part, lanes []Tone) {
	for lane, tone := range lanes {
		if tone != "" {
			r.Strokes = append(r.Strokes, Stroke{part, lane, lane, tone})
		}
	}
}
