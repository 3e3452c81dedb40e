//go:build soak

package e2e

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSoakAVMMoves(t *testing.T) {
	t.Parallel()
	f := fleetOf(t, startPair(t, "vm"), 0)
	b := f.createOn("n2", "counter", f.volumeOn("n2", "files"))
	b.startCount()
	b.sh("echo unsynced >/data/note")
	for _, node := range []string{"n3", "n2"} {
		b.moveTo(node, client.Running)
		f.wantOnlyOn(b, node)
		f.wantCounting(b)
	}
	b.restart()
	b.want("cat /data/note", "unsynced")
}

// The seed picks the faults and their moments, and the host's timing does the rest.
func TestSoakMovesOutlastRandomFaults(t *testing.T) {
	t.Parallel()
	f, random := fleetOf(t, startPair(t, "gvisor"), 0), rand.New(rand.NewPCG(*seed, 0))
	b := f.createOn("n2", "tough", f.volumeOn("n2", "files"))
	b.startCount()
	began := time.Now()
	b.moveTo("n3", client.Running)
	took, rounds := time.Since(began), 60
	if testing.Short() {
		rounds = 6
	}
	for round := range rounds {
		sum := f.repeat(b, "head -c 1000000 /dev/urandom | tee /data/noise | md5sum; sync /data/noise")
		f.breakMove(b, func(from, to *roosttest.Node, ended <-chan struct{}) {
			harm, moment := random.IntN(5), time.Duration(random.Float64()*float64(took))
			t.Logf("round %d: harm %d after %v", round, harm, moment)
			time.Sleep(moment)
			switch harm {
			case 0:
				from.Kill()
			case 1:
				to.Kill()
			case 2:
				from.Kill()
				to.Kill()
			case 3:
				must(t, f.c.RestartPostgres())
			default:
				f.c.Store.Crash()
				<-ended
				must(t, f.c.Store.Resume())
			}
		})
		if got := f.repeat(b, "md5sum </data/noise"); got != sum {
			t.Fatalf("the volume has %s, and had %s", got, sum)
		}
	}
}
