package vm

import (
	"fmt"
	"os/exec"
	"sync"
)

// emulationThreads gives each processor a thread, unless QEMU is older than 8.1. There one
// thread can go on running code that another has patched, and the guest's kernel, which
// patches itself, then dies with "int3". A snapshot loads with either setting.
func emulationThreads(cpus int) string {
	if cpus > 1 && !patchesSafely(installedVersion()) {
		return "single"
	}
	return "multi"
}

var installedVersion = sync.OnceValue(func() string {
	out, _ := exec.Command(qemuProgram, "--version").Output() // a start reports a missing QEMU
	return string(out)
})

func patchesSafely(version string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(version, "QEMU emulator version %d.%d", &major, &minor) // an unknown one counts as old
	return major > 8 || major == 8 && minor >= 1
}
