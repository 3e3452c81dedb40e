// Package drivertest is the one conformance suite for every driver. It runs the
// real runtime, the real agent and the base image, and needs root.
package drivertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/process"
)

// Run checks the host's driver against the contract in package driver.
func Run(t *testing.T, h *Host) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, *Host)
	}{
		{"RunsWhereTheSpecSays", runsWhereTheSpecSays},
		{"FilesSurviveRestartOnAFullDisk", filesSurviveRestartOnAFullDisk},
		{"CancelledStartLeavesNoProcess", cancelledStartLeavesNoProcess},
		{"CancelledStartEndsWhileFrozen", cancelledStartEndsWhileFrozen},
		{"PauseStopsTheGuest", pauseStopsTheGuest},
		{"KillWhilePausedAndFrozen", killWhilePausedAndFrozen},
		{"DoneOnACrash", doneOnACrash},
		{"CallsReturnWhenTheRuntimeHangs", callsReturnWhenTheRuntimeHangs},
		{"AdoptRunning", adoptRunning},
		{"AdoptPaused", adoptPaused},
		{"AdoptDead", adoptDead},
		{"SnapshotLeavesTheSourceRunning", snapshotLeavesTheSourceRunning},
		{"CopiesThreeGenerationsDeep", copiesThreeGenerationsDeep},
		{"CopiesLeaveTheSnapshotAlone", copiesLeaveTheSnapshotAlone},
		{"SnapshotDeletedAfterStart", snapshotDeletedAfterStart},
		{"BadSnapshotLeavesNoProcess", badSnapshotLeavesNoProcess},
		{"FailedSnapshotLeavesItResumable", failedSnapshotLeavesItResumable},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, h) })
	}
}

func runsWhereTheSpecSays(t *testing.T, h *Host) {
	m := h.Running(t)
	m.Want("id -un; nproc; hostname", fmt.Sprintf("sprite\n%d\n%s", m.Spec.CPUs, m.id))
	pid := m.Instance.PID()
	if pids, err := m.Spec.Cgroup.PIDs(); err != nil || !slices.Contains(pids, pid) {
		t.Errorf("the cgroup holds %v, %v; want %d", pids, err, pid)
	}
	got, gotErr := os.Stat(fmt.Sprintf("/proc/%d/ns/net", pid))
	want, wantErr := os.Stat(m.Spec.Namespace)
	check(t, errors.Join(gotErr, wantErr))
	if !os.SameFile(got, want) {
		t.Error("the runtime is outside its network namespace")
	}
	ours, oursErr := unix.Getsid(0)
	theirs, theirsErr := unix.Getsid(pid)
	check(t, errors.Join(oursErr, theirsErr))
	if ours == theirs {
		t.Error("the runtime is in our session, and would end with our terminal")
	}
	select {
	case <-m.Instance.Done():
		t.Error("Done is closed while the guest runs")
	default:
	}
}

func filesSurviveRestartOnAFullDisk(t *testing.T, h *Host) {
	m := h.Running(t)
	m.Run("echo kept >note && echo too >/tmp/note && echo lost >/dev/shm/note && sudo rm /etc/issue")
	// First every inode, and then every block.
	m.Run(`exec 2>/dev/null; perl -e 'open(my $f, ">", "filler$_") or last for 100 .. 1e6'
	for size in 16M 1M 64K 4K; do
		while fallocate -l $size filler$((100 + (n += 1))); do :; done
	done; ! head -c 8192 /dev/zero >>filler100 && ! touch one-more`)
	m.Sync()
	m.Kill()
	m.Start("")
	m.Want("cat note /tmp/note; ls /dev/shm; test ! -e /etc/issue", "kept\ntoo")
	m.Want("rm filler10? && sync && echo room >more && cat more", "room")
}

func cancelledStartLeavesNoProcess(t *testing.T, h *Host) {
	cancelStart(t, h.New(t), func(group *cgroup.Group) bool {
		pids, _ := group.PIDs()
		return len(pids) > 0
	})
}

func cancelledStartEndsWhileFrozen(t *testing.T, h *Host) {
	cancelStart(t, h.New(t), func(group *cgroup.Group) bool {
		frozen, _ := group.Freeze()
		return frozen
	})
}

