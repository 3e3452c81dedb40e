package disk

import (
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
