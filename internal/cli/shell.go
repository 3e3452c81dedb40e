package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/roostvm/roost/client"
)

// findShell names the machine's shell, for a definition that has to hold a program.
func findShell(ctx context.Context, m *client.Machine) (string, error) {
	out, err := m.Shell(ctx, "-c", `echo "$0"`).Output()
	if exit, ok := errors.AsType[*client.ExitError](err); ok {
		return "", fmt.Errorf("--shell: %s", cmp.Or(strings.TrimSpace(string(exit.Stderr)), err.Error()))
	}
	// What a start-up file prints comes first.
	for _, shell := range []string{"/bin/sh", "sh"} {
		if strings.HasSuffix("\n"+string(out), "\n"+shell+"\n") {
			return shell, err
		}
	}
	return "bash", err
}
