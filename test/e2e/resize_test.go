package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func (b box) resize(to client.Size) client.MachineInfo {
	b.t.Helper()
	info, err := b.Resize(b.ctx(), to)
	must(b.t, err)
	return info
}

func (b box) wantDiskMiB(low, high int) {
	b.t.Helper()
	if got := b.number("df -m --output=size / | tail -1"); got < low || got > high {
		b.t.Fatalf("%s has a disk of %d MiB, want %d to %d", b.Name(), got, low, high)
	}
}

func wantStatus(t *testing.T, err error, status int) {
	t.Helper()
	if e, ok := errors.AsType[*client.Error](err); !ok || e.StatusCode != status {
		t.Fatalf("got %v, want status %d", err, status)
	}
}

func TestResize(t *testing.T) {
	on(t, "gvisor", testResize)
}

func testResize(t *testing.T, s *site) {
	b := s.createWith("web", client.MachineOptions{CPUs: 1, MemoryBytes: 256 << 20, DiskBytes: 256 << 20})
	b.sh("echo kept >note")
	b.startWitness("secret")
	small := b.checkpoint(client.CheckpointOptions{Memory: true})

	for _, bad := range []client.Size{{}, {DiskBytes: 128 << 20, CPUs: 2}, {CPUs: -1}, {MemoryBytes: 1 << 20}, {MemoryBytes: 1 << 60}} {
		_, err := b.Resize(b.ctx(), bad)
		wantStatus(t, err, http.StatusBadRequest)
	}
	if info := b.info(); info.CPUs != 1 || info.Pending != (client.Size{}) {
		t.Fatalf("refused resizes left %+v", info)
	}

	b.hibernate()
	info := b.resize(client.Size{CPUs: 2, MemoryBytes: 1 << 30, DiskBytes: 1 << 30})
	b.want(askWitness, "secret 1")
	if s.vm && (info.Pending != client.Size{CPUs: 2, MemoryBytes: 1 << 30} || info.MemoryBytes != 256<<20) ||
		!s.vm && (info.CPUs != 2 || info.MemoryBytes != 1<<30) {
		t.Fatalf("the resize left %+v", info)
	}
	// A host's kernel grows a mounted disk only for a server with CAP_SYS_RESOURCE.
	if info.Pending.DiskBytes == 0 {
		b.wantDiskMiB(900, 1024)
	} else {
		b.wantDiskMiB(200, 256)
	}
	b.hibernate()
	b.want(askWitness, "secret 2")

	b.restart()
	wantLarge := func() {
		t.Helper()
		if info := b.info(); info.CPUs != 2 || info.MemoryBytes != 1<<30 || info.DiskBytes != 1<<30 || info.Pending != (client.Size{}) {
			t.Fatalf("after a boot it is %+v", info)
		}
		b.wantDiskMiB(900, 1024)
		b.want("nproc; awk '/MemTotal/ {print ($2 > 900000)}' /proc/meminfo; cat note", "2\n1\nkept")
	}
	wantLarge()
	b.sh("fallocate -l 600M big")

	// The processes come back at the size that they had, and the size that was
	// asked for waits again.
	undo := b.restore(small)
	b.want(askWitness, "secret 1")
	b.restart()
	wantLarge()
	b.restore(undo)
	wantLarge()
	b.want("stat -c %s big", "629145600")

	// The machine cannot take back a size that its owner has taken away.
	b.startWitness("secret")
	large := b.checkpoint(client.CheckpointOptions{Memory: true})
	b.resize(client.Size{MemoryBytes: 256 << 20})
	b.restoreFromInside(large)
	b.want(askWitness, "gone")
	if info := b.info(); info.MemoryBytes != 256<<20 || info.Pending != (client.Size{}) {
		t.Fatalf("a restore from inside left %+v", info)
	}
	s.wantNoLeaks()
}

func TestGVisorMemoryChangesLive(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Isolation: "gvisor"})
	b := s.createWith("web", client.MachineOptions{MemoryBytes: 128 << 20, Processes: 64})
	const hog = `python3 -c 'import time; x = b"x" * (800 << 20); open("full", "w"); time.sleep(%d)'`
	if err := b.shell(fmt.Sprintf(hog, 60)).Run(); status(err) != 137 {
		t.Fatalf("over the limit, got %v", err)
	}
	b.pause()
	b.resize(client.Size{MemoryBytes: 1536 << 20})
	b.sh("rm -f full; " + fmt.Sprintf(hog, 1))

	b.sh("rm full")
	b.detach(fmt.Sprintf(hog, 600))
	b.sh("until test -e full; do sleep 0.1; done")
	if info := b.resize(client.Size{MemoryBytes: 256 << 20}); info.Pending.MemoryBytes != 256<<20 || info.MemoryBytes != 1536<<20 {
		t.Fatalf("shrinking below what is in use left %+v", info)
	}
	b.want("pgrep -c '^python3'", "1")
}
