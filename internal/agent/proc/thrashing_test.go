package proc

import (
	"slices"
	"testing"
	"time"
)

func TestOnlyALastingStallWithoutRoomIsHopeless(t *testing.T) {
	for name, c := range map[string]struct {
		seconds, roomy []int
		want           int // the first second that is hopeless, or 0
	}{
		"no room":           {seconds: []int{1, 2, 3, 4, 5, 6}, want: 5},
		"heavy use of disk": {seconds: []int{1, 2, 3, 4, 5, 6}, roomy: []int{1, 2, 3, 4, 5, 6}},
		"room in between":   {seconds: []int{1, 2, 3, 4, 5, 6, 7, 8}, roomy: []int{3}, want: 8},
		"separate stalls":   {seconds: []int{1, 2, 10, 11, 20}},
	} {
		var s stall
		got := 0
		for _, second := range c.seconds {
			room := int64(workingRoom - 1)
			if slices.Contains(c.roomy, second) {
				room++
			}
			if s.hopeless(time.Unix(int64(second), 0), room) && got == 0 {
				got = second
			}
		}
		if got != c.want {
			t.Errorf("%s: hopeless at %d, want %d", name, got, c.want)
		}
	}
}
