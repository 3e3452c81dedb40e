//go:build slow && soak

package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSoakVolumesSurviveTheServersDeathOnVM(t *testing.T) {
	on(t, "vm", func(t *testing.T, s *site) { killAmidVolumes(t, s, 1) })
}

// The two boundaries take turns, since each counts the whole host's unwritten data.
func TestSoakAFullHostPausesTheWriterOfAVolume(t *testing.T) {
	for _, isolation := range []string{"gvisor", "vm"} {
		t.Run(isolation, func(t *testing.T) {
			dir, ballast := smallHost(t)
			s := newSite(t, roosttest.Options{Isolation: isolation, Data: dir})
			_, err := s.Client.CreateVolume(s.ctx(), "data", client.VolumeOptions{})
			must(t, err)
			writer := s.createMounting("writer", writes("data", "/data"))
			const mebibytes = 4200 // more than the pool holds until it grows
			id := writer.detach(fmt.Sprintf("dd if=/dev/zero of=/data/big bs=4M count=%d oflag=direct conv=fsync status=none", mebibytes/4))
			writer.awaitStarved()
			_, err = s.Client.CreateVolume(s.ctx(), "more", client.VolumeOptions{})
			wantRefusal(t, err, client.ErrNoSpace, "free space on the host")

			must(t, os.Remove(ballast))
			writer.awaitState(client.Running)
			if out, err := writer.Attach(writer.ctx(), id).CombinedOutput(); err != nil {
				t.Fatalf("the writer failed: %v, %s", err, out)
			}
			writer.want("stat -c %s /data/big", fmt.Sprint(mebibytes<<20))
		})
	}
}

func TestSoakAVolumeOutlivesItsMachinesOnVM(t *testing.T) {
	on(t, "vm", testAVolumeOutlivesItsMachines)
}

func TestSoakVolumesInForksAndRestoresOnVM(t *testing.T) {
	on(t, "vm", testVolumesInForksAndRestores)
}

func TestSoakATemplatesMemoryNeverMeetsAVolumeOnVM(t *testing.T) {
	on(t, "vm", testATemplatesMemoryNeverMeetsAVolume)
}

func TestSoakAReaderGetsWhatACrashedWriterSyncedOnVM(t *testing.T) {
	on(t, "vm", testAReaderGetsWhatACrashedWriterSynced)
}
