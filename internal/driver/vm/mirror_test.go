package vm_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/driver/drivertest"
	"github.com/roostvm/roost/internal/driver/vm"
	"github.com/roostvm/roost/internal/roosttest"
)

// hostTracksWrites goes by the version, so that a fault in the driver's own detection shows.
func hostTracksWrites(t *testing.T) bool {
	t.Helper()
	var name unix.Utsname
	check(t, unix.Uname(&name))
	var major, minor int
	_, err := fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	check(t, err)
	return major > 6 || major == 6 && minor >= 7
}

// bytesWrittenBy counts what this process hands to the kernel during f.
func bytesWrittenBy(t *testing.T, f func()) int64 {
	t.Helper()
	count := func() (written int64) {
		text, err := os.ReadFile("/proc/self/io")
		check(t, err)
		_, err = fmt.Sscanf(string(text), "rchar: %d\nwchar: %d", new(int64), &written)
		check(t, err)
		return written
	}
	before := count()
	f()
	return count() - before
}

// The test's own process plays QEMU's part.
func TestLaterSnapshots(t *testing.T) {
	const userModeOnly = 1
	pool := roosttest.Pool(t)
	uffd, _, errno := unix.Syscall(unix.SYS_USERFAULTFD, unix.O_CLOEXEC|userModeOnly, 0, 0)
	if errno != 0 {
		uffd = 0
	} else {
		defer unix.Close(int(uffd))
	}
	other, err := os.Open(os.DevNull)
	check(t, err)
	defer other.Close()
	for name, tracker := range map[string]int{"tracked": int(uffd), "untracked": 0, "not a tracker": int(other.Fd())} {
		t.Run(name, func(t *testing.T) {
			laterSnapshots(t, pool.Path(disk.Runtimes, name), tracker, name == "tracked" && hostTracksWrites(t))
		})
	}
}

func laterSnapshots(t *testing.T, dir string, tracker int, tracked bool) {
	const page, size = 4096, 40 << 20
	base := filepath.Join(dir, "memory")
	check(t, errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(base, bytes.Repeat([]byte{7}, size/4), 0o600), os.Truncate(base, size)))
	file, err := os.Open(base)
	check(t, err)
	defer file.Close()
	memory, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
	check(t, err)
	defer func() { check(t, unix.Munmap(memory)) }()
	noise, err := os.Open("/dev/urandom")
	check(t, err)
	defer noise.Close()

	random := rand.New(rand.NewPCG(3, 4))
	scribble := func(pages int) {
		for range pages {
			switch p := memory[random.IntN(size/page)*page:][:page]; random.IntN(3) {
			case 0:
				clear(p)
			case 1:
				p[random.IntN(page)]++
			default: // the kernel writes, as in QEMU's disk I/O
				if _, err := unix.Read(int(noise.Fd()), p); err != nil {
					t.Error(err)
				}
			}
		}
	}
	mirror := vm.NewMirror(os.Getpid(), tracker, dir)
	sums := map[string]uint32{}
	save := func(name string) (written int64) {
		t.Helper()
		dest := filepath.Join(dir, name)
		sums[dest] = crc32.ChecksumIEEE(memory)
		return bytesWrittenBy(t, func() { check(t, mirror.Save(t.Context(), dest)) })
	}

	scribble(6000)
	save("first")
	scribble(10)
	if written := save("few changes"); tracked && written > 20*page {
		t.Errorf("%d bytes were written for 10 changed pages", written)
	}
	scribble(6000)
	check(t, mirror.Precopy(t.Context()))
	if written := save("copied ahead"); tracked && written > 10*page {
		t.Errorf("%d bytes were left for the pause", written)
	}

	for round := range 3 {
		var enough atomic.Bool
		var writer sync.WaitGroup
		writer.Go(func() {
			for !enough.Load() {
				scribble(1)
			}
		})
		err := mirror.Precopy(t.Context())
		enough.Store(true)
		writer.Wait()
		check(t, err)
		save(fmt.Sprint("busy ", round))
	}

	scribble(500)
	_ = unix.Madvise(memory, unix.MADV_PAGEOUT) // moves written pages only on a host with swap
	scribble(500)
	save("paged out")

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	scribble(500)
	if mirror.Save(t.Context(), filepath.Join(dir, "missing", "dest")) == nil || mirror.Save(cancelled, filepath.Join(dir, "never")) == nil {
		t.Error("a save that could not succeed did")
	}
	scribble(500)
	save("after failures")

	if shed := mirror.Shed(); tracked && !shed || mirror.Shed() {
		t.Errorf("the first shedding gave %v, or the second found more", shed)
	}
	scribble(500)
	save("after shedding")

	// A server dies with pages protected, and another takes over.
	scribble(500)
	check(t, mirror.Precopy(t.Context()))
	dead := mirror
	mirror = vm.NewMirror(os.Getpid(), tracker, dir)
	save("adopted")
	scribble(10)
	if written := save("adopted, few changes"); tracked && written > 20*page {
		t.Errorf("%d bytes were written for 10 changed pages after adoption", written)
	}

	check(t, errors.Join(mirror.Close(), dead.Close()))
	for path, want := range sums {
		saved, err := os.ReadFile(path)
		check(t, err)
		if crc32.ChecksumIEEE(saved) != want {
			t.Errorf("%q differs from the memory as it was", filepath.Base(path))
		}
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) != len(sums)+1 {
		t.Errorf("want only the base and the snapshots, got %v, %v", left, err)
	}
}

