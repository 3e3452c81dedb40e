//go:build slow

package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
)

func TestSlowTheHostNeverMountsAVolumeThatAVMWrote(t *testing.T) {
	on(t, "vm", func(t *testing.T, s *site) {
		// As many as a machine can have.
		var mounts []client.Mount
		for i := range 17 {
			s.newVolumes(fmt.Sprint("v", i))
			mounts = append(mounts, writes(fmt.Sprint("v", i), fmt.Sprint("/mnt/", i)))
		}
		wantRefusal(t, s.tryMounting("m", mounts...), client.ErrInvalid, "at most 16")
		mounts = mounts[:16]
		sandbox := s.createWith("sandbox", client.MachineOptions{Isolation: client.GVisor, Volumes: mounts})
		sandbox.sh("for i in $(seq 0 15); do echo $i >/mnt/$i/note; done")
		must(t, sandbox.Destroy(s.ctx()))

		mounts[0].ReadOnly = true
		vm := s.createMounting("vm", mounts...)
		vm.want("for i in $(seq 0 15); do grep -x $i /mnt/$i/note; done | wc -l", "16")
		s.Restart()
		must(t, vm.Destroy(s.ctx()))

		sandbox = s.createWith("sandbox", client.MachineOptions{Isolation: client.GVisor, Volumes: []client.Mount{writes("v0", "/data")}})
		sandbox.want("cat /data/note", "0")
		for _, mount := range []client.Mount{reads("v1", "/other"), writes("v15", "/other")} {
			_, err := sandbox.AttachVolume(s.ctx(), mount)
			wantRefusal(t, err, client.ErrConflict, "only vm machines")
		}
		// Nor has the first VM of this size left its devices to the next.
		s.create("plain").want("ls -d /sys/block/vd* | wc -l", "3")
	})
}

func TestSlowVolumesSurviveTheServersDeath(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) { killAmidVolumes(t, s, 2) })
}

// killAmidVolumes kills the server at a random moment of each operation. Whether or
// not that took effect, the volume has every line and one writer.
func killAmidVolumes(t *testing.T, s *site, rounds int) {
	random := rand.New(rand.NewPCG(*seed, 1))
	s.newVolumes("data")
	b := s.createMounting("m", writes("data", "/data"))
	saved := b.checkpoint(client.CheckpointOptions{})
	operations := []struct {
		name string
		run  func(ctx context.Context) error
	}{
		{"fork", func(ctx context.Context) error {
			_, err := b.Fork(ctx, client.ForkOptions{Names: []string{"copy"}})
			return err
		}},
		{"restore", func(ctx context.Context) error { _, err := b.Restore(ctx, saved); return err }},
		{"hibernate", func(ctx context.Context) error { _, err := b.Hibernate(ctx); return err }},
		{"destroy", b.Destroy},
	}
	lines := 0
	for _, op := range operations {
		var span time.Duration // how long the operation takes; the first round measures it
		for round := range rounds + 1 {
			lines++
			b.want("echo line >>/data/log; wc -l </data/log", fmt.Sprint(lines))
			start, done := time.Now(), make(chan error, 1)
			go func() { done <- op.run(s.ctx()) }()
			if round == 0 {
				must(t, <-done)
				span = time.Since(start)
			} else {
				time.Sleep(time.Duration(random.Float64() * float64(span)))
				s.Kill()
				t.Logf("killed %v into %s: %v", time.Since(start).Round(time.Millisecond), op.name, <-done)
				s.Restart()
			}
			s.wantNoLeaks()
			switch strings.Join(s.names(), " ") {
			case "":
				s.createMounting("m", writes("data", "/data"))
			case "copy m":
				s.box("copy").want("wc -l </data/log", fmt.Sprint(lines))
				must(t, s.box("copy").Destroy(s.ctx()))
				must(t, s.Client.DeleteVolume(s.ctx(), "data-copy"))
			}
			s.wantVolumes("data")
			wantRefusal(t, s.tryMounting("rival", writes("data", "/data")), client.ErrConflict, `"m" is its writer`)
		}
	}
	b.want("wc -l </data/log", fmt.Sprint(lines))
}
