package vm

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	qemuProgram = "qemu-system-x86_64"
	kvmDevice   = "/dev/kvm"
)

func checkArchitecture() error {
	if runtime.GOARCH != "amd64" {
		return fmt.Errorf("VMs need an x86-64 host, and this one is %s; use --isolation gvisor", runtime.GOARCH)
	}
	return nil
}

func findQEMU() (string, error) {
	if err := checkArchitecture(); err != nil {
		return "", err
	}
	path, err := exec.LookPath(qemuProgram)
	if err != nil {
		return "", errors.New(qemuProgram + " is not installed; run: roost setup")
	}
	return path, nil
}

// kvmGroup returns the group that lets an unprivileged QEMU open KVM, or
// fallback if it needs none.
func kvmGroup(fallback int) (int, error) {
	var device unix.Stat_t
	if err := unix.Stat(kvmDevice, &device); err != nil {
		return 0, fmt.Errorf("this host has no %s: %w", kvmDevice, err)
	}
	switch {
	case device.Mode&0o006 == 0o006:
		return fallback, nil
	case device.Mode&0o060 == 0o060 && device.Gid != 0:
		return int(device.Gid), nil
	}
	return 0, fmt.Errorf("only root may open %s, and VMs do not run as root; give it the group kvm and the mode 0660", kvmDevice)
}

// processorDigest names the host's processor model and its features.
func processorDigest() (string, error) {
	info, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return "", err
	}
	defer info.Close()
	sum := sha256.New()
	lines := bufio.NewScanner(info)
	for lines.Scan() && lines.Text() != "" { // the first processor only
		switch key, _, _ := strings.Cut(lines.Text(), ":"); strings.TrimSpace(key) {
		case "vendor_id", "cpu family", "model", "model name", "flags":
			sum.Write(lines.Bytes())
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:8]), lines.Err()
}

// measureTSC returns the rate of the host's time-stamp counter in kHz.
func measureTSC() int64 {
	const interval = 20 * time.Millisecond
	start, first := sampleTSC()
	time.Sleep(interval)
	end, last := sampleTSC()
	return int64(float64(last-first) / end.Sub(start).Seconds() / 1000)
}

// sampleTSC reads the clock and the counter together. Of several tries it takes
// the quickest, which nothing interrupted.
func sampleTSC() (at time.Time, ticks uint64) {
	quickest := uint64(math.MaxUint64)
	for range 32 {
		before, now, after := readTSC(), time.Now(), readTSC()
		if took := after - before; took < quickest {
			quickest, at, ticks = took, now, before+took/2
		}
	}
	return at, ticks
}
