package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/progress"
)

const qemuProgram = "qemu-system-x86_64"

// hostPackage is a Debian package, and the program or file that shows it is there.
type hostPackage struct{ name, provides string }

var (
	commonPackages = []hostPackage{
		{"e2fsprogs", "mkfs.ext4"},
		poolPackage,
		{"erofs-utils", "mkfs.erofs"},
		{"mmdebstrap", "mmdebstrap"},
		{"debian-archive-keyring", "/usr/share/keyrings/debian-archive-keyring.gpg"},
	}
	poolPackage = hostPackage{"xfsprogs", "mkfs.xfs"}
	vmPackage   = hostPackage{"qemu-system-x86", qemuProgram}
)

// ExtendPath adds the administrator's directories to PATH, where the filesystem
// tools are and which su and cron leave out, and Go's, which sudo leaves out.
func ExtendPath() error {
	dirs := filepath.SplitList(os.Getenv("PATH"))
	for _, dir := range []string{"/usr/sbin", "/usr/bin", "/sbin", "/bin", "/usr/local/go/bin"} {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return os.Setenv("PATH", strings.Join(dirs, ":"))
}

func installed(provides string) bool {
	if filepath.IsAbs(provides) {
		_, err := os.Stat(provides)
		return err == nil
	}
	_, err := exec.LookPath(provides)
	return err == nil
}

// runsMachines is false for an api node, which needs no more than a pool.
func runsMachines(s config.Settings) bool { return s.Cluster.Role != config.RoleAPI }

func missingPackages(s config.Settings, withVM bool) (names []string) {
	wanted := slices.Clone(commonPackages)
	if !runsMachines(s) {
		wanted = []hostPackage{poolPackage}
	} else if withVM {
		wanted = append(wanted, vmPackage)
	}
	for _, p := range wanted {
		if !installed(p.provides) {
			names = append(names, p.name)
		}
	}
	return names
}

func installPackages(ctx context.Context, s config.Settings) error {
	_, vm := needs(s)
	missing := missingPackages(s, vm)
	if len(missing) == 0 {
		return nil
	}
	list := strings.Join(missing, ", ")
	if !installed("apt-get") {
		return fmt.Errorf("this host has no apt-get; install its equivalents of these Debian packages, then try again: %s", list)
	}
	return progress.Step(os.Stderr, "Installing "+list, func(log io.Writer) error {
		apt := func(args ...string) error {
			cmd := exec.CommandContext(ctx, "apt-get", append([]string{"-o", "DPkg::Lock::Timeout=300"}, args...)...)
			cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
			cmd.Stdout, cmd.Stderr = log, log
			return cmd.Run()
		}
		_ = apt("update") // one broken source fails it; the install tells whether that matters
		if err := apt(append([]string{"install", "--yes", "--no-install-recommends"}, missing...)...); err != nil {
			return err
		}
		return recordPackages(s.Data, missing)
	})
}

// recordPackages lets an uninstall say which packages came with roost.
func recordPackages(data datadir.Dir, names []string) error {
	all, err := installedPackages(data)
	if err := errors.Join(err, data.Init()); err != nil {
		return err
	}
	all = slices.Compact(slices.Sorted(slices.Values(append(all, names...))))
	return atomicfile.Write(data.Packages(), []byte(strings.Join(all, "\n")+"\n"), 0o644)
}

func installedPackages(data datadir.Dir) ([]string, error) {
	text, err := os.ReadFile(data.Packages())
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return strings.Fields(string(text)), err
}
