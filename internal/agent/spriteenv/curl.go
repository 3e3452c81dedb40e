package spriteenv

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// curl replaces the process with curl, whose exit status is then the command's.
func (e Env) curl(args []string) error {
	argv := curlCommand(e.Socket, args)
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), "/usr/bin") {
		if filepath.IsAbs(dir) {
			_ = syscall.Exec(filepath.Join(dir, argv[0]), argv, os.Environ()) // returns only if it cannot be run
		}
	}
	return fmt.Errorf("cannot run %s; install it with: sudo apt-get install %[1]s", argv[0])
}

// curlCommand turns the path among curl's options into a URL. Options take paths
// too, as in "-o /dev/null", so one that looks like a route comes first.
func curlCommand(socket string, args []string) []string {
	args = slices.Clone(args)
	at := slices.IndexFunc(args, func(arg string) bool {
		return strings.HasPrefix(arg, "/v1/") || arg == "/info" || strings.HasPrefix(arg, "http://")
	})
	for i := len(args) - 1; at < 0 && i >= 0; i-- {
		if strings.HasPrefix(args[i], "/") {
			at = i
		}
	}
	if at >= 0 && strings.HasPrefix(args[at], "/") {
		args[at] = "http://sprite" + args[at]
	}
	return append([]string{"curl", "--silent", "--show-error", "--unix-socket", socket}, args...)
}
