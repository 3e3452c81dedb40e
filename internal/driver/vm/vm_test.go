package vm_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/driver/drivertest"
	"github.com/roostvm/roost/internal/driver/vm"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestVM(t *testing.T) {
	h := drivertest.NewHost(t, drivertest.Boundary{
		Driver: vm.New(vm.Config{Accel: vm.TCG}), Runtime: roosttest.Parts(t).Kernel, VM: true,
	})
	t.Run("Conformance", func(t *testing.T) { drivertest.Run(t, h) })
	for name, test := range map[string]func(*testing.T, *drivertest.Host){
		"QEMUIsConfined":           qemuIsConfined,
		"CopiesShareReadOnlyRAM":   copiesShareReadOnlyRAM,
		"DiskIsLocked":             diskIsLocked,
		"DiscardReachesTheHost":    discardReachesTheHost,
		"FullHostPausesTheGuest":   fullHostPausesTheGuest,
		"FailedBootShowsConsole":   failedBootShowsConsole,
		"GuestEndsTheProcess":      guestEndsTheProcess,
		"ModulesLoadOnDemand":      modulesLoadOnDemand,
		"ForeignSnapshotIsRefused": foreignSnapshotIsRefused,
		"HalfStartedIsNotAdopted":  halfStartedIsNotAdopted,
		"LaterSnapshotsAreExact":   laterSnapshotsAreExact,
	} {
		t.Run(name, func(t *testing.T) { test(t, h) })
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

// openFiles maps the descriptors of a process to what they refer to.
func openFiles(t *testing.T, pid int) map[string]string {
	t.Helper()
	links, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	check(t, err)
	files := make(map[string]string)
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil {
			files[link] = target
		}
	}
	return files
}

func qemuIsConfined(t *testing.T, h *drivertest.Host) {
	stray, err := os.Create(filepath.Join(t.TempDir(), "inherited"))
	check(t, err)
	defer stray.Close()
	fd, err := unix.FcntlInt(stray.Fd(), unix.F_DUPFD, 100) // stays open across exec
	check(t, err)
	defer unix.Close(fd)

	m := h.Running(t)
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", m.Instance.PID()))
	if err != nil || len(threads) <= m.Spec.CPUs {
		t.Fatalf("threads: %v, %v", threads, err)
	}
	ids := fmt.Sprintf("(\t%d){4}", m.Spec.UID)
	for _, thread := range threads {
		status, err := os.ReadFile(thread)
		if err != nil {
			continue // a worker that has ended
		}
		for _, line := range []string{
			"Uid:" + ids, "Gid:" + ids, fmt.Sprintf("Groups:\t%d ", m.Spec.UID),
			"CapInh:\t0+", "CapPrm:\t0+", "CapEff:\t0+", "CapAmb:\t0+", "NoNewPrivs:\t1", "Seccomp:\t2",
		} {
			if !regexp.MustCompile("(?m)^" + line + "$").Match(status) {
				t.Errorf("%s has no line %q", thread, line)
			}
		}
	}
	for link, target := range openFiles(t, m.Instance.PID()) {
		if target == stray.Name() {
			t.Errorf("QEMU inherited %s as %s", target, link)
		}
	}
}

func copiesShareReadOnlyRAM(t *testing.T, h *drivertest.Host) {
	shared, err := os.Stat(filepath.Join(h.Booted().Dir, "memory"))
	check(t, err)
	if owner := shared.Sys().(*syscall.Stat_t).Uid; owner != 0 || shared.Mode().Perm()&0o077 != 0 {
		t.Errorf("the file has owner %d and mode %v, so QEMU could open it again", owner, shared.Mode())
	}
	held := 0
	for link := range openFiles(t, h.Running(t).Instance.PID()) {
		if file, err := os.Stat(link); err != nil || !os.SameFile(file, shared) {
			continue
		}
		held++
		// The link's own mode shows how the file was opened.
		if info, err := os.Lstat(link); err != nil || info.Mode()&0o200 != 0 {
			t.Errorf("%s is open for writing: %v", link, err)
		}
	}
	if held == 0 {
		t.Error("the copy does not use the snapshot's own file")
	}
}

func diskIsLocked(t *testing.T, h *drivertest.Host) {
	first, second := h.Running(t), h.Clone(t, h.Booted())
	first.Pause()
	snapshot := first.Snapshot()
	second.Spec.Disk = first.Spec.Disk
	wantError(t, second.WantStartToFail(snapshot.Dir), "in use")
	first.Kill()
	check(t, second.TryStart(t.Context(), snapshot.Dir))
}

func allocated(t *testing.T, path string) int64 {
	t.Helper()
	var st unix.Stat_t
	check(t, unix.Stat(path, &st))
	return st.Blocks * 512
}

func discardReachesTheHost(t *testing.T, h *drivertest.Host) {
	m := h.Running(t)
	m.Run("dd if=/dev/zero of=big bs=1M count=16 conv=fsync")
	full := allocated(t, m.Spec.Disk)
	m.Run("rm big && sync")
	drivertest.Eventually(t, "the space comes back", func() bool { return allocated(t, m.Spec.Disk) < full-12<<20 })
}

func fullHostPausesTheGuest(t *testing.T, h *drivertest.Host) {
	m := h.Clone(t, h.Booted())
	dir := drivertest.SmallDir(t, allocated(t, m.Spec.Disk)+4<<20)
	moved := filepath.Join(dir, "disk")
	check(t, exec.Command("cp", "--sparse=always", m.Spec.Disk, moved).Run())
	m.Spec.Disk = moved
	m.Start(h.Booted().Dir)
	m.Detach("dd if=/dev/zero of=big bs=1M count=24 conv=fsync; echo $? >/dev/shm/status")
	drivertest.Eventually(t, "the guest is stopped", func() bool {
		status, err := vm.Status(t.Context(), m.Instance)
		check(t, err)
		return status == "io-error"
	})
	m.Pause()
	check(t, unix.Mount("", dir, "", unix.MS_REMOUNT, "size=128m"))
	m.Resume()
	m.Want("until test -s /dev/shm/status; do sleep 0.1; done; cat /dev/shm/status", "0")
}

func failedBootShowsConsole(t *testing.T, h *drivertest.Host) {
	m := h.New(t)
	check(t, errors.Join(os.Truncate(m.Spec.Disk, 0), os.Truncate(m.Spec.Disk, 64<<20)))
	wantError(t, m.WantStartToFail(""), "mount /dev/vdb (ext4)")
}

func guestEndsTheProcess(t *testing.T, h *drivertest.Host) {
	for name, key := range map[string]string{"panic": "c", "reboot": "b", "power-off": "o"} {
		t.Run(name, func(t *testing.T) {
			m := h.Running(t)
			// Nobody reads the console by now, and that must not hold up the guest.
			m.Detach("sudo sh -c 'head -c 20000 /dev/zero >/dev/console; echo " + key + " >/proc/sysrq-trigger'")
			m.WantDone()
		})
	}
}

func modulesLoadOnDemand(t *testing.T, h *drivertest.Host) {
	h.Running(t).Want("true </dev/net/tun && true </dev/fuse && grep -o '^tun' /proc/modules", "tun")
}

func foreignSnapshotIsRefused(t *testing.T, h *drivertest.Host) {
	for _, key := range []string{"qemu", "accel", "processor"} {
		s := h.CopyFiles(t, h.Booted())
		path := filepath.Join(s.Dir, "manifest.json")
		manifest, err := os.ReadFile(path)
		check(t, err)
		check(t, os.WriteFile(path, []byte(strings.Replace(string(manifest), key+`":"`, key+`":"other`, 1)), 0o600))
		wantError(t, h.Clone(t, s).WantStartToFail(s.Dir), "cannot load on")
	}
	m := h.Clone(t, h.Booted())
	m.Spec.CPUs++
	wantError(t, m.WantStartToFail(h.Booted().Dir), "cannot load on")
}

func halfStartedIsNotAdopted(t *testing.T, h *drivertest.Host) {
	m := h.Running(t)
	check(t, os.Remove(filepath.Join(m.Spec.RunDir, "started.json")))
	if _, err := h.Driver.Adopt(t.Context(), m.Spec); !errors.Is(err, driver.ErrNotRunning) {
		t.Errorf("Adopt = %v, want ErrNotRunning", err)
	}
	m.WantDone()
}

func TestProbe(t *testing.T) {
	kernel := roosttest.Parts(t).Kernel
	check(t, vm.ProbeEmulated(t.Context(), kernel, 2*time.Minute))
	wantError(t, vm.ProbeEmulated(t.Context(), kernel, time.Millisecond), "too slow")

	junk := filepath.Join(t.TempDir(), "junk")
	check(t, os.WriteFile(junk, []byte("no kernel"), 0o644))
	wantError(t, vm.ProbeEmulated(t.Context(), junk, 2*time.Minute), "cannot boot a kernel")
}
