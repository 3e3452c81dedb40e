package vm_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/driver/vm"
	"github.com/roostvm/roost/internal/roosttest"
)

// The test's own process plays QEMU's part.
func TestSaveMemory(t *testing.T) {
	const page, size = 4096, 72 << 20
	pool := roosttest.Pool(t).Path(disk.Snapshots, "")
	random := rand.New(rand.NewPCG(1, 2))
	base := filepath.Join(pool, "memory")
	check(t, errors.Join(os.WriteFile(base, nil, 0o600), os.Truncate(base, size)))

	for _, name := range []string{"1", "2", "3"} {
		file, err := os.Open(base)
		check(t, err)
		memory, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
		check(t, errors.Join(err, file.Close()))
		for range 60 {
			run := memory[random.IntN(size/page)*page:]
			run = run[:min(len(run), (1+random.IntN(300))*page)]
			copy(run, bytes.Repeat([]byte{byte(random.IntN(2) * (1 + random.IntN(255)))}, len(run)))
		}
		memory[size-1]++
		dest := filepath.Join(pool, name)
		check(t, vm.NewMirror(os.Getpid(), 0, pool).Save(t.Context(), dest))
		saved, err := os.ReadFile(dest)
		check(t, err)
		if !bytes.Equal(saved, memory) {
			t.Fatalf("generation %s differs from the memory", name)
		}
		if name == "1" {
			wantOnlyData(t, dest, saved)
		}
		check(t, unix.Munmap(memory))
		check(t, os.Rename(dest, base))
	}
}

// wantOnlyData checks that the zero pages of a file are holes.
func wantOnlyData(t *testing.T, path string, contents []byte) {
	t.Helper()
	file, err := os.Open(path)
	check(t, err)
	defer file.Close()
	check(t, file.Sync())
	zeros := make([]byte, 4096)
	for offset := 0; offset < len(contents); offset += len(zeros) {
		hole, err := file.Seek(int64(offset), unix.SEEK_HOLE)
		check(t, err)
		if bytes.HasPrefix(contents[offset:], zeros) && hole != int64(offset) {
			t.Fatalf("the zero page at %d was written", offset)
		}
	}
}
