package system

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/apisock"
	"github.com/roostvm/roost/internal/version"
	"github.com/roostvm/roost/internal/wire"
)

const (
	guideFile   = "/run/roost/llm.txt"
	versionFile = "/run/roost/version.txt"
)

//go:embed llm.txt
var guide string

// spriteLinks are all that the disk holds of the Sprites files. What they lead to
// comes with each boot, so that neither a boot nor an upgrade changes the disk.
var spriteLinks = map[string]string{
	"/.sprite/api.sock":       apisock.Path,
	"/.sprite/llm.txt":        guideFile,
	"/.sprite/policy":         wire.PolicyDir,
	"/.sprite/version.txt":    versionFile,
	"/.sprite/bin/sprite-env": wire.AgentPath,
	// A login shell and sudo have a PATH of their own.
	"/usr/local/bin/sprite-env": wire.AgentPath,
}

// furnish supplies the files under /.sprite that programs expect. It leaves alone
// whatever the machine's owner has put in their place.
func furnish(root string) error {
	errs := []error{
		put(filepath.Join(root, guideFile), guide, 0o444),
		put(filepath.Join(root, versionFile), version.String()+"\n", 0o444),
	}
	for path, target := range spriteLinks {
		errs = append(errs, addLink(filepath.Join(root, path), target))
	}
	return errors.Join(errs...)
}

func addLink(path, target string) error {
	err := os.Symlink(target, path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(path), 0o755); err == nil {
			err = os.Symlink(target, path)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// showOwnProgram gives a VM's agent, which comes from the initramfs, the path that
// it has under gVisor.
func showOwnProgram() error {
	err := unix.Mount("/proc/self/exe", wire.AgentPath, "", unix.MS_BIND, "")
	if err == nil {
		err = unix.Mount("", wire.AgentPath, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
	}
	if err != nil {
		return fmt.Errorf("mount the agent on %s: %w", wire.AgentPath, err)
	}
	return nil
}
