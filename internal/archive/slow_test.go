//go:build slow

package archive_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/devhost/postgres"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/store"
)

func TestSlowCollectionsAmongPutsOnPostgreSQL(t *testing.T) {
	database, err := postgres.Start(postgres.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, database.Close()) })
	url, err := database.NewDatabase()
	must(t, err)
	var nodes []*site
	for n := range 3 {
		db, err := store.OpenPostgres(t.Context(), url, fmt.Sprint("node", n))
		must(t, err)
		t.Cleanup(func() { must(t, db.Close()) })
		if n == 0 {
			nodes = append(nodes, siteWith(t, db))
			continue
		}
		node := *nodes[0]
		node.db = db
		nodes = append(nodes, node.otherNode())
	}
	collectAmongPuts(t, nodes, 12)

	s := nodes[0]
	stored, _ := s.put(t, fileOf(t, noise(9, block)), archive.Base{})
	_, data, err := s.Objects(s.ctx, stored.Ref)
	must(t, err)
	s.harm(t, "flipped", data[0], "")
	_, err = s.Verify(s.ctx, []archive.Ref{stored.Ref}, true)
	must(t, err)
	nodes[1].put(t, stored.Path, stored)
	s.wantWhole(t, stored, archive.Base{})
}

func TestSlowOverwritesStayCompact(t *testing.T) { incrementsStayCompact(t, 2*mib, 40, 30) }

// incrementsStayCompact puts a file after each round of writes of one block.
func incrementsStayCompact(t *testing.T, size, writes, rounds int) {
	s, random := newSite(t), rand.New(rand.NewPCG(1, 2))
	f := create(t, roosttest.Pool(t).Path(disk.Disks, "live"))
	defer f.Close()
	write(t, f, 0, noise(0, size))
	base, _ := s.put(t, reflink(t, f, f.Name()+"-first"), archive.Base{})
	var total archive.Stats
	for round := range rounds {
		for i := range writes {
			write(t, f, int64(random.IntN(size/block)*block), noise(1+round*writes+i, block))
		}
		next, stats := s.put(t, reflink(t, f, fmt.Sprint(f.Name(), round)), base)
		must(t, os.Remove(base.Path))
		base, total = next, total.Add(stats)
	}
	s.wantWhole(t, base, archive.Base{})
	report, err := s.Verify(s.ctx, []archive.Ref{base.Ref}, false)
	if must(t, err); report.Chunks > archive.ManyChunks+5 || report.Bytes > int64(2*size) {
		t.Errorf("%d bytes are kept as %+v", size, report)
	}
	if changed := int64(rounds * writes * block); total.Sent > 3*changed {
		t.Errorf("%d changed bytes took %+v", changed, total)
	}
}
