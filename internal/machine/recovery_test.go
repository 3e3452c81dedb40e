package machine

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/store"
)

func TestRecoveringWithoutAVolume(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	db, err := store.Open(ctx, filepath.Join(t.TempDir(), "roost.db"))
	records{T: t}.must(err)
	defer db.Close()
	volume := store.Volume{ID: newID(), Org: store.DefaultOrg, Node: db.Node(), Name: "data"}
	at := func(path string) string {
		return attachments{{Mount: Mount{Volume: volume.Name, Path: path, ReadOnly: true}, ID: volume.ID}}.String()
	}
	cases := []struct {
		name, now, next, missing string
		state                    State
	}{
		{"awaits", "", at("/data"), "its volume data", Hibernated},
		{"has", at("/data"), at("/data"), "its volume data, its processes", Stopped},
		{"moves", at("/data"), at("/srv"), "its volume data, its processes", Stopped},
	}
	records{T: t}.must(db.Write(ctx, func(q *store.Queries) error {
		r, ids := records{T: t, q: q, from: db.Node()}, map[string]string{}
		r.must(q.InsertVolume(ctx, store.InsertVolumeParams(volume)))
		for _, c := range cases {
			ids[c.name] = r.backedUp(store.Machine{
				Name: c.name, State: string(Hibernated), Snapshot: c.name, Agent: "agent", Runtime: "runsc", Volumes: c.now, NextVolumes: c.next,
			}).ID
		}
		outcomes, err := RewindAll(ctx, q, time.Now())
		if r.must(err); len(outcomes) != len(cases)+1 || !outcomes[len(cases)].Lost {
			t.Fatalf("the outcomes are %+v", outcomes)
		}
		for i, c := range cases {
			row, err := q.GetMachine(ctx, ids[c.name])
			r.must(err)
			if _, missing, _ := strings.Cut(outcomes[i].Missing, ", "); missing != c.missing || State(row.State) != c.state || len(attachmentsOf(row)) > 0 {
				t.Errorf("%s is %s with the volumes %v, and may lack: %s", c.name, row.State, attachmentsOf(row), missing)
			}
		}
		return nil
	}))
}
