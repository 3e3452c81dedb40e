// Package image builds the read-only root filesystems that machines start from.
package image

import (
	"context"
	"crypto/sha256"
	_ "embed" // for the recipe
	"encoding/hex"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Base is the name of the default image.
const Base = "base"

const suite = "trixie" // Debian 13

var packages = []string{
	"ca-certificates", "curl", "git", "openssh-client", "sudo",
	"python3", "python3-pip", "python3-venv", "python-is-python3", "nodejs", "npm",
	"iproute2", "less", "locales", "mount", "nano", "netbase", "procps", "unzip", "xz-utils",
	"cron", "systemd-standalone-sysusers", // for crontab; without the second, the first brings systemd
}

//go:embed base.sh
var script string

// Recipe changes whenever BuildBase would build something else.
func Recipe() string {
	sum := sha256.Sum256([]byte(suite + strings.Join(packages, ",") + script))
	return hex.EncodeToString(sum[:6])
}

// BuildBase writes the base image to dest, as EROFS. It works in dest's
// directory, which only root may be able to reach and the caller removes.
func BuildBase(ctx context.Context, dest string, log io.Writer) error {
	tree := filepath.Join(filepath.Dir(dest), "tree")
	// apt's lists are kept, so that "apt-get install" works as the first command.
	bootstrap := exec.CommandContext(ctx, "mmdebstrap", "--mode=root", "--variant=apt",
		"--skip=cleanup/apt/lists", "--include="+strings.Join(packages, ","),
		`--customize-hook=chroot "$1" sh -c "$ROOST_RECIPE"`, suite, tree)
	bootstrap.Env = append(os.Environ(), "ROOST_RECIPE="+script)
	// With namespaces of its own, the build's mounts and processes end with it,
	// however it ends.
	bootstrap.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Cloneflags: syscall.CLONE_NEWPID}
	if err := run(bootstrap, log); err != nil {
		return err
	}
	return Pack(ctx, tree, dest, log)
}
