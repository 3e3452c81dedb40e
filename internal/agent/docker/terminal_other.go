//go:build !amd64

package docker

import (
	"os"
	"syscall"
)

// runWithTerminal cannot help runc on this architecture.
func runWithTerminal(args []string) (int, error) {
	return 0, syscall.Exec(args[0], args, os.Environ())
}
