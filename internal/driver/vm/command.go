package vm

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/vminit"
	"github.com/roostvm/roost/internal/driver/vm/launch"
)

// translationCacheMiB bounds the code that an emulating QEMU keeps.
const translationCacheMiB = 128

// emulatedCPU is x86-64-v2, which common binaries require, with hardware random
// numbers. QEMU's "max" model adds features that only slow emulation down.
// Without arat the kernel has no one-shot timer, and ticks on while it is idle.
const emulatedCPU = "qemu64,ssse3=on,sse4.1=on,sse4.2=on,popcnt=on,aes=on,pclmulqdq=on,rdrand=on,arat=on,svm=off"

// hostCPU is the host's own, less nested virtualization and performance
// counters. QEMU leaves out what it could not save, the invariant TSC among
// that, so the guest keeps time by kvmclock, which is part of a snapshot.
const hostCPU = "host,migratable=on,vmx=off,svm=off,pmu=off"

// kernelArgs suit both accelerators.
var kernelArgs = []string{
	"console=ttyS0", "8250.nr_uarts=1", "quiet",
	// A panic reboots, and a reboot is a triple fault, which ends QEMU.
	"panic=-1", "reboot=t",
	// Checks that measure time would fail on a busy host.
	"no_timer_check", "nowatchdog",
	// These leave out what only lengthens the boot.
	"cryptomgr.notests", "initcall_blacklist=jent_mod_init,ftrace_check_for_weak_functions", "pci=off", "audit=0",
	// Mounts, module loads and moves between cgroups each wait for a grace period.
	"rcupdate.rcu_expedited=1",
	// Memory that the guest touches is the host's for good, and in every snapshot.
	"transparent_hugepage=madvise", "swiotlb=noforce",
}

// command collects QEMU's arguments and the files that they name by descriptor,
// since QEMU's user can open nothing in the data directory.
type command struct {
	args   []string
	passed []*os.File
	output *os.File
	// owned are the files that we need only until QEMU has its copies.
	owned []*os.File
}

func (c *command) add(option, format string, values ...any) {
	c.args = append(c.args, option, fmt.Sprintf(format, values...))
}

// pass returns a new descriptor that file will have in QEMU.
func (c *command) pass(file *os.File) int {
	c.passed = append(c.passed, file)
	return launch.TapFD + len(c.passed)
}

func (c *command) own(file *os.File) *os.File {
	c.owned = append(c.owned, file)
	return file
}

func (c *command) open(path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, flags, 0)
	if err != nil {
		return nil, err
	}
	return c.own(file), nil
}

// close closes the owned files. It may be repeated.
func (c *command) close() {
	for _, file := range c.owned {
		file.Close()
	}
	c.owned = nil
}

// build returns the process to start. It fills in the group and the files.
func (c *command) build(accel string, opts launch.Options) (*exec.Cmd, error) {
	qemu, err := findQEMU()
	if err != nil {
		return nil, err
	}
	opts.Group, opts.Files = opts.UID, c.passed
	if accel == KVM {
		if opts.Group, err = kvmGroup(opts.UID); err != nil {
			return nil, err
		}
	}
	cmd := launch.Command(opts, qemu, c.args...)
	cmd.Stdout, cmd.Stderr = c.output, c.output
	return cmd, nil
}

// addMachine describes a machine without devices. Like the devices,
// this is fixed in every snapshot: see hardwareVersion.
func (c *command) addMachine(accel string, cpus int, memory int64) {
	c.args = append(c.args, "-nodefaults", "-no-user-config", "-no-reboot")
	c.add("-display", "none")
	c.add("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny")
	// The kernel finds virtio devices through ACPI, and needs the PIC.
	c.add("-machine", "microvm,acpi=on,pic=on,pit=on,rtc=on,pcie=off,usb=off,memory-backend=ram,suppress-vmdesc=on")
	c.add("-global", "migration.send-configuration=off")
	c.add("-global", "virtio-mmio.force-legacy=off")
	c.add("-smp", "%d", cpus)
	c.add("-m", "%dB", memory)
	c.add("-object", "memory-backend-file,id=ram,size=%d,mem-path=/proc/self/fd/0,share=off,merge=off,dump=off", memory)
	if accel == KVM {
		c.add("-accel", "kvm")
		c.add("-cpu", hostCPU)
	} else {
		c.add("-accel", "tcg,thread=%s,tb-size=%d", emulationThreads(cpus), translationCacheMiB)
		c.add("-cpu", emulatedCPU)
	}
}

