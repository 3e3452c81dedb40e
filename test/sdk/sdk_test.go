package sdk

import (
	"errors"
	"io"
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
	modules, err := filepath.Abs("node_modules")
	if _, missing := os.Stat(modules); err != nil || missing != nil {
		t.Fatal("the SDK is not installed; run: make test/sdk/node_modules")
	}
	// The test cache sees only what this process reads itself.
	_, err = os.ReadDir("src")
	_, lockErr := os.Stat("package-lock.json")
	built := t.TempDir()
	err = errors.Join(err, lockErr, os.Symlink(modules, filepath.Join(built, "node_modules")),
		os.WriteFile(filepath.Join(built, "package.json"), []byte(`{"type":"module"}`), 0o644))
	if err != nil {
		t.Fatal(err)
	}
	node(t, nil, "node_modules/typescript/bin/tsc", "--noCheck", "--noEmit", "false", "--outDir", built)

	server := roosttest.Start(t, options)
	report := node(t, []string{"ROOST_URL=" + server.URL, "ROOST_TOKEN=" + server.Token, "ROOST_PROGRAM=" + server.Program}, "--test-reporter=spec", filepath.Join(built, program))
	if !strings.Contains(report, " fail 0\n") || strings.Contains(report, " pass 0\n") {
		t.Fatal("the suite did not run to its end")
	}
}

func node(t *testing.T, env []string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "node", args...)
	cmd.Env = append(os.Environ(), append(env, "NO_COLOR=1")...)
	var out strings.Builder
	cmd.Stdout = io.MultiWriter(&out, t.Output())
	cmd.Stderr = cmd.Stdout
	if err := cmd.Run(); err != nil {
		t.Fatalf("%v: %v", cmd, err)
	}
	return out.String()
}
