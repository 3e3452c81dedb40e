package console

import (
	"fmt"
	"testing"

	"github.com/roostvm/roost/client"
)

// longHistory has 200 checkpoints, with a restore after every ninth, and 100 forks of the last but one.
func longHistory() (h client.History) {
	for i := 1; i <= 200; i++ {
		c := client.Checkpoint{ID: fmt.Sprint("v", i), Parent: h.Head}
		if h.Head = c.ID; i%9 == 0 {
			h.Head = fmt.Sprint("v", i-4)
		}
		h.Checkpoints = append(h.Checkpoints, c)
	}
	for i := range 100 {
		h.Forks = append(h.Forks, client.Fork{Name: fmt.Sprint("v", i), Checkpoint: "v199", After: "v199"}) // named like checkpoints
	}
	return h
}

func TestALongHistoryIsFoldedAndPagedAndLosesNothing(t *testing.T) {
	h := longHistory()
	first := newHistoryView(client.MachineInfo{}, h, nil, 0)
	fold := first.rows[5]
	if first.page != 1 || len(first.rows) != historyPageSize || fold.Folded != 97 || first.rows[6].ID != "v199" {
		t.Fatalf("page %d starts with %+v", first.page, first.rows[:7])
	}
	seen := map[string]int{}
	for page := 1; page <= 7; page++ {
		for _, row := range newHistoryView(client.MachineInfo{}, h, []string{fold.ID}, page).rows {
			seen[row.ID]++
		}
	}
	if last := newHistoryView(client.MachineInfo{}, h, []string{fold.ID}, 99); len(seen) != 302 || last.page != 7 || len(last.rows) != 2 {
		t.Errorf("the pages have %d points, and the last is %d with %d", len(seen), last.page, len(last.rows))
	}
}
