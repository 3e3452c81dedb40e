package bench

import (
	"errors"
	"reflect"
	"testing"
	"testing/synctest"
	"time"
)

func TestTrialsTakeTurnsAndOnlyTheirTimedPartsCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var order string
		var next time.Duration
		step := func(mark string) func() error {
			return func() error {
				order, next = order+mark, next+time.Second
				return Sleep(t.Context(), next)
			}
		}
		results, err := Interleave(t.Context(), 2, step("."), Only(step("a")), func(c *Clock) error {
			return errors.Join(c.TimeAndRead(step("b"), step("r")), step("-")())
		})
		const s = time.Second
		want := []Result{{Took: Samples{8 * s, 14 * s}}, {Took: Samples{10 * s, 16 * s}, Read: Samples{21 * s, 33 * s}}}
		if err != nil || order != ".a.br-.a.br-.a.br-" || !reflect.DeepEqual(results, want) {
			t.Errorf("got %s, %v, %v", order, results, err)
		}
	})
}

func TestSamples(t *testing.T) {
	var twenty Samples
	for i := range 20 {
		twenty = append(twenty, time.Duration(20-i)*10*time.Millisecond)
	}
	for want, s := range map[string]Samples{
		"100 / 190 ms":   twenty,
		"0.75 / 0.75 ms": {750 * time.Microsecond},
		"1.50 / 12.00 s": {12 * time.Second, time.Millisecond, 1500 * time.Millisecond},
	} {
		if got := s.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
