//go:build linux

package vminit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// miscMajor is the major number of the kernel's miscellaneous devices.
const miscMajor = 10

// onDemandDevices are nodes whose first open makes the kernel load their module.
var onDemandDevices = []struct {
	path   string
	minor  uint32
	mode   os.FileMode
	module string
}{
	{"/dev/net/tun", 200, 0o666, "drivers/net/tun"},
	{"/dev/loop-control", 237, 0o660, "drivers/block/loop"},
}

func loadBootModules() error {
	const dir = "/" + BootModules
	modules, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, module := range modules {
		if err := loadModule(filepath.Join(dir, module.Name())); err != nil {
			return fmt.Errorf("load module %s: %w", module.Name(), err)
		}
	}
	return os.RemoveAll(dir) // the initramfs is memory
}

// offered holds the kernel's modules from Boot on. By then their path may lead to
// the files of a root whom a policy keeps out of the kernel.
var offered *os.Root

// LoadModule loads a module that needs no other, unless the kernel has it. The name
// is its place in the kernel's source, such as "drivers/block/nbd".
func LoadModule(name string) error {
	if _, err := os.Stat("/sys/module/" + filepath.Base(name) + "/initstate"); err == nil {
		return nil
	}
	if offered == nil {
		return fmt.Errorf("load module %s: the modules are not mounted", name)
	}
	file, err := offered.Open("kernel/" + name + ".ko.xz")
	if err == nil {
		defer file.Close()
		err = unix.FinitModule(int(file.Fd()), "", unix.MODULE_INIT_COMPRESSED_FILE)
	}
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("load module %s: %w", name, err)
	}
	return nil
}

// LoadDrivers loads the modules that the devices at these paths need.
func LoadDrivers(paths []string) (err error) {
	for _, node := range onDemandDevices {
		if slices.Contains(paths, node.path) {
			err = errors.Join(err, LoadModule(node.module))
		}
	}
	return err
}

func loadModule(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.FinitModule(int(file.Fd()), "", 0)
}

// modulesDir is where programs look for the running kernel's modules.
func modulesDir() (string, error) {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return "", fmt.Errorf("uname: %w", err)
	}
	return "/lib/modules/" + unix.ByteSliceToString(name.Release[:]), nil
}

// ModprobePath returns the path of the modprobe that comes with the modules.
func ModprobePath() (string, error) {
	dir, err := modulesDir()
	return filepath.Join(dir, Modprobe), err
}

// offerModules lets the kernel load its other modules when it needs them,
// whether or not the image has a modprobe.
func offerModules(device, dir string) (err error) {
	if err := mountAll([]mount{{device, dir, "erofs", unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV, ""}}); err != nil {
		return err
	}
	if offered, err = os.OpenRoot(dir); err != nil {
		return err
	}
	if err := os.WriteFile("/proc/sys/kernel/modprobe", []byte(filepath.Join(dir, Modprobe)), 0); err != nil {
		return err
	}
	for _, node := range onDemandDevices {
		err := errors.Join(
			os.MkdirAll(filepath.Dir(node.path), 0o755),
			unix.Mknod(node.path, unix.S_IFCHR, int(unix.Mkdev(miscMajor, node.minor))),
			os.Chmod(node.path, node.mode),
		)
		if err != nil {
			return fmt.Errorf("make %s: %w", node.path, err)
		}
	}
	return nil
}
