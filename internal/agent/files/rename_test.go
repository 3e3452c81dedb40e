package files

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAMoveSparesWhatWasWrittenSinceItsCopy(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "file")
	write := func(text string) {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	seen := func(path string) original {
		info, err := os.Lstat(path)
		if err != nil {
			t.Fatal(err)
		}
		return original{path, info}
	}
	emptyDir := seen(dir)
	write("copied")
	shortFile := seen(file)
	write("copied, and more")
	if shortFile.remove() == nil || emptyDir.remove() == nil {
		t.Error("something that had changed was removed")
	}
	if err := seen(file).remove(); err != nil {
		t.Error(err)
	}
}