// laterSnapshotsAreExact has processors and a block device write to the memory, and
// compares each snapshot with all that QEMU has.
func laterSnapshotsAreExact(t *testing.T, h *drivertest.Host) {
	const ballast = 64 << 20
	m := h.Running(t)
	const sum = "cksum /dev/shm/ballast"
	want := m.Run(fmt.Sprintf("yes | head -c %d >/dev/shm/ballast && %s", ballast, sum))
	m.Detach("while :; do head -c 64K /dev/urandom >/dev/shm/noise; done")
	m.Detach("while :; do sudo dd if=/dev/vda of=/dev/null bs=1M count=32 iflag=direct; done")
	for round := range 4 {
		if round == 2 {
			check(t, m.Instance.Close())
			adopted, err := h.Driver.Adopt(t.Context(), m.Spec)
			check(t, err)
			m.Instance = adopted
		}
		m.Run("sleep 0.2")
		dir, err := os.MkdirTemp(filepath.Dir(h.Booted().Dir), "")
		check(t, err)
		check(t, m.Instance.(driver.Precopier).Precopy(t.Context()))
		m.Pause()
		written := bytesWrittenBy(t, func() { check(t, m.Instance.Snapshot(t.Context(), dir)) })
		if round%2 == 1 && hostTracksWrites(t) && written >= ballast {
			t.Errorf("snapshot %d wrote %d bytes, and so the unchanged ones too", round, written)
		}
		wantSameAsRAM(t, m, filepath.Join(dir, "memory"))
		m.Resume()
		check(t, os.RemoveAll(dir))
	}
	h.Copy(t, m.Snapshot()).Want(sum, want)
}

func wantSameAsRAM(t *testing.T, m *drivertest.Machine, path string) {
	t.Helper()
	address, err := vm.RAMAddress(m.Instance)
	check(t, err)
	live, err := os.Open(fmt.Sprintf("/proc/%d/mem", m.Instance.PID()))
	check(t, err)
	defer live.Close()
	saved, err := os.Open(path)
	check(t, err)
	defer saved.Close()
	got, want := make([]byte, 1<<20), make([]byte, 1<<20)
	for offset := int64(0); offset < m.Spec.MemoryBytes; offset += int64(len(got)) {
		_, savedErr := saved.ReadAt(got, offset)
		_, liveErr := live.ReadAt(want, address+offset)
		check(t, errors.Join(savedErr, liveErr))
		if !bytes.Equal(got, want) {
			t.Fatalf("the snapshot differs from the guest's memory in the MiB at %#x", offset)
		}
	}
}
