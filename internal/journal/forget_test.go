package journal

import (
	"slices"
	"testing"
)

func TestWhatWaitsDoesNotReachALaterOrganizationOfTheName(t *testing.T) {
	f := open(t)
	for range foldBurst + 5 {
		f.Audit(Entry{Org: "acme", Actor: member, Operation: "member.add", Outcome: Refused})
	}
	f.Emit(Event{Org: "acme", Type: "machine.destroyed"})
	changed := f.Changed("acme")
	f.Forget("acme")
	<-changed
	must(f.raw.ExecContext(t.Context(), "INSERT INTO organizations (name) VALUES ('acme')"))
	f.reopen()
	if entries, events := f.entries("acme", Filter{Limit: 1}), must(f.Head(t.Context(), "acme")); len(entries) > 0 || events > 0 {
		t.Errorf("the new organization has the entries %+v and %d events", entries, events)
	}
	moved := f.entries(org, Filter{Limit: MaxPage})
	if len(moved) != foldBurst+1 || slices.ContainsFunc(moved, func(e Entry) bool { return e.Detail["org"] != "acme" }) {
		t.Errorf("the operator's log has %d entries: %+v", len(moved), moved)
	}
}
