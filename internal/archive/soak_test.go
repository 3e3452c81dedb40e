//go:build slow && soak

package archive_test

import (
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSoakRandomHistories(t *testing.T) { randomHistories(t, newSite(t), roosttest.Pool(t), 200) }

func TestSoakManyIncrementsStayCompact(t *testing.T) {
	incrementsStayCompact(t, 8*mib, 1, 2*archive.ManyChunks)
	incrementsStayCompact(t, 2*mib, 40, 100)
}

// TestSoakTenMiBOfTwoGB logs the figures of docs/backup-format.md.
func TestSoakTenMiBOfTwoGB(t *testing.T) {
	const data, changed = 2_000 * mib, 10 * mib
	s, pool, random := newSite(t), roosttest.Pool(t), rand.New(rand.NewPCG(1, 2))
	f := create(t, pool.Path(disk.Disks, "live"))
	defer f.Close()
	must(t, f.Truncate(100<<30))
	for i := range data / mib {
		write(t, f, int64(i)*mib, noise(i, mib))
	}
	var base archive.Base
	backUp := func(name string, limit int64) {
		path := reflink(t, f, pool.Path(disk.Disks, name))
		before, start := s.proxy.Counts(), time.Now()
		next, stats := s.put(t, path, base)
		took, after := time.Since(start), s.proxy.Counts()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		sent := after.Sent - before.Sent
		t.Logf("%s: %v, read %.1f MiB, sent %.1f MiB in %d requests, heap at most %d MiB",
			name, took.Round(time.Millisecond), float64(stats.Read)/mib, float64(sent)/mib, after.Requests-before.Requests, memory.HeapSys/mib)
		if base = next; sent > limit {
			t.Errorf("%s sent %d bytes", name, sent)
		}
	}
	backUp("first", data+data/100)
	first := base
	write(t, f, 1000*mib+block, noise(data/mib, changed))
	backUp("together", 3*changed)
	for i := range changed / block {
		write(t, f, int64(random.IntN(data/block))*block, noise(data/mib+1+i, block))
	}
	backUp("scattered", 3*changed)
	s.wantWhole(t, base, first)
}
