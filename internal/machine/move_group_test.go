package machine

import (
	"fmt"
	"slices"
	"testing"

	"github.com/roostvm/roost/internal/store"
)

func TestReadersOfOneVolumeAreOneGroup(t *testing.T) {
	holding := func(ids ...string) string {
		var list attachments
		for _, id := range ids {
			list = append(list, Attachment{ID: id})
		}
		return list.String()
	}
	machines := []store.Machine{
		{ID: "1", Name: "c", Volumes: holding("y")}, {ID: "2", Name: "alone"},
		{ID: "3", Name: "b", Volumes: holding("x"), NextVolumes: holding("y")}, {ID: "4", Name: "a", Volumes: holding("x")},
	}
	var got []string
	for _, g := range divide(machines, []store.Volume{{ID: "loose", Name: "loose"}, {ID: "y", Name: "y"}, {ID: "x", Name: "x"}}) {
		var names []string
		for _, o := range g.Members() {
			names = append(names, o.Name)
		}
		got = append(got, fmt.Sprint(names))
	}
	if want := []string{"[a b c x y]", "[alone]", "[loose]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
