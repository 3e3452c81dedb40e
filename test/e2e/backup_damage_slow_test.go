//go:build slow

package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

// markDamaged does to the last backup of a machine's disk what a verification would.
func markDamaged(t *testing.T, db *store.Store, machineID string) error {
	ctx := t.Context()
	return db.Write(ctx, func(q *store.Queries) error {
		last, err := q.GetMachineBackup(ctx, machineID)
		if err != nil {
			return err
		}
		row, err := q.GetArchivedFile(ctx, store.GetArchivedFileParams{Area: "disks", ID: last.Disk})
		if err != nil {
			return err
		}
		return machine.MarkDamaged(ctx, q, archive.Ref(row.Ref))
	})
}

func testDamageFoundLate(t *testing.T, v vault) {
	b := v.small("web")
	b.sh("echo kept >/note")
	b.stop()
	b.backUp()
	db, err := store.Open(v.ctx(), v.Data.Database())
	must(t, err)
	defer db.Close()
	id := b.info().ID

	// Someone else finds it while the offload reads the backup back.
	v.proxy.SetHook(func(r *http.Request) {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "chunks/") {
			_ = markDamaged(t, db, id) // without it, the offload is not refused
		}
	})
	wantRefusal(t, errorOf(b.Offload(v.ctx())), client.ErrConflict, "found damaged")
	v.proxy.SetHook(nil)

	// A server dies between an offload's commit and its deletions, and the damage is found then.
	b.backUp()
	v.Kill()
	must(t, db.Write(v.ctx(), func(q *store.Queries) error {
		return q.SetMachineOffloaded(v.ctx(), store.SetMachineOffloadedParams{Machine: id, Offloaded: true})
	}))
	must(t, markDamaged(t, db, id))
	last, err := db.Read.GetMachineBackup(v.ctx(), id)
	must(t, err)
	v.Restart()
	must(t, errorOf(os.Stat(v.Data.Pool()+"/disks/"+last.Disk)))
	b.awaitBackup()
	b.want("cat /note", "kept")
}

func testADamagedCheckpointKeepsNoOtherAway(_ *testing.T, v vault) {
	b := v.small("web")
	b.sh("echo one >/note")
	b.checkpoint(client.CheckpointOptions{})
	chunk := v.noiseChunk(func() {
		b.fill("/big", "4")
		b.checkpoint(client.CheckpointOptions{})
		b.backUp()
	})
	b.restore("v1")
	b.stop()
	b.offload(client.Stopped)
	defer v.corrupt(chunk)()
	await(v.t, "the view of the sound checkpoint", func() bool { return b.sh("cat /.sprite/checkpoints/v1/note || true") == "one" })
}
