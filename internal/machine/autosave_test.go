package machine

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/store"
)

// A machine sleeps every 20 minutes for ten days, and is pruned each time.
func TestPruningKeepsTheLatestTheHoursAndTheDays(t *testing.T) {
	start := time.Date(2030, time.March, 1, 0, 0, 0, 0, time.UTC)
	kept := []store.Checkpoint{{ID: "v1"}, {ID: "undo", Automatic: true}}
	for at := start; at.Before(start.AddDate(0, 0, 10)); at = at.Add(20 * time.Minute) {
		kept = append(kept, store.Checkpoint{ID: at.Format("02 15:04"), Automatic: true, OnSleep: true, CreatedAt: at.UnixMilli()})
		doomed := surplus(kept)
		kept = slices.DeleteFunc(kept, func(c store.Checkpoint) bool { return slices.Contains(doomed, c) })
	}
	want := []string{"v1", "undo"}
	for day := 4; day <= 9; day++ {
		want = append(want, fmt.Sprintf("%02d 23:40", day))
	}
	for hour := 12; hour <= 21; hour++ {
		want = append(want, fmt.Sprintf("10 %d:40", hour))
	}
	want = append(want, "10 22:20", "10 22:40", "10 23:00", "10 23:20", "10 23:40")
	var got []string
	for _, c := range kept {
		got = append(got, c.ID)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
