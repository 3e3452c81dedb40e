//go:build linux

// Package vminit takes a VM's first process from the initramfs to the machine's
// own root filesystem.
package vminit

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// The names by which the guest finds what the vm driver gives it.
const (
	// ImageSerial, DiskSerial and ModulesSerial are serial numbers of block devices.
	ImageSerial   = "image"
	DiskSerial    = "disk"
	ModulesSerial = "modules"

	// BootModules is the initramfs directory of the kernel modules that Boot
	// loads, in the order of their names.
	BootModules = "modules"
	// Modprobe is the program, at the top of the modules device, that the kernel
	// runs when it wants any other module.
	Modprobe = "modprobe"
)

// portTimeout is long because an emulated guest may share a busy host.
const portTimeout = time.Minute

// Boot makes the overlay of the machine's disk on its image the root, with
// /proc, /sys, /dev, /dev/pts and /dev/shm mounted. It returns the path of the
// virtio-serial port that leads to the host. Only PID 1 may call it, once.
func Boot() (port string, err error) {
	if err := mountAll(kernelMounts); err != nil {
		return "", err
	}
	if err := loadBootModules(); err != nil {
		return "", err
	}
	disks, err := findDisks()
	if err != nil {
		return "", err
	}
	modulesDir, err := modulesDir()
	if err != nil {
		return "", err
	}
	if err := mountRoot(disks, modulesDir); err != nil {
		return "", err
	}
	if err := switchRoot(); err != nil {
		return "", err
	}
	if err := populateDev(); err != nil {
		return "", err
	}
	// The machine's owner may have put anything at that path, and the machine
	// is of use without more modules.
	if err := offerModules(disks[ModulesSerial], modulesDir); err != nil {
		fmt.Fprintln(os.Stderr, "roost-agent: no more kernel modules can be loaded:", err)
	}
	return awaitPort()
}

// Device returns the path of the block device with one of the serial numbers.
func Device(serial string) (string, error) {
	disks, err := findDisks()
	return disks[serial], err
}

// findDisks maps serial numbers to device paths.
func findDisks() (map[string]string, error) {
	devices, err := os.ReadDir("/sys/block")
	if err != nil {
		return nil, err
	}
	disks := make(map[string]string)
	for _, device := range devices {
		if serial, err := os.ReadFile("/sys/block/" + device.Name() + "/serial"); err == nil {
			disks[strings.TrimSpace(string(serial))] = "/dev/" + device.Name()
		}
	}
	for _, serial := range []string{ImageSerial, DiskSerial, ModulesSerial} {
		if disks[serial] == "" {
			return nil, fmt.Errorf("no block device has the serial number %q", serial)
		}
	}
	return disks, nil
}

// awaitPort waits for the only port, which the host announces some time after
// the kernel has found its controller.
func awaitPort() (string, error) {
	for deadline := time.Now().Add(portTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if ports, _ := filepath.Glob("/dev/vport*"); len(ports) > 0 {
			return ports[0], nil
		}
	}
	return "", fmt.Errorf("find the virtio-serial port: %w", unix.ENODEV)
}
