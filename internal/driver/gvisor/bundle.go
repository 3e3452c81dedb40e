package gvisor

import (
	"encoding/json"
	"errors"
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

// files names what the driver keeps in a machine's run directory.
type files string

func (f files) path(name string) string { return filepath.Join(string(f), name) }

func (f files) state() string     { return f.path("runsc") }
func (f files) control() string   { return f.path("runsc/runsc-" + container + ".sock") }
func (f files) errorLog() string  { return f.path("error.log") }
func (f files) panicLog() string  { return f.path("panic.log") }
func (f files) gofer() string     { return f.path("gofer.process") }
func (f files) sandbox() string   { return f.path("sandbox.process") }
func (f files) pid() string       { return f.path("sandbox.pid") }
func (f files) pauseMark() string { return f.path("pause") }
func (f files) devices() string   { return f.path("devices.json") }
func (f files) emptyRoot() string { return f.path("empty") }

// waitingMark is there until the guest may run, and startingMark from then until it does.
func (f files) waitingMark() string  { return f.path("waiting") }
func (f files) startingMark() string { return f.path("starting") }

func (f files) containerState() string {
	return f.path("runsc/" + container + "_sandbox:" + container + ".state")
}

// forgetRuntime removes what is left of a spare that was given up.
func (f files) forgetRuntime() (err error) {
	if !exists(f.waitingMark()) {
		return nil
	}
	for _, path := range []string{f.state(), f.errorLog(), f.panicLog(), f.gofer(), f.sandbox(), f.pid()} {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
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
