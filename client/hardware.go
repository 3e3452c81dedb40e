package client

// Hardware is what the speed of a host's machines depends on. What the server cannot
// find out is zero.
type Hardware struct {
	Processor   string `json:"processor"`
	CPUs        int    `json:"cpus"`
	MemoryBytes int64  `json:"memory_bytes"`
	// Hypervisor says that the host is a virtual machine itself. Only x86 tells.
	Hypervisor bool   `json:"hypervisor"`
	Arch       string `json:"arch"`
	Kernel     string `json:"kernel"`
	// Cgroup is the version, 1 or 2.
	Cgroup int `json:"cgroup"`
	// The pool holds the machines' disks and snapshots.
	PoolFilesystem string `json:"pool_filesystem"`
	PoolOnLoop     bool   `json:"pool_on_loop"`
}