// addConsole sends the serial port and QEMU's own messages to one console.
func (c *command) addConsole() (*console, error) {
	console, output, err := newConsole()
	if err != nil {
		return nil, err
	}
	c.output = c.own(output)
	c.add("-chardev", "socket,id=console,fd=%d", c.pass(output))
	c.add("-serial", "chardev:console")
	return console, nil
}

// addKernel boots a bundle. QEMU opens it again through /proc, so the file's
// own mode must let anyone read it.
func (c *command) addKernel(bundle *os.File, args []string) {
	c.add("-kernel", "/proc/self/fd/%d", c.pass(bundle))
	c.add("-append", "%s", strings.Join(args, " "))
}

// addListener makes the socket at path a character device called id.
func (c *command) addListener(id, path string) error {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	file, err := listener.File()
	if err := errors.Join(err, listener.Close()); err != nil {
		return err
	}
	c.add("-chardev", "socket,id=%s,fd=%d,server=on,wait=off", id, c.pass(c.own(file)))
	return os.Chmod(path, 0o600)
}

func (c *command) addControl(monitorPath, linkPath string) error {
	c.add("-mon", "chardev=monitor,mode=control")
	c.add("-device", "virtio-serial-device,max_ports=2")
	c.add("-device", "virtserialport,chardev=link,name=roost,id=port")
	return errors.Join(c.addListener("monitor", monitorPath), c.addListener("link", linkPath))
}

func (c *command) addNetwork(mac string) {
	c.add("-netdev", "tap,id=net,fd=%d,vhost=off", launch.TapFD)
	c.add("-device", "virtio-net-device,netdev=net,mac=%s,guest_announce=off", mac)
}

// Options of block devices. A write that finds the host full stops the guest, and
// is tried again when it resumes.
const (
	readOnlyDrive  = "read-only=on"
	writableDrive  = "discard=unmap"
	writableDevice = ",werror=enospc,rerror=report,write-cache=on"
)

// addDrives attaches the three block devices that every machine has.
func (c *command) addDrives(image, disk *os.File, b bundle) {
	c.addDrive(vminit.ImageSerial, image, readOnlyDrive, "")
	c.addDrive(vminit.DiskSerial, disk, writableDrive, writableDevice)
	c.addDrive(vminit.ModulesSerial, b.file, fmt.Sprintf("%s,offset=%d,size=%d", readOnlyDrive, b.Modules.Offset, b.Modules.Size), "")
}

// addDrive uses a descriptor set, from which QEMU duplicates the open file with
// its lock instead of opening the file again. It must not use direct I/O: see tracking.go.
func (c *command) addDrive(serial string, file *os.File, driveOptions, deviceOptions string) {
	fd := c.pass(file)
	c.add("-add-fd", "fd=%d,set=%[1]d", fd)
	c.add("-blockdev", "driver=raw,node-name=%s,%s,file.driver=file,file.filename=/dev/fdset/%d,file.locking=off", serial, driveOptions, fd)
	c.add("-device", "virtio-blk-device,drive=%s,serial=%[1]s%s", serial, deviceOptions)
}

// socketPair returns a connected pair: our end, and one to give to QEMU.
func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("make a socket pair: %w", err)
	}
	// Closing a file interrupts its reader only if Go polls it.
	if err := unix.SetNonblock(fds[0], true); err != nil {
		return nil, nil, errors.Join(err, unix.Close(fds[0]), unix.Close(fds[1]))
	}
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}
