package journal

import (
	"fmt"
	"slices"
	"testing"
)

func TestWhatATrailRecords(t *testing.T) {
	f := open(t)
	for _, c := range []struct {
		target, org string
		outcome     Outcome
		quiet       bool
	}{
		{"change", org, Failed, false},
		{"stranger", "", Refused, false},
		{"read", org, OK, true},
		{"refused read", org, Refused, true},
	} {
		trail := f.Trail(Entry{Org: c.org, Actor: member, Operation: "sandbox.pause", Outcome: c.outcome}, c.quiet)
		trail.About(c.target)
		trail.Start()
		trail.Start()
		trail.Note("late", "yes")
		trail.End()
		trail.Start()
	}
	entries, _, err := f.Entries(t.Context(), org, Filter{})
	var got []string
	for _, e := range slices.Backward(entries) {
		got = append(got, fmt.Sprintf("%s %s %q %t", e.Target, e.Outcome, e.Detail["late"], e.Detail["duration"] != ""))
	}
	want := []string{`change started "" false`, `change failed "yes" true`, `refused read refused "yes" false`}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
	if started, ended := entries[2].Request, entries[1].Request; started == "" || started != ended {
		t.Errorf("the start is of the request %q, and the end of %q", started, ended)
	}
}
