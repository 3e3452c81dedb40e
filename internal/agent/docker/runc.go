package docker

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/roostvm/roost/internal/wire"
)

// Runc is the name under which the agent's program stands in for runc under gVisor.
// runc opens a container's terminal with TIOCGPTPEER, which gVisor lacks.
const Runc = "runc"

// realRunc is a link to the system's.
const realRunc = privateDir + "/runc"

// standInForRunc puts the agent's program first on the daemon's PATH.
func (s setUp) standInForRunc() error {
	runc := s.findProgram(Runc)
	if runc == "" {
		return nil // the daemon says so, unless it has another runtime
	}
	if err := os.Symlink(runc, realRunc); err != nil {
		return err
	}
	return os.Symlink(wire.AgentPath, s.bin+"/"+Runc)
}

// RuncMain runs the real runc with args, and returns its exit status.
func RuncMain(args []string) int {
	path, err := os.Readlink(realRunc)
	if err == nil {
		args = append([]string{path}, args...)
		if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--console-socket") }) {
			var status int
			if status, err = runWithTerminal(args); err == nil {
				return status
			}
		} else {
			err = syscall.Exec(path, args, os.Environ())
		}
	}
	fmt.Fprintln(os.Stderr, "roost-agent: run runc:", err)
	return 1
}