// cancelStart cancels one as soon as due says so.
func cancelStart(t *testing.T, m *Machine, due func(*cgroup.Group) bool) {
	ctx, cancel := context.WithCancel(bounded(t))
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		defer cancel()
		for ctx.Err() == nil && !due(m.Spec.Cgroup) {
			time.Sleep(time.Millisecond)
		}
	}()
	err := m.TryStart(ctx, "")
	cancel()
	<-watched
	if err == nil { // it won the race
		m.Kill()
	}
	m.wantNoProcess()
}

func pauseStopsTheGuest(t *testing.T, h *Host) {
	m := h.Running(t)
	written := func() int64 {
		_, written, err := process.DiskIO(m.Instance.PID())
		check(t, err)
		return written
	}
	waitForWrites := func() {
		before := written()
		Eventually(t, "the guest writes", func() bool { return written() > before+1<<20 })
	}
	m.Resume()
	m.Detach("while dd if=/dev/zero of=busy bs=64K count=32 oflag=dsync status=none; do :; done")
	waitForWrites()
	m.Pause()
	before := written()
	m.Pause()
	m.wantSilent()
	if after := written(); after != before {
		t.Errorf("a paused guest wrote %d bytes", after-before)
	}
	m.Resume()
	m.Resume()
	waitForWrites()
	m.Want("echo awake", "awake")
}

func killWhilePausedAndFrozen(t *testing.T, h *Host) {
	m := h.Running(t)
	m.Pause()
	if frozen, err := m.Spec.Cgroup.Freeze(); !frozen {
		t.Fatalf("it was not frozen: %v", err)
	}
	instance := m.Instance
	m.Kill()
	select {
	case <-instance.Done():
	default:
		t.Error("Done is open after Kill")
	}
	check(t, errors.Join(instance.Kill(bounded(t)), instance.Close()))
	if err := instance.Resume(bounded(t)); err == nil {
		t.Error("a killed runtime resumed")
	}
}

func doneOnACrash(t *testing.T, h *Host) {
	m := h.Running(t)
	check(t, unix.Kill(m.Instance.PID(), unix.SIGKILL))
	m.WantDone()
	m.Kill()
}

func callsReturnWhenTheRuntimeHangs(t *testing.T, h *Host) {
	m := h.Running(t)
	freeze(t, m.Instance.PID())
	snapshot := func(ctx context.Context) error { return m.Instance.Snapshot(ctx, h.newSnapshotDir(t)) }
	for _, call := range []func(context.Context) error{m.Instance.Pause, snapshot, m.Instance.Resume} {
		ctx, cancel := context.WithTimeout(t.Context(), silence)
		err := call(ctx)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a call to a stopped process gave %v, want its deadline", err)
		}
	}
	m.Kill()
}

func adoptRunning(t *testing.T, h *Host) {
	m := h.Running(t)
	holder := startHolder(m)
	want := holder.ask(m, "report")
	pid := m.Instance.PID()
	m.letGo()
	m.adopt()
	if m.Instance.PID() != pid {
		t.Errorf("adopted process %d, want %d", m.Instance.PID(), pid)
	}
	m.prepare()
	holder.want(m, want)
	holder.want(h.Copy(t, m.Snapshot()), want)
	check(t, unix.Kill(pid, unix.SIGKILL))
	m.WantDone()
}

func adoptPaused(t *testing.T, h *Host) {
	m := h.Running(t)
	m.Run("echo held >/dev/shm/note")
	m.Pause()
	m.letGo()
	m.adopt()
	m.wantSilent()
	m.Pause()
	m.Resume()
	m.prepare()
	m.Want("cat /dev/shm/note", "held")
	m.Kill()
}

func adoptDead(t *testing.T, h *Host) {
	wantNotRunning := func(m *Machine) {
		t.Helper()
		if _, err := h.Driver.Adopt(bounded(t), m.Spec); !errors.Is(err, driver.ErrNotRunning) {
			t.Errorf("Adopt = %v, want ErrNotRunning", err)
		}
	}
	never := h.New(t)
	never.provide()
	wantNotRunning(never)

	m := h.Running(t)
	check(t, unix.Kill(m.Instance.PID(), unix.SIGKILL))
	m.WantDone()
	m.letGo()
	wantNotRunning(m)
}

// freeze stops a process, and waits until all its threads have stopped.
func freeze(t *testing.T, pid int) {
	t.Helper()
	check(t, unix.Kill(pid, unix.SIGSTOP))
	Eventually(t, "the runtime stops", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
		return !slices.ContainsFunc(threads, func(path string) bool {
			status, err := os.ReadFile(path)
			return err == nil && !bytes.Contains(status, []byte("(stopped)"))
		})
	})
}
