package disk_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/roosttest"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// mount mounts a disk over an empty base until the test ends.
func mount(t *testing.T, pool *disk.Pool, id string) disk.Overlay {
	t.Helper()
	base, o := t.TempDir(), disk.Overlay(t.TempDir())
	t.Cleanup(func() { must(t, o.Unmount()) })
	must(t, o.Mount(t.Context(), base, pool.Path(disk.Disks, id)))
	return o
}

func put(o disk.Overlay, name string, data []byte) error {
	return os.WriteFile(filepath.Join(o.Root(), name), data, 0o600)
}

func wantFile(t *testing.T, path string, want []byte) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s holds %.20q, %v; want %.20q", path, got, err, want)
	}
}

func space(t *testing.T, pool *disk.Pool) (size, free int64) {
	t.Helper()
	var st unix.Statfs_t
	must(t, unix.Statfs(pool.Path(disk.Disks, ""), &st))
	return int64(st.Blocks) * st.Bsize, int64(st.Bavail) * st.Bsize
}

func TestClonesShareBlocksAndDiverge(t *testing.T) {
	pool := roosttest.Pool(t)
	must(t, pool.NewDisk(t.Context(), "source", 100<<30))
	source, big := mount(t, pool, "source"), make([]byte, 32<<20)
	rand.Read(big)
	must(t, put(source, "big", big), put(source, "note", []byte("unsynced")))

	must(t, source.Frozen(func() error {
		_, before := space(t, pool)
		err := pool.CloneDisk("source", "copy")
		if _, after := space(t, pool); before-after > 4<<20 {
			t.Errorf("the clone took %d bytes", before-after)
		}
		return err
	}))
	clone := mount(t, pool, "copy")
	wantFile(t, clone.Root()+"/note", []byte("unsynced"))
	must(t, put(source, "note", []byte("source")), os.Remove(source.Root()+"/big"), put(clone, "note", []byte("copy")))
	if err := pool.CloneDisk("source", "copy"); !errors.Is(err, os.ErrExist) {
		t.Errorf("a clone onto a disk that exists: %v", err)
	}

	must(t, source.Unmount(), clone.Unmount()) // so that the reads below come from the pool
	source, clone = mount(t, pool, "source"), mount(t, pool, "copy")
	wantFile(t, source.Root()+"/note", []byte("source"))
	wantFile(t, clone.Root()+"/note", []byte("copy"))
	wantFile(t, clone.Root()+"/big", big)
}

func TestDiskCannotBeMountedTwice(t *testing.T) {
	pool := roosttest.Pool(t)
	must(t, pool.NewDisk(t.Context(), "a", 128<<20))
	first := mount(t, pool, "a")

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	second := disk.Overlay(t.TempDir())
	if err := second.Mount(ctx, t.TempDir(), pool.Path(disk.Disks, "a")); err == nil || !strings.Contains(err.Error(), "still in use") {
		t.Errorf("the second mount: %v", err)
	}
	must(t, second.Unmount(), put(first, "note", []byte("kept")), first.Unmount())
	wantFile(t, mount(t, pool, "a").Root()+"/note", []byte("kept"))
}

func TestPoolGrowsAndIsNeverSparse(t *testing.T) {
	data := roosttest.DataDir(t)
	// A small pool with holes in it, as copying a data directory leaves.
	must(t, os.WriteFile(data.PoolFile(), nil, 0o600), os.Truncate(data.PoolFile(), 512<<20),
		exec.Command("mkfs.xfs", "-q", "-m", "reflink=1", "-s", "size=4096", data.PoolFile()).Run())
	pool, err := disk.OpenPool(t.Context(), data.Pool(), data.PoolFile())
	must(t, err)
	t.Cleanup(func() { must(t, pool.Unmount(context.Background())) })
	wantAllocated(t, data.PoolFile())
	must(t, os.WriteFile(pool.Path(disk.Disks, "a"), []byte("kept"), 0o600))

	const want = 1 << 30
	reported, err := pool.MakeRoom(t.Context(), want)
	if _, free := space(t, pool); err != nil || reported < want || free < want {
		t.Errorf("%d bytes are free, and MakeRoom says %d, %v", free, reported, err)
	}
	wantAllocated(t, data.PoolFile())

	must(t, pool.Unmount(t.Context()), devserver.CheckReleased(data))
	_, err = disk.OpenPool(t.Context(), data.Pool(), data.PoolFile())
	must(t, err)
	if size, _ := space(t, pool); size < want {
		t.Errorf("reopened, the pool has %d bytes", size)
	}
	wantFile(t, pool.Path(disk.Disks, "a"), []byte("kept"))
}

func wantAllocated(t *testing.T, path string) {
	t.Helper()
	var st unix.Stat_t
	if must(t, unix.Stat(path, &st)); st.Blocks*512 < st.Size {
		t.Errorf("%s has %d of its %d bytes allocated", path, st.Blocks*512, st.Size)
	}
}

