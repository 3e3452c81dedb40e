package setup

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/roostvm/roost/internal/driver/gvisor/runsc"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/version"
)

const agentPackage = "github.com/roostvm/roost/cmd/roost-agent"

// helper is a program that runs beside roost.
type helper struct {
	part, file string
	// recipe is empty if this roost cannot build it.
	recipe string
	build  func(ctx context.Context, dest string, log io.Writer) error
}

func agentHelper() helper {
	return helper{parts.Agent, "roost-agent", version.Module(), func(ctx context.Context, dest string, log io.Writer) error {
		cmd := exec.CommandContext(ctx, "go", "install", "-ldflags=-s", agentPackage+"@"+version.Module())
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOBIN="+filepath.Dir(dest))
		cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Dir(dest), log, log
		if err := cmd.Run(); err != nil {
			return err
		}
		return os.Rename(filepath.Join(filepath.Dir(dest), "roost-agent"), dest)
	}}
}

func runscHelper() helper {
	return helper{parts.Runsc, "runsc", runsc.Recipe(), func(ctx context.Context, dest string, log io.Writer) error {
		return runsc.Build(ctx, dest, runtime.GOARCH, log)
	}}
}

// program makes current the helper that came with this roost. A required one that
// did not is built.
func (in installer) program(ctx context.Context, h helper, required bool) error {
	if found := findHelper(h.file); found != "" {
		digest, err := in.blobs.Add(found)
		if err != nil {
			return err
		}
		return in.blobs.Name(h.part, digest)
	}
	if !required {
		return nil
	}
	in.refresh = true // a helper always matches the program
	return in.build(h.part, h.recipe, "Building "+h.file, func(dest string, log io.Writer) error {
		if h.recipe == "" {
			return fmt.Errorf("%s is neither beside roost nor in ../lib/roost; install the whole package or, in a checkout, run: make build", h.file)
		}
		if !installed("go") {
			return fmt.Errorf(`%s did not come with this roost, and there is no go on PATH to build it; if sudo hides yours, run: sudo env "PATH=$PATH" roost setup`, h.file)
		}
		return h.build(ctx, dest, log)
	})
}

// findHelper returns the path of a program that came with this one, or "".
func findHelper(file string) string {
	self, err := os.Executable()
	if err != nil {
		return ""
	}
	for _, dir := range []string{".", "../lib/roost"} {
		if found := filepath.Join(filepath.Dir(self), dir, file); installed(found) {
			return found
		}
	}
	return ""
}
