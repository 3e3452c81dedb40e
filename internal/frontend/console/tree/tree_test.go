package tree

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// parse reads ID<PARENT. A copy starts with + and may end in >BEFORE, and a routine node starts with z.
func parse(text string) (nodes []Node) {
	for word := range strings.FieldsSeq(text) {
		id, rest, _ := strings.Cut(word, "<")
		parent, before, _ := strings.Cut(rest, ">")
		nodes = append(nodes, Node{ID: id, Parent: parent, Before: before, Copy: id[0] == '+', Routine: id[0] == 'z'})
	}
	return nodes
}

func TestRowsAndLanes(t *testing.T) {
	const sleeps, copies = "z1< z2<z1 z3<z2 z4<z3 z5<z4 now<z5", "a< now<a +1<a +2<a +3<a +4<a +5<a +6<a +7<a"
	for _, c := range []struct{ name, nodes, open, want string }{
		{"nothing yet", "now<", "", "now:0 :0"},
		{"a restore", "a< b<a undo<b c<a now<c", "", "now:0 c:0 undo:1 b:1 a:0 :0"},
		{"an undone restore", "a< undo<a c<a again<c now<undo", "", "now:0 undo:0 again:1 c:1 a:0 :0"},
		{"a branch and a copy meet in their checkpoint", "a< undo<a now<a +x<a", "", "now:0 undo:1 +x:2 a:0 :0"},
		{"copies on the way", "a< b<a now<b +x<a>b +y<b>now", "", "now:0 +y:1 b:0 +x:1 a:0 :0"},
		{"a copy of the end of a branch", "a< undo<a now<a +x<undo", "", "now:0 +x:2 undo:1 a:0 :0"},
		{"sleeps fold", sleeps, "", "now:0 z5:0 z1*4:0 :0"},
		{"sleeps unfold", sleeps, "z1", "now:0 z5:0 z4:0 z3:0 z2:0 z1:0 :0"},
		{"a sleep that was copied shows", sleeps + " +x<z3", "", "now:0 z5:0 z4:0 +x:1 z3:0 z2:0 z1:0 :0"},
		{"copies fold", copies, "", "now:0 +7:1 +6:1 +5:1 +1*4:1 a:0 :0"},
		{"what names nothing hangs from the beginning", "a<gone b<b now<a +x<a>gone", "", "now:0 +x:1 a:0 b:1 :0"},
	} {
		var got []string
		for _, row := range Lay(parse(c.nodes), "now", strings.Fields(c.open)) {
			got = append(got, strings.Replace(fmt.Sprintf("%s*%d:%d", row.ID, row.Folded, row.Lane), "*0", "", 1))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s:\ngot  %s\nwant %s", c.name, strings.Join(got, " "), c.want)
		}
	}
}

// live makes checkpoints, restores and copies at random.
func live(random *rand.Rand, steps int) (nodes []Node) {
	head, restores, copies := "", random.Float64()/2, random.Float64()/2
	var saved []string
	var waiting []int // the copies since the head
	save := func(id string, routine bool) {
		for _, i := range waiting {
			nodes[i].Before = id
		}
		nodes, saved, head, waiting = append(nodes, Node{ID: id, Parent: head, Routine: routine}), append(saved, id), id, nil
	}
	for step := range steps {
		id, dice := fmt.Sprint(step), random.Float64()
		switch {
		case dice < restores && len(saved) > 0:
			save(id, false)
			head = saved[random.IntN(len(saved))]
		case dice > 1-copies/2 && len(saved) > 0:
			nodes = append(nodes, Node{ID: id, Parent: saved[random.IntN(min(len(saved), 4))], Copy: true})
		case dice > 1-copies:
			nodes, waiting = append(nodes, Node{ID: id, Parent: head, Copy: true}), append(waiting, len(nodes))
		default:
			save(id, random.IntN(5) > 0)
		}
	}
	save("now", false)
	return nodes
}

// follow goes down the strokes from a row's node, as an eye would, to the next node.
func follow(rows []Row, from int) (string, error) {
	lane := rows[from].Lane
	step := func(row Row, part Part) bool {
		i := slices.IndexFunc(row.Strokes, func(s Stroke) bool { return s.Part == part && s.From == lane })
		if i >= 0 {
			lane = row.Strokes[i].To
		}
		return i >= 0
	}
	step(rows[from], Tap)
	for i := from; i+1 < len(rows) && step(rows[i], Lower) && step(rows[i+1], Upper); i++ {
		if rows[i+1].Lane == lane {
			return rows[i+1].ID, nil
		}
	}
	return "", fmt.Errorf("the line breaks off in lane %d", lane)
}

func TestEveryLineLeadsToTheParent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 300 {
		nodes := live(random, round)
		var everything []string
		for _, n := range nodes {
			everything = append(everything, n.ID)
		}
		for _, open := range [][]string{nil, everything} {
			rows, count := Lay(nodes, "now", open), 0
			for i, row := range rows[:len(rows)-1] {
				count += max(row.Folded, 1)
				intoFold := rows[i+1].Folded > 0 && !row.Copy && !rows[i+1].Copy
				if got, err := follow(rows, i); err != nil || got != row.Parent && (!intoFold || got != rows[i+1].ID) {
					t.Fatalf("round %d: %+v leads to %q, %v", round, row, got, err)
				}
				if row.Before != "" && rows[i-1].ID != row.Before && rows[i-1].Before != row.Before {
					t.Fatalf("round %d: %+v is below %+v", round, row, rows[i-1])
				}
			}
			if count != len(nodes) || rows[0].ID != "now" || rows[0].Lane != 0 || rows[len(rows)-1].ID != "" {
				t.Fatalf("round %d: %d nodes gave %+v", round, len(nodes), rows)
			}
			if lanes := Width(rows) / laneWidth; float64(lanes) > 1.5*math.Log2(float64(len(nodes)))+fan+1 {
				t.Fatalf("round %d: %d nodes take %d lanes", round, len(nodes), lanes)
			}
		}
	}
}
