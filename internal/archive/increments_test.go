package archive_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestInAPool(t *testing.T) {
	pool := roosttest.Pool(t)
	for name, test := range map[string]func(*testing.T, *site, *disk.Pool){
		"OnlyChangesAreReadSentAndFetched": onlyChangesMove,
		"Directories":                      directories,
		"RandomHistories":                  func(t *testing.T, s *site, pool *disk.Pool) { randomHistories(t, s, pool, 5) },
	} {
		t.Run(name, func(t *testing.T) { test(t, newSite(t), pool) })
	}
}

func onlyChangesMove(t *testing.T, s *site, pool *disk.Pool) {
	path := func(id string) string { return pool.Path(disk.Disks, id) }
	f := create(t, path("live"))
	defer f.Close()
	must(t, f.Truncate(100<<30))
	write(t, f, region-8*mib, noise(1, 16*mib))
	write(t, f, 1<<30, make([]byte, mib))
	write(t, f, 100<<30-1, []byte{1})
	first, _ := s.put(t, reflink(t, f, path("first")), archive.Base{})
	if size, err := s.Size(s.ctx, first.Ref); err != nil || size != (archive.Size{Length: 100 << 30, Data: 16*mib + block}) {
		t.Errorf("the size is %+v, %v", size, err)
	}
	if same, stats := s.put(t, reflink(t, f, path("same")), first); same.Ref != first.Ref || stats != (archive.Stats{}) {
		t.Errorf("an unchanged disk took %+v", stats)
	}

	const changed = 64 * block
	for i := range changed / block {
		write(t, f, int64(region-8*mib+i*mib/4), noise(2+i, block))
	}
	// Not a reflink, whose making would write the changes back.
	second, stats := s.put(t, f.Name(), first)
	if stats.Sent > changed+4*block || stats.Read > 3*changed {
		t.Errorf("%d changed bytes took %+v", changed, stats)
	}
	if stats := s.wantWhole(t, second, first); stats.Read > changed+block {
		t.Errorf("fetching them took %+v", stats)
	}
	got, err := pool.Blocks(disk.Disks, "live.got")
	base, baseErr := pool.Blocks(disk.Disks, "first")
	if own := disk.Exclusive([]disk.Blocks{got, base})[0]; errors.Join(err, baseErr) != nil || own != changed {
		t.Errorf("the fetched file has %d bytes of its own, %v, %v", own, err, baseErr)
	}
	s.wantWhole(t, second, archive.Base{})
	if got, err = pool.Blocks(disk.Disks, "live.got"); err != nil || got.Bytes() != 16*mib+block {
		t.Errorf("the fetched file takes %d bytes, %v", got.Bytes(), err)
	}

	// Where the base's map is damaged, its blocks are not trusted.
	pages, _, err := s.Objects(s.ctx, second.Ref)
	must(t, err)
	for _, page := range pages {
		s.harm(t, "flipped", page, "")
	}
	other := create(t, path("other"))
	defer other.Close()
	write(t, other, region, noise(99, block))
	third, _ := s.put(t, other.Name(), archive.Base{})
	s.wantWhole(t, third, second)
}

