// Package hardware describes what the speed of a host's machines depends on.
package hardware

import (
	"bufio"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const loopMajor = 7

// Info describes a host. What cannot be read is left zero.
type Info struct {
	Processor   string
	CPUs        int
	MemoryBytes int64
	// Hypervisor says that the host is a virtual machine itself. Only x86 tells.
	Hypervisor     bool
	Arch           string
	Kernel         string
	Cgroup         int
	PoolFilesystem string
	PoolOnLoop     bool
}

// Describe describes this host, whose pool is mounted at that directory.
func Describe(pool string) Info {
	info := Info{CPUs: runtime.NumCPU(), Arch: runtime.GOARCH, Cgroup: 1}
	if cpuinfo, err := os.Open("/proc/cpuinfo"); err == nil {
		defer cpuinfo.Close()
		info.Processor, info.Hypervisor = firstProcessor(cpuinfo)
	}
	if system := new(unix.Sysinfo_t); unix.Sysinfo(system) == nil {
		info.MemoryBytes = int64(system.Totalram) * int64(system.Unit)
	}
	if names := new(unix.Utsname); unix.Uname(names) == nil {
		info.Kernel = unix.ByteSliceToString(names.Release[:])
	}
	if filesystemOf("/sys/fs/cgroup") == unix.CGROUP2_SUPER_MAGIC {
		info.Cgroup = 2
	}
	info.PoolFilesystem = map[int64]string{unix.XFS_SUPER_MAGIC: "xfs", unix.BTRFS_SUPER_MAGIC: "btrfs"}[filesystemOf(pool)]
	if dir := new(unix.Stat_t); unix.Stat(pool, dir) == nil {
		info.PoolOnLoop = unix.Major(dir.Dev) == loopMajor
	}
	return info
}

func filesystemOf(path string) int64 {
	var fs unix.Statfs_t
	_ = unix.Statfs(path, &fs) // which leaves the type 0
	return fs.Type
}

// firstProcessor reads the first entry of /proc/cpuinfo.
func firstProcessor(cpuinfo io.Reader) (name string, hypervisor bool) {
	fields := map[string]string{}
	for lines := bufio.NewScanner(cpuinfo); lines.Scan() && lines.Text() != ""; {
		key, value, _ := strings.Cut(lines.Text(), ":")
		fields[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	if name = fields["model name"]; name == "" && fields["CPU part"] != "" { // arm64 has only numbers
		name = "implementer " + fields["CPU implementer"] + " part " + fields["CPU part"]
	}
	return name, slices.Contains(strings.Fields(fields["flags"]), "hypervisor")
}
