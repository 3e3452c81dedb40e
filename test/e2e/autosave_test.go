package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/roostvm/roost/client"
)

func (b box) checkpointIDs() (ids []string) {
	b.t.Helper()
	checkpoints, err := b.Checkpoints(b.ctx())
	must(b.t, err)
	for _, c := range checkpoints {
		ids = append(ids, c.ID)
	}
	return ids
}

func (b box) wantCheckpoints(want ...string) {
	b.t.Helper()
	if got := b.checkpointIDs(); !slices.Equal(got, want) {
		b.t.Fatalf("%s has the checkpoints %q, want %q", b.Name(), got, want)
	}
}

func TestOnlyAChangedMachineIsCheckpointedAtSleep(t *testing.T) {
	on(t, "gvisor", testOnlyAChangedMachineIsCheckpointedAtSleep)
}

func testOnlyAChangedMachineIsCheckpointedAtSleep(t *testing.T, s *site) {
	b := s.create("web")
	b.sh("echo one >note")
	b.pause()
	b.wantCheckpoints("auto-1")

	b.want("cat note", "one")
	b.hibernate()
	b.want("cat note", "one")
	b.hibernate()
	s.Restart()
	b.want("cat note", "one")
	b.pause()
	b.wantCheckpoints("auto-1")

	b.sh("echo two >note")
	b.checkpoint(client.CheckpointOptions{})
	b.hibernate()
	b.wantCheckpoints("auto-1", "v1")

	b.sh("echo six >note") // the first write after a wake
	b.hibernate()
	b.wantCheckpoints("auto-1", "v1", "auto-2")

	undo := b.restore("auto-1")
	b.want("cat note", "one")
	for i := range 9 {
		b.sh(fmt.Sprint("echo ", i, " >note"))
		b.pause()
	}
	// The hour may have turned meanwhile, which keeps one more.
	ids := b.checkpointIDs()
	latest := []string{"auto-8", "auto-9", "auto-10", "auto-11", "auto-12"}
	if !slices.Contains(ids, "v1") || !slices.Contains(ids, undo) || len(ids) > 8 || !slices.Equal(ids[len(ids)-5:], latest) {
		t.Fatalf("pruning left %q", ids)
	}
	b.restore("auto-8")
	b.want("cat note", "4")
	s.wantNoLeaks()
}
