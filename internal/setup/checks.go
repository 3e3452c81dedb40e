package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/store"
)

// neededBytes covers the base image, the tree that it is built from, and a new pool.
const neededBytes = 7 << 30

// Status is the outcome of a check.
type Status string

// The outcomes. Only Failed keeps roost from working.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
)

// Check is one finding about the host.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Fix is the way forward, unless all is well.
	Fix string `json:"fix,omitempty"`
}

func check(name, fix string, f func() (string, error)) Check {
	detail, err := f()
	if err != nil {
		return Check{Name: name, Status: Failed, Detail: err.Error(), Fix: fix}
	}
	return Check{Name: name, Status: OK, Detail: detail}
}

// hostChecks looks at what setup cannot supply.
func hostChecks(ctx context.Context, data datadir.Dir) []Check {
	checks := []Check{
		check("user", "run it with sudo", checkRoot),
		check("kernel", "use Linux 5.10 or later on x86-64 or arm64", checkKernel),
		check("cgroups", "mount cgroups with the cpu, memory and pids controllers; a container needs --privileged", checkCgroups),
		check("data directory", "choose another with --data, or make room", func() (string, error) { return checkRoom(ctx, data) }),
	}
	if os.Geteuid() != 0 {
		return checks
	}
	return append(checks,
		check("loop devices", "load the kernel's loop module; a container needs --privileged and the host's /dev", checkLoop),
		check("filesystems", "install the kernel's modules for them (on Ubuntu, linux-modules-extra)", checkFilesystems),
		check("network", "use a kernel with network namespaces, veth, tun and nftables; a container needs --privileged", checkNetwork))
}

// CheckHost returns an error that lists everything that keeps this host from
// running machines and that setup cannot supply.
func CheckHost(ctx context.Context, data datadir.Dir) error {
	var problems []string
	for _, c := range hostChecks(ctx, data) {
		if c.Status == Failed {
			problems = append(problems, fmt.Sprintf("  %s: %s\n    fix: %s", c.Name, c.Detail, c.Fix))
		}
	}
	if len(problems) > 0 {
		return errors.New("this host cannot run machines yet:\n" + strings.Join(problems, "\n"))
	}
	return nil
}

func checkRoot() (string, error) {
	if os.Geteuid() != 0 {
		return "", errors.New("the server needs root, for mounts, cgroups and namespaces")
	}
	return "root", nil
}

func checkKernel() (string, error) {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return "", err
	}
	release := unix.ByteSliceToString(name.Release[:])
	detail := fmt.Sprintf("Linux %s on %s", release, runtime.GOARCH)
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor) // an odd one counts as too old
	if major < 5 || major == 5 && minor < 10 || runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return "", errors.New(detail + " is not supported")
	}
	return detail, nil
}

func checkCgroups() (string, error) {
	group, err := cgroup.New(fmt.Sprintf("roost-check-%d", os.Getpid()))
	if err != nil {
		return "", err
	}
	if os.Geteuid() == 0 {
		err = errors.Join(group.Create(), group.Remove())
	}
	return fmt.Sprintf("v%d", group.Version()), err
}

// CheckData refuses a data directory that this build must not touch. Call it
// before the first change to the directory, or to the server that runs from it.
func CheckData(ctx context.Context, data datadir.Dir) error {
	if err := data.Check(); err != nil || data.IsNode() {
		return err
	}
	return store.Check(ctx, data.Database())
}

func checkRoom(ctx context.Context, data datadir.Dir) (string, error) {
	if err := CheckData(ctx, data); err != nil {
		return "", err
	}
	dir := string(data)
	var st unix.Statfs_t
	for err := unix.Statfs(dir, &st); err != nil; err = unix.Statfs(dir, &st) {
		if !errors.Is(err, unix.ENOENT) {
			return "", fmt.Errorf("%s: %w", dir, err)
		}
		dir = filepath.Dir(dir)
	}
	free := int64(st.Bavail) * st.Bsize
	detail := fmt.Sprintf("%s, with %.1f GiB free", data, float64(free)/(1<<30))
	if !data.Exists() && free < neededBytes {
		return "", fmt.Errorf("%s; a new one needs %d GiB", detail, neededBytes>>30)
	}
	return detail, nil
}

func checkLoop() (string, error) {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	return "available", control.Close()
}

func checkFilesystems() (string, error) {
	needed := []string{"ext4", "xfs", "erofs", "overlay"}
	known, err := os.ReadFile("/proc/filesystems")
	if err != nil {
		return "", err
	}
	var missing []string
	for _, name := range needed {
		// The kernel loads a module at the first mount, so it only has to exist.
		if !strings.Contains(string(known), "\t"+name+"\n") && exec.Command("modprobe", "--dry-run", name).Run() != nil {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		return "", errors.New("the kernel lacks " + strings.Join(missing, ", "))
	}
	return strings.Join(needed, ", "), nil
}

// checkNetwork builds a machine's network, with no machine in it.
func checkNetwork() (detail string, err error) {
	dir, err := os.MkdirTemp("/run", "roost-check-")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, network.Remove(dir), os.RemoveAll(dir)) }()
	n, err := network.New(network.Config{})
	if err != nil {
		return "", err
	}
	defer n.Close()
	gateway, err := n.Attach(network.Spec{Dir: dir})
	if err != nil {
		return "", err
	}
	return "namespaces and nftables work", gateway.Close()
}

// needs says which boundaries the settings call for on this host.
func needs(s config.Settings) (gvisor, vm bool) {
	_, noKVM := os.Stat("/dev/kvm")
	mayUseKVM := s.Isolation == config.Auto && noKVM == nil && runtime.GOARCH == "amd64"
	return s.Isolation != config.VM, s.Isolation == config.VM || s.Accel != config.Auto || mayUseKVM
}
