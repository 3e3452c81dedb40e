package gvisor

import (
	"encoding/json"
	"os"
	"path/filepath"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/roostvm/roost/internal/driver"
)

// Paths in the guest.
const (
	guestAgent = "/.roost/agent"
	guestLink  = "/.roost/link"
)

// capabilities are root's inside the sandbox. They mean nothing on the host.
var capabilities = []string{
	"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_DAC_READ_SEARCH", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL",
	"CAP_SETGID", "CAP_SETUID", "CAP_SETPCAP", "CAP_LINUX_IMMUTABLE", "CAP_NET_BIND_SERVICE",
	"CAP_NET_BROADCAST", "CAP_NET_ADMIN", "CAP_NET_RAW", "CAP_IPC_LOCK", "CAP_IPC_OWNER",
	"CAP_SYS_MODULE", "CAP_SYS_RAWIO", "CAP_SYS_CHROOT", "CAP_SYS_PTRACE", "CAP_SYS_PACCT",
	"CAP_SYS_ADMIN", "CAP_SYS_BOOT", "CAP_SYS_NICE", "CAP_SYS_RESOURCE", "CAP_SYS_TIME",
	"CAP_SYS_TTY_CONFIG", "CAP_MKNOD", "CAP_LEASE", "CAP_AUDIT_WRITE", "CAP_AUDIT_CONTROL",
	"CAP_SETFCAP", "CAP_MAC_OVERRIDE", "CAP_MAC_ADMIN", "CAP_SYSLOG", "CAP_WAKE_ALARM",
	"CAP_BLOCK_SUSPEND", "CAP_AUDIT_READ", "CAP_PERFMON", "CAP_BPF", "CAP_CHECKPOINT_RESTORE",
}

// writeBundle describes the machine to runsc. A snapshot fixes the list of
// mounts, so a change to it makes hibernated machines boot from their disks.
func writeBundle(spec driver.Spec) error {
	bundle := specs.Spec{
		Version: "1.1.0",
		Root:    &specs.Root{Path: spec.Root},
		Process: &specs.Process{
			Args: []string{guestAgent, "gvisor"},
			Cwd:  "/",
			Capabilities: &specs.LinuxCapabilities{
				Bounding: capabilities, Effective: capabilities, Permitted: capabilities,
			},
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"},
			{Destination: "/sys", Type: "sysfs", Source: "sysfs"},
			{Destination: guestAgent, Type: "bind", Source: spec.Agent, Options: []string{"bind", "ro"}},
			{Destination: guestLink, Type: "bind", Source: spec.SharedDir(), Options: []string{"rbind", "rslave", "ro", "nosuid"}},
		},
		Linux: &specs.Linux{
			CgroupsPath: spec.Cgroup.Path(),
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.PIDNamespace}, {Type: specs.IPCNamespace},
				{Type: specs.UTSNamespace}, {Type: specs.MountNamespace},
				{Type: specs.NetworkNamespace, Path: spec.Namespace},
			},
		},
	}
	if err := addVolumes(&bundle, spec); err != nil {
		return err
	}
	config, err := json.Marshal(bundle)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(spec.RunDir, "config.json"), config, 0o600)
}
