package system

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/roostvm/roost/internal/wire"
)

func TestFurnishKeepsTheOwnersFiles(t *testing.T) {
	root := t.TempDir()
	own := filepath.Join(root, ".sprite/llm.txt")
	if err := put(own, "mine", 0o644); err != nil {
		t.Fatal(err)
	}
	if err := furnish(root); err != nil {
		t.Fatal(err)
	}
	if text, err := os.ReadFile(own); string(text) != "mine" {
		t.Errorf("the owner's file holds %.50q, %v", text, err)
	}
	if target, err := os.Readlink(filepath.Join(root, ".sprite/bin/sprite-env")); target != wire.AgentPath {
		t.Errorf("sprite-env leads to %q, %v", target, err)
	}
}
