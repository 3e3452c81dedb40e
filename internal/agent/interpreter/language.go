package interpreter

import (
	"embed"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// The languages whose kernels the agent brings with it.
const (
	python     = "python"
	javascript = "javascript"
	typescript = "typescript"
	bash       = "bash"
)

//go:embed kernels/python/*.py kernels/node/*.cjs kernels/bash/*.sh
var kernels embed.FS

// language says how to start a kernel.
type language struct {
	name string
	// prepare runs as the kernel's user. It writes the kernel's files, sets its link and fills in
	// its command. It returns the kernel's stdin, or -1, also with an error.
	prepare func(k *kernel, cmd *wire.Command) (stdin int, err error)
}

type ownKernel struct {
	program, debianPackage string
	prepare                func(*kernel, *wire.Command) (int, error)
}

var own = map[string]ownKernel{
	python:     {"python3", "python3-ipykernel", preparePython},
	javascript: {"node", "nodejs", prepareNode(javascript)},
	typescript: {"node", "nodejs node-typescript", prepareNode(typescript)},
	bash:       {"bash", "bash", prepareBash},
}

var shortNames = map[string]string{
	"": python, "py": python, "python3": python, "js": javascript, "node": javascript, "ts": typescript, "sh": bash, "shell": bash,
}

func fullName(name string) string {
	name = strings.ToLower(strings.TrimSpace(name))
	if full, ok := shortNames[name]; ok {
		return full
	}
	return name
}

func findLanguage(name string, s *settings) (language, error) {
	name = fullName(name)
	o, ok := own[name]
	if !ok {
		return findKernelspec(name, s)
	}
	if !s.has(o.program) {
		return language{}, failure(wire.CodeNoKernel, "this machine has no %s, which %s needs; use the image code-interpreter, or run: sudo apt-get install %s",
			o.program, name, o.debianPackage)
	}
	return language{name, o.prepare}, nil
}

// checkVariables refuses variables that a language's kernel cannot set for one cell.
func checkVariables(language string, once map[string]string) error {
	for name := range once {
		if _, ok := own[language]; !ok && language != rLanguage {
			return errno.New(unix.EINVAL, "the kernel for %s takes no variables for one cell; set them in the code, or on the machine", language)
		}
		if language == bash && !shellName.MatchString(name) {
			return errno.New(unix.EINVAL, "Bash has no variable named %.80q; use letters, digits and _", name)
		}
	}
	return nil
}

// unpack copies one of the embedded directories to a new one in the kernel's.
func (k *kernel) unpack(from, name string) (string, error) {
	files, err := fs.Sub(kernels, "kernels/"+from)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(k.dir, name)
	return dir, os.CopyFS(dir, files)
}

func openNull() (int, error) { return unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0) }

func preparePython(k *kernel, cmd *wire.Command) (int, error) {
	dir, err := k.unpack("python", "roost_kernel")
	if err != nil {
		return -1, err
	}
	_, connection, err := newJupyter(k)
	if err != nil {
		return -1, err
	}
	k.adaptable, cmd.Args = true, []string{"python3", filepath.Join(dir, "launch.py"), connection, k.started.owner.Home}
	return openNull()
}

func prepareNode(dialect string) func(*kernel, *wire.Command) (int, error) {
	return func(k *kernel, cmd *wire.Command) (int, error) {
		dir, err := k.unpack("node", "node")
		if err != nil {
			return -1, err
		}
		// Node cannot move a descriptor. Its own copy of acorn is among its internals.
		k.adaptable, cmd.Args = true, []string{
			"/bin/sh", "-c", `exec "$@" 3<&0 </dev/null`, "sh", "node", "--expose-internals", filepath.Join(dir, "kernel.cjs"), dialect,
		}
		return newLines(k, func(req request) ([]byte, error) { return json.Marshal(req) })
	}
}
