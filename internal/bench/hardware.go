package bench

import (
	"cmp"
	"fmt"

	"github.com/roostvm/roost/client"
)

// Describe puts a host into a line.
func Describe(h client.Hardware) string {
	var virtual, loop string
	if h.Hypervisor {
		virtual = " in a VM"
	}
	if h.PoolOnLoop {
		loop = " on a loop device"
	}
	return fmt.Sprintf("%d × %s (%s)%s, %.0f GiB, Linux %s with cgroup v%d, the pool on %s%s",
		h.CPUs, cmp.Or(h.Processor, "unknown processor"), h.Arch, virtual, float64(h.MemoryBytes)/(1<<30),
		h.Kernel, h.Cgroup, cmp.Or(h.PoolFilesystem, "an unknown filesystem"), loop)
}
