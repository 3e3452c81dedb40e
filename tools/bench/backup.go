package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/bench"
	"github.com/roostvm/roost/internal/devhost/seaweed"
	"github.com/roostvm/roost/internal/devserver"
)

const (
	// The disks hold noise, which neither compresses nor repeats.
	largeDiskMiB, smallDiskMiB = 2000, 200
	// A change overwrites so many pieces, spread over the whole of it.
	changedPieces, pieceKiB = 160, 64
)

// backupCosts is what was measured on one disk.
type backupCosts struct {
	first, later bench.Samples
	// mostSent is by any later backup, and peakMiB the server's memory during the first.
	mostSent int64
	peakMiB  float64
}

// backup compares a later backup with the first, and the memory for two sizes of disk.
func (b *benchmark) backup() ([]row, error) {
	const changedMiB, sentTarget, memoryTarget = changedPieces * pieceKiB >> 10, 3, 1.25
	weed, err := seaweed.Start(seaweed.Options{})
	if err != nil {
		return nil, err
	}
	small, smallErr := b.backUpDisk(weed, smallDiskMiB, 0)
	large, largeErr := b.backUpDisk(weed, largeDiskMiB, b.runs.Long())
	if err := errors.Join(smallErr, largeErr, weed.Close()); err != nil {
		return nil, err
	}
	sentMiB := float64(large.mostSent) / (1 << 20)
	ratioRow := func(measure string, runs int, ours, theirs float64, baseline string, target float64) row {
		return row{
			Measure: measure, Runs: runs, Roost: fmt.Sprintf("%.1f MiB", ours), Baseline: fmt.Sprintf("%s: %.1f MiB", baseline, theirs),
			Ratio: ours / theirs, AtMost: target, Met: ours <= target*theirs,
		}
	}
	return []row{
		compare("Backup after changing 10 MiB of 2 GB", large.later, "the first", large.first, 0.1),
		ratioRow("Sent by such a backup, at most", len(large.later), sentMiB, changedMiB, "changed", sentTarget),
		ratioRow("The server's peak memory in a backup of 2 GB", 1, large.peakMiB, small.peakMiB, "of 200 MB", memoryTarget),
	}, nil
}

// backUpDisk has a server of its own, whose peak memory is then this disk's.
func (b *benchmark) backUpDisk(weed *seaweed.Server, mebibytes, changes int) (costs backupCosts, err error) {
	proxy, err := weed.NewProxy(nil)
	if err != nil {
		return costs, err
	}
	defer proxy.Close()
	server, err := devserver.Start(devserver.Options{Args: []string{"--object-store", proxy.URL(weed.NewURL()), "--backup-interval", "0"}})
	if err != nil {
		return costs, err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	if _, err := server.Client.CreateMachine(b.ctx, "disk", client.MachineOptions{}); err != nil {
		return costs, err
	}
	m := server.Client.Machine("disk")
	after := func(script string) (took time.Duration, sent int64, _ error) {
		if out, err := m.Command(b.ctx, "sh", "-ec", script+"; sync").CombinedOutput(); err != nil {
			return 0, 0, fmt.Errorf("%w: %s", err, out)
		}
		before, start := proxy.Counts().Sent, time.Now()
		_, err := m.BackUp(b.ctx)
		return time.Since(start), proxy.Counts().Sent - before, err
	}
	// This takes the base image out of the first backup that counts.
	if _, _, err := after("true"); err != nil {
		return costs, err
	}
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", server.PID()), []byte("5"), 0); err != nil { // which resets the peak
		return costs, err
	}
	took, sent, err := after(fmt.Sprintf("dd if=/dev/urandom of=noise bs=1M count=%d iflag=fullblock status=none", mebibytes))
	if costs.first = (bench.Samples{took}); err != nil {
		return costs, err
	} else if sent < int64(mebibytes)<<20 {
		return costs, fmt.Errorf("the first backup sent only %d bytes", sent)
	}
	if costs.peakMiB, err = peakMemory(server.PID()); err != nil {
		return costs, err
	}
	for range changes {
		took, sent, err := after(fmt.Sprintf("for at in $(shuf -n %d -i 0-%d); do dd if=/dev/urandom of=noise bs=%dk count=1 seek=$at conv=notrunc status=none; done",
			changedPieces, mebibytes<<10/pieceKiB-1, pieceKiB))
		if err != nil {
			return costs, err
		}
		costs.later, costs.mostSent = append(costs.later, took), max(costs.mostSent, sent)
	}
	return costs, nil
}

func peakMemory(pid int) (mib float64, _ error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	return mebibytesIn(status, "VmHWM")
}