func directories(t *testing.T, s *site, pool *disk.Pool) {
	path := func(names ...string) string { return pool.Path(disk.Snapshots, filepath.Join(names...)) }
	must(t, os.Mkdir(path("a"), 0o700), os.WriteFile(path("a", "memory"), noise(1, 2*mib), 0o600), os.WriteFile(path("a", "empty"), nil, 0o400),
		pool.LinkSnapshot("a", "b"), os.WriteFile(path("b", "new"), []byte("text"), 0o600))
	h := s.begin(t)
	defer h.Release()
	a, _, err := h.PutDir(s.ctx, path("a"), archive.Base{})
	must(t, err)
	base := archive.Base{Path: path("a"), Ref: a}
	b, put, err := h.PutDir(s.ctx, path("b"), base)
	must(t, err)
	got, err := s.GetDir(s.ctx, b, path("got"), base)
	if must(t, err); put.Read > block || got.Read > block {
		t.Errorf("one small file took %+v to put and %+v to get", put, got)
	}
	_, err = s.GetDir(s.ctx, b, path("fresh"), archive.Base{})
	must(t, err)
	for _, name := range []string{"memory", "empty", "new"} {
		wantSame(t, path("got", name), path("b", name))
		wantSame(t, path("fresh", name), path("b", name))
	}
	if info, err := os.Stat(path("got", "empty")); err != nil || info.Mode() != 0o400 {
		t.Errorf("the file is %v, %v", info, err)
	}
	if size, err := s.Size(s.ctx, b); err != nil || size.Length != 2*mib+4 {
		t.Errorf("the size is %+v, %v", size, err)
	}
	must(t, os.Symlink("new", path("b", "link")))
	if _, _, err := h.PutDir(s.ctx, path("b"), base); err == nil {
		t.Error("a link was followed or left out")
	}
}

func randomHistories(t *testing.T, s *site, pool *disk.Pool, checks int) {
	if f := flag.Lookup("rapid.checks"); f.Value.String() == f.DefValue {
		must(t, f.Value.Set(fmt.Sprint(checks)))
		defer func() { must(t, f.Value.Set(f.DefValue)) }()
	}
	// Offsets crowd around the edges of blocks, windows and regions.
	offsets := rapid.Custom(func(t *rapid.T) int64 {
		near := rapid.SampledFrom([]int64{0, region - mib, 2*region - block}).Draw(t, "near")
		return near + block*rapid.Int64Range(0, 400).Draw(t, "block") + rapid.SampledFrom([]int64{0, 0, 1, block - 1}).Draw(t, "byte")
	})
	lengths := rapid.SampledFrom([]int{1, block, 3*block + 1, 70 * block, mib + block})
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(pool.Path(disk.Disks, ""), "")
		must(t, err)
		defer os.RemoveAll(dir)
		f := create(t, filepath.Join(dir, "live"))
		defer f.Close()
		stored, seed := []archive.Base{{}}, 0
		pick := func(t *rapid.T) archive.Base {
			return stored[len(stored)-1-rapid.IntRange(0, len(stored)-1).Draw(t, "back")]
		}
		allocate := func(mode uint32) func(*rapid.T) {
			return func(t *rapid.T) {
				must(t, unix.Fallocate(int(f.Fd()), mode, offsets.Draw(t, "at"), int64(lengths.Draw(t, "length"))))
			}
		}
		change := func(t *rapid.T) {
			seed++
			write(t, f, offsets.Draw(t, "at"), noise(seed, lengths.Draw(t, "length")))
		}
		backUp := func(t *rapid.T) {
			next, _ := s.put(t, reflink(t, f, filepath.Join(dir, fmt.Sprint(len(stored)))), pick(t))
			s.wantWhole(t, next, pick(t))
			stored = append(stored, next)
		}
		t.Repeat(map[string]func(*rapid.T){
			"write":       change,
			"write again": change,
			"write zeros": func(t *rapid.T) { write(t, f, offsets.Draw(t, "at"), make([]byte, lengths.Draw(t, "length"))) },
			"punch":       allocate(unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE),
			"allocate":    allocate(0),
			"truncate":    func(t *rapid.T) { must(t, f.Truncate(offsets.Draw(t, "size"))) },
			"back up":     backUp,
			"restore": func(t *rapid.T) {
				from, err := os.Open(pick(t).Path + ".got")
				if err != nil {
					t.Skip()
				}
				must(t, f.Truncate(0), unix.IoctlFileClone(int(f.Fd()), int(from.Fd())), from.Close())
			},
		})
		backUp(t)
		last := stored[len(stored)-1]
		s.collect(t, last.Ref)
		s.wantWhole(t, last, archive.Base{})
	})
}
