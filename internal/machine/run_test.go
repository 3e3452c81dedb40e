package machine

import (
	"context"
	"testing"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/driver"
)

// startHook is a driver that calls itself in place of a start.
type startHook struct {
	driver.Driver
	during func()
}

func (h startHook) Start(context.Context, driver.Spec, string) (driver.Instance, error) {
	h.during()
	return nil, nil
}

func TestAServerThatAdoptsARunMidStartKnowsOfItsLoad(t *testing.T) {
	for snapshot, want := range map[string]bool{"": false, "snapshot": true} {
		dir, got := disk.Overlay(t.TempDir()), !want
		adopt := func() { got = (&run{overlay: dir}).loaded() }
		r := &run{mg: &Manager{}, overlay: dir, boundary: Boundary{Driver: startHook{during: adopt}}}
		if err := r.start(t.Context(), snapshot); err != nil || got != want {
			t.Errorf("from %q, the run counts as loaded: %v (%v)", snapshot, got, err)
		}
	}
}
