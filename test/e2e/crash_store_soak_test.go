//go:build slow && soak

package e2e

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/store"
)

// Backups go on in the background too, so a crash can hit one during any operation.
func TestSoakCrashesLoseNothingWithAnObjectStore(t *testing.T) {
	t.Parallel()
	const rounds = 60
	c := newCrashes(newFragileSite(t, "gvisor", func(t *testing.T, options roosttest.Options) *site {
		options.Args = []string{"--backup-interval", "2s"}
		return newVaultWith(t, options).site
	}), rounds)
	c.kinds["backup"], c.kinds["offload"], c.kinds["wake"] = planBackup, planOffload, planWake
	c.arrange, c.inspect = c.offloadFirst, c.wantOnlyNamedFiles
	c.run(rounds)
}

// planBackup proves a backup that was acknowledged, by going on from it without the disk.
func planBackup(c *crashes, m *survivor, _ string, before ledger) attempt {
	return attempt{func(ctx context.Context) error { return errorOf(m.BackUp(ctx)) }, func(acked bool) {
		if !acked {
			return
		}
		id := m.info().ID
		c.Kill()
		c.inDatabase(func(db *store.Store) error {
			return db.Write(c.ctx(), func(q *store.Queries) error { return errorOf(machine.RewindMachine(c.ctx(), q, id, store.LocalNode)) })
		})
		c.Restart()
		m.ledger, m.mayForget = before, true
	}}
}

func planOffload(c *crashes, m *survivor, _ string, _ ledger) attempt {
	return attempt{func(ctx context.Context) error { return errorOf(m.Offload(ctx)) }, func(acked bool) {
		if m.mayForget = m.mayForget && !acked; acked && !m.backup().Offloaded {
			c.t.Fatalf("%s is not offloaded, though that was acknowledged", m.Name())
		}
	}}
}

func planWake(_ *crashes, m *survivor, _ string, _ ledger) attempt {
	return attempt{func(ctx context.Context) error { return errorOf(m.Wake(ctx)) }, func(acked bool) { m.mayForget = m.mayForget || !acked }}
}

// offloadFirst has every wake, and half of the other operations that can, begin with a fetch.
func (c *crashes) offloadFirst(kind string, m *survivor, r *recorder) string {
	first := kind == "wake" || slices.Contains([]string{"fork", "checkpoint", "restore", "destroy"}, kind) && c.random.IntN(2) == 0
	if first || kind == "offload" {
		r.finish() // or the hibernation would wait for an attached command
	}
	if !first {
		return ""
	}
	must(c.t, errorOf(m.Offload(c.ctx())))
	return " from the bucket"
}

// inDatabase leaves nothing open, which would keep the host's filesystem through a power cut.
func (c *crashes) inDatabase(f func(*store.Store) error) {
	db, err := store.Open(c.ctx(), c.Data.Database())
	must(c.t, err)
	must(c.t, errors.Join(f(db), db.Close()))
}

// wantOnlyNamedFiles is exact where a count cannot be, since any file may be only in the bucket.
func (c *crashes) wantOnlyNamedFiles() {
	c.inDatabase(func(db *store.Store) error {
		machines, err := db.Read.MachinesOnNode(c.ctx(), store.LocalNode)
		stray := func(path string) bool {
			id := filepath.Base(path)
			names, err := db.Read.CountNamesOfPoolFile(c.ctx(), id)
			must(c.t, err)
			return names == 0 && !slices.ContainsFunc(machines, func(m store.Machine) bool { return m.Disk == id })
		}
		if files := append(c.PoolFiles("disks"), c.PoolFiles("snapshots")...); slices.ContainsFunc(files, stray) {
			c.t.Fatalf("no record names one of %q", files)
		}
		await(c.t, "the copies of unfinished backups to go", func() bool { return !slices.ContainsFunc(vault{site: c.site}.copies(), stray) })
		return err
	})
}
