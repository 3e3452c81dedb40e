package interpreter

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/roostvm/roost/internal/wire"
)

var shellName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// prepareBash runs an interactive shell, because only that kind goes on after a syntax error,
// an unset variable or an interruption. Each cell is a file that it sources.
func prepareBash(k *kernel, cmd *wire.Command) (int, error) {
	dir, err := k.unpack("bash", "bash")
	if err != nil {
		return -1, err
	}
	k.adaptable, cmd.Args = true, []string{"bash", "--noediting", "--rcfile", filepath.Join(dir, "kernel.sh"), "-i"}
	setUp, cell := filepath.Join(k.dir, "set-up"), filepath.Join(k.dir, "cell")
	seeded := false
	return newLines(k, func(req request) ([]byte, error) {
		req.Copied = req.Copied && !seeded
		seeded = seeded || strings.Contains(req.Code, "RANDOM=")
		err := k.started.user.Do(func() error {
			if err := os.WriteFile(setUp, shellSetUp(req), 0o600); err != nil {
				return err
			}
			return os.WriteFile(cell, []byte(req.Code+"\n"), 0o600)
		})
		// See kernel.sh for the descriptors.
		const line = `__roost_serial=%d; \builtin . %s; __roost_begin; \builtin . %s </dev/null >&250 2>&251 250>&- 251>&-`
		return fmt.Appendf(nil, line, req.Serial, quote(setUp), quote(cell)), err
	})
}

func shellSetUp(req request) []byte {
	var script bytes.Buffer
	for name, value := range req.Set {
		switch {
		case !shellName.MatchString(name):
		case value == nil:
			fmt.Fprintf(&script, "unset %s\n", name)
		default:
			fmt.Fprintf(&script, "export %s=%s\n", name, quote(*value))
		}
	}
	if req.Dir != "" {
		fmt.Fprintf(&script, "cd %s\n", quote(req.Dir))
	}
	if req.Home != "" {
		script.WriteString("read -r HOSTNAME </proc/sys/kernel/hostname\n")
	}
	if req.Copied {
		script.WriteString("RANDOM=${SRANDOM:-$(date +%N)}\n")
	}
	for name, value := range req.Once {
		fmt.Fprintf(&script, "__roost_once %s %s\n", name, quote(value))
	}
	return script.Bytes()
}
