package system

import (
	"errors"
	"fmt"
	"log"
	"os"
	"reflect"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/vminit"
	"github.com/roostvm/roost/internal/wire"
)

// containedCapabilities are enough for sudo and for installing packages.
var containedCapabilities = []uintptr{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_KILL, unix.CAP_SETGID, unix.CAP_SETUID,
	unix.CAP_SETPCAP, unix.CAP_NET_BIND_SERVICE, unix.CAP_NET_RAW, unix.CAP_SYS_CHROOT, unix.CAP_AUDIT_WRITE, unix.CAP_SETFCAP,
}

// confinement is what is in force, and what lifting it takes.
type confinement struct {
	wire.Confinement
	// partial says that the last change failed somewhere along the way.
	partial bool

	hidden, hiddenInDevtmpfs hiddenNodes
	filter                   deviceFilter
	// modprobe is the kernel's setting from before it was emptied.
	modprobe []byte
}

// Confine restricts the commands that start from now on, and the devices of all.
func (s *System) Confine(want wire.Confinement) error {
	c := &s.confinement
	if !c.partial && reflect.DeepEqual(want, c.Confinement) {
		return nil
	}
	c.Confinement = want
	sealed := want.Root != "" && s.boundary == VM
	if want.Root == "" && !want.NoNewPrivileges {
		s.Spawner.Restrict(nil)
	} else {
		s.Spawner.Restrict(func() error { return restrictThread(want, sealed) })
	}
	var err error
	if s.boundary == VM {
		// A sealed kernel cannot load one at the first open.
		if err := vminit.LoadDrivers(want.Devices); err != nil {
			log.Printf("apply the privileges policy: %v", err)
		}
		err = errors.Join(c.filter.set(cgroupRoot+"/roost", want), c.sealKernel(sealed))
	} else {
		err = c.hideDevices(want)
	}
	if c.partial = err != nil; c.partial {
		return fmt.Errorf("apply the privileges policy: %w", err)
	}
	return nil
}

// sealKernel keeps the kernel from running modprobe, a file that root can replace,
// with every capability.
func (c *confinement) sealKernel(sealed bool) (err error) {
	const setting = "/proc/sys/kernel/modprobe"
	switch {
	case sealed && c.modprobe == nil:
		if c.modprobe, err = os.ReadFile(setting); err != nil {
			return err
		}
		// Shared, so that what the agent mounts later reaches commands' namespaces.
		return errors.Join(os.WriteFile(setting, []byte("\n"), 0), unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""))
	case !sealed && c.modprobe != nil:
		err, c.modprobe = os.WriteFile(setting, c.modprobe, 0), nil
	}
	return err
}

// restrictThread restricts, for good, the children of the calling thread.
func restrictThread(c wire.Confinement, sealed bool) error {
	if sealed {
		if err := protectKernelFiles(); err != nil {
			return fmt.Errorf("protect the kernel's files: %w", err)
		}
	}
	for capability := uintptr(0); c.Root != ""; capability++ {
		if c.Root == wire.RootContained && slices.Contains(containedCapabilities, capability) {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break // past the kernel's last
		} else if err != nil {
			return fmt.Errorf("drop capability %d: %w", capability, err)
		}
	}
	if c.NoNewPrivileges {
		return os.NewSyscallError("set no_new_privs", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	}
	return nil
}

// protectKernelFiles gives the thread a mount namespace in which the kernel's
// settings and the cgroups are read-only. Root needs no capability to write them.
func protectKernelFiles() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	for _, path := range []string{"/sys", "/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"} {
		err := unix.Mount(path, path, "", unix.MS_BIND|unix.MS_REC, "")
		if err == nil {
			err = unix.MountSetattr(unix.AT_FDCWD, path, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}
