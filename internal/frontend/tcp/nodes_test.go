package tcp

import (
	"testing"

	"github.com/roostvm/roost/internal/fault"
)

func TestAPortIsTakenIfAnyNodeFindsItSo(t *testing.T) {
	says := func(h heard) nodePorts { return nodePorts{ports: map[uint16]heard{80: h}} }
	listening, foreign, taken := says(heard{Listening: true}), says(heard{Kind: fault.Invalid}), says(heard{Kind: fault.Conflict})
	for want, nodes := range map[fault.Kind][]nodePorts{
		"":             {listening, {}},
		fault.Invalid:  {listening, foreign, listening},
		fault.Conflict: {listening, foreign, taken, foreign},
	} {
		if got := refusal(nodes, 80); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