func TestPoolFileOnlyWithoutReflinks(t *testing.T) {
	data := roosttest.DataDir(t)
	reflinks := disk.CanReflink(string(data))
	outer, err := disk.OpenPool(t.Context(), data.Pool(), data.PoolFile())
	must(t, err)
	t.Cleanup(func() { must(t, outer.Unmount(context.Background())) })
	if !reflinks {
		wantAllocated(t, data.PoolFile())
	}

	// Either way, a data directory inside that pool is on a filesystem that can.
	inner := datadir.Dir(outer.Path(disk.Runtimes, "data"))
	pool, err := disk.OpenPool(t.Context(), inner.Pool(), inner.PoolFile())
	must(t, err)
	must(t, pool.NewDisk(t.Context(), "a", 128<<20), pool.CloneDisk("a", "b"), pool.Unmount(t.Context()))
	if _, err := os.Stat(inner.PoolFile()); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the pool's file: %v", err)
	}
	if ids, err := pool.List(disk.Disks); err != nil || !slices.Equal(ids, []string{"a", "b"}) {
		t.Errorf("the disks are %v, %v", ids, err)
	}
}

func TestSweepKeepsOnlyWhatIsNamed(t *testing.T) {
	pool := roosttest.Pool(t)
	must(t, os.Mkdir(pool.Path(disk.Snapshots, "orphan"), 0o700),
		os.WriteFile(pool.Path(disk.Snapshots, "orphan/memory"), []byte("pages"), 0o600),
		pool.LinkSnapshot("orphan", "kept"),
		os.WriteFile(pool.Path(disk.Disks, "other"), nil, 0o600))

	must(t, pool.Sweep(disk.Snapshots, map[string]bool{"kept": true, "gone": true}), pool.Remove(disk.Snapshots, ""))
	if ids, err := pool.List(disk.Snapshots); err != nil || !slices.Equal(ids, []string{"kept"}) {
		t.Errorf("the snapshots are %v, %v", ids, err)
	}
	wantFile(t, pool.Path(disk.Snapshots, "kept/memory"), []byte("pages"))
	wantFile(t, pool.Path(disk.Disks, "other"), nil)
}

func TestDisksOfEveryFormatGrow(t *testing.T) {
	pool, ctx := roosttest.Pool(t), t.Context()
	must(t, pool.NewDisk(ctx, "new", 128<<20), pool.NewDisk(ctx, "old", 128<<20))
	tree := t.TempDir()
	must(t, os.Mkdir(tree+"/upper", 0o755), os.Mkdir(tree+"/work", 0o700),
		// As the first release formatted them.
		exec.Command("mkfs.ext4", "-qF", "-T", "default", "-b", "4096", "-m", "0", "-O", "sparse_super2,^resize_inode", "-J", "size=8",
			"-E", "num_backup_sb=0,packed_meta_blocks=1,lazy_itable_init=1,lazy_journal_init=1", "-d", tree, pool.Path(disk.Disks, "old")).Run())
	data := make([]byte, 64<<20)
	rand.Read(data)
	for _, id := range []string{"new", "old"} {
		if grows, err := pool.GrowsMounted(id); err != nil || grows != (id == "new") {
			t.Errorf("GrowsMounted(%s) = %v, %v", id, grows, err)
		}
		// The clone has a journal to replay, as after a power cut.
		o, cut := mount(t, pool, id), id+"-cut"
		must(t, put(o, "data", data), o.Sync(), pool.CloneDisk(id, cut), pool.GrowDisk(ctx, cut, 64<<30))
		grown := mount(t, pool, cut)
		wantFile(t, filepath.Join(grown.Root(), "data"), data)
		var st unix.Statfs_t
		if must(t, unix.Statfs(grown.Root(), &st)); int64(st.Blocks)*st.Bsize < 56<<30 {
			t.Errorf("%s has grown to %d bytes", id, int64(st.Blocks)*st.Bsize)
		}
	}
}

func TestAFailedGrowthLeavesTheDisk(t *testing.T) {
	pool, junk := roosttest.Pool(t), bytes.Repeat([]byte("no filesystem"), 1<<16)
	must(t, os.WriteFile(pool.Path(disk.Disks, "junk"), junk, 0o600))
	if err := pool.GrowDisk(t.Context(), "junk", 1<<30); err == nil {
		t.Error("it grew")
	}
	wantFile(t, pool.Path(disk.Disks, "junk"), junk)
	if ids, err := pool.List(disk.Disks); err != nil || len(ids) != 1 {
		t.Errorf("the pool holds %q, %v", ids, err)
	}
}

// Growing needs a capability that the host may withhold. Without it the disk must
// stay as it was.
func TestAMountedDiskGrowsWhereTheHostAllows(t *testing.T) {
	pool := roosttest.Pool(t)
	must(t, pool.NewDisk(t.Context(), "disk", 128<<20))
	o := mount(t, pool, "disk")
	must(t, put(o, "note", []byte("kept")), pool.Extend("disk", 64<<30))
	var capabilities [2]unix.CapUserData
	must(t, unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0]))
	allowed := capabilities[0].Effective&(1<<unix.CAP_SYS_RESOURCE) != 0

	err := o.Grow(64 << 30)
	var st unix.Statfs_t
	must(t, unix.Statfs(o.Root(), &st))
	if grown := int64(st.Blocks)*st.Bsize > 56<<30; grown != allowed || (err == nil) != allowed {
		t.Errorf("allowed is %v, but grown is %v and the error %v", allowed, grown, err)
	}
	wantFile(t, filepath.Join(o.Root(), "note"), []byte("kept"))
}
