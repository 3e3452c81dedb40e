package sdk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestJavaScriptSDK(t *testing.T) {
	runSuite(t, "all.js", roosttest.Options{Dev: devserver.DevIsBase})
}

// runSuite compiles src and runs one of its programs against a new server.
func runSuite(t *testing.T, program string, options roosttest.Options) {
	t.Helper()
	startTarget(t, options).run(t, program)
}

func (s target) run(t *testing.T, program string) {
	t.Helper()
	cmd := s.node(t, "--test-reporter=spec", filepath.Join(compile(t), program))
	cmd.Env = append(os.Environ(), "NO_COLOR=1", "ROOST_URL="+s.URL, "ROOST_TOKEN="+s.Token, "ROOST_PROGRAM="+s.Program)
	if report := output(t, cmd); !strings.Contains(report, " fail 0\n") || strings.Contains(report, " pass 0\n") {
		t.Fatal("the suite did not run to its end")
	}
}

// compile returns a directory that has src as JavaScript.
func compile(t *testing.T) string {
	t.Helper()
	modules, err := filepath.Abs("node_modules")
	if _, missing := os.Stat(modules); err != nil || missing != nil {
		t.Fatal("the SDK is not installed; run: make test/sdk/node_modules")
	}
	// The test cache sees only what this process reads itself.
	err = filepath.WalkDir("src", func(_ string, _ fs.DirEntry, err error) error { return err })
	_, lockErr := os.Stat("package-lock.json")
	built := t.TempDir()
	err = errors.Join(err, lockErr, os.Symlink(modules, filepath.Join(built, "node_modules")),
		os.WriteFile(filepath.Join(built, "package.json"), []byte(`{"type":"module"}`), 0o644))
	if err != nil {
		t.Fatal(err)
	}
	// Without types to check, the packages' declarations need not be read.
	output(t, exec.CommandContext(t.Context(), "node", "node_modules/typescript/bin/tsc", "--noCheck", "--noResolve", "--noEmit", "false", "--outDir", built))
	return built
}

// output runs a command that must succeed, logs what it prints, and returns that.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var out strings.Builder
	cmd.Stdout = io.MultiWriter(&out, t.Output())
	cmd.Stderr = cmd.Stdout
	if err := cmd.Run(); err != nil {
		t.Fatalf("%v: %v", cmd, err)
	}
	return out.String()
}
