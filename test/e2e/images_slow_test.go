//go:build slow

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowTheBootCacheGoesWithItsImage(t *testing.T) {
	on(t, "vm", func(t *testing.T, s *site) {
		img := s.importVersion("app", "1")
		b := s.createWith("m", client.MachineOptions{Image: "app"})
		b.wantVersion("1")
		b.destroy()
		if u := s.usage(); u.CacheBytes == 0 {
			t.Fatalf("no boot is kept: %+v", u)
		}
		must(t, s.Client.DeleteImage(s.ctx(), "app"))
		s.wantCollected(img)
		for _, area := range []string{"disks", "snapshots"} {
			if left, err := os.ReadDir(filepath.Join(s.Data.Pool(), area)); err != nil || len(left) > 0 {
				t.Errorf("the pool's %s are %v, %v", area, left, err)
			}
		}
	})
}

func TestSlowCreatesRaceWithChangesToTheirImage(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		s.importVersion("app", "1")
		source := s.createWith("source", client.MachineOptions{Image: "app"})
		source.save("moving", client.SaveOptions{Memory: true})
		const creates = 4
		var all errgroup.Group
		for i := range creates {
			all.Go(func() error {
				_, err := s.Client.CreateMachine(s.ctx(), fmt.Sprint("m", i), client.MachineOptions{Image: "moving"})
				return err
			})
			if i%2 == 0 {
				source.save("moving", client.SaveOptions{Memory: true})
			} else {
				s.importVersion("moving", fmt.Sprint("imported ", i))
			}
		}
		must(t, all.Wait())
		s.usage()
		for i := range creates {
			b := s.box(fmt.Sprint("m", i))
			version, err := b.Files().AsRoot().ReadFile(s.ctx(), "/version")
			must(t, err)
			if b.hasEvent("snapshot_unusable") {
				t.Errorf("%s lost the template's memory", b.Name())
			}
			b.restart()
			b.wantVersion(string(version))
		}
		s.wantNoLeaks()
	})
}

// upgradeAgent restarts the server with another build of the agent.
func (s *site) upgradeAgent() {
	s.t.Helper()
	dir := s.t.TempDir()
	for _, name := range []string{"roost", "roost-agent"} {
		program, err := os.ReadFile(filepath.Join(filepath.Dir(s.Program), name))
		must(s.t, err)
		must(s.t, os.WriteFile(filepath.Join(dir, name), append(program, 0), 0o755))
	}
	must(s.t, os.Symlink(filepath.Join(filepath.Dir(s.Program), "runsc"), filepath.Join(dir, "runsc")))
	s.Program = filepath.Join(dir, "roost")
	s.Restart()
}

func TestSlowAnOldAgentStaysWhileMemoryNeedsIt(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		seeded := roosttest.Parts(t).Agent
		old := filepath.Base(seeded)
		b := s.create("m")
		b.startWitness("old")
		b.hibernate()
		s.upgradeAgent()
		if current, err := blob.Open(s.Data.Blobs()).Lookup(parts.Agent); err != nil || string(current) == old {
			t.Fatalf("the agent is still %s, %v", current, err)
		}
		// Each holder in turn is the only one.
		s.usage()
		b.want(askWitness, "old 1")
		id := b.checkpoint(client.CheckpointOptions{Memory: true})
		b.stop()
		s.usage()
		b.restore(id)
		b.want(askWitness, "old 2")
		b.save("warm", client.SaveOptions{Memory: true})
		b.destroy()
		s.usage()
		b = s.createAsImageSays("m", client.MachineOptions{Image: "warm"})
		b.want(askWitness, "old 3")
		b.save("warm", client.SaveOptions{})

		setup, err := s.Data.LockSetup()
		must(t, err)
		b.restart()
		if !s.hasBlob(old) {
			t.Error("a blob was collected while setup was at work")
		}
		must(t, setup.Close())
		await(t, "the old agent to go", func() bool { return !s.hasBlob(old) })
		if info, err := os.Stat(seeded); err != nil || info.Size() == 0 {
			t.Errorf("the file that the blob was linked to is %v, %v", info, err)
		}
	})
}
