//go:build slow

package sdk

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowE2BFirstUseOfTheInterpreter(t *testing.T) {
	t.Parallel()
	tools := t.TempDir()
	if err := os.WriteFile(filepath.Join(tools, "mmdebstrap"), []byte("#!/bin/sh\nexec sleep 3000\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	s := startE2B(t, roosttest.Options{Env: []string{"PATH=" + tools + ":" + os.Getenv("PATH")}})
	s.node(t, "", "run.js", "first_use.js")
	if log := s.server.Log(); strings.Count(log, "building an image") != 1 {
		t.Errorf("the create did not begin one build:\n%s", log)
	}
}
