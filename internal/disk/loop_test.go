package disk_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestAwaitLoopsOutlastsALingeringMount(t *testing.T) {
	dir := string(roosttest.DataDir(t))
	image, bases := filepath.Join(dir, "image"), disk.NewBases(filepath.Join(dir, "mounts"))
	must(t, os.Link(roosttest.Parts(t).Image, image))
	tree, err := bases.Mount(t.Context(), image)
	must(t, err)
	user, err := os.Open(tree)
	must(t, err, bases.Unmount())

	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := disk.AwaitLoops(brief, dir); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with the image still open, the wait gave %v", err)
	}
	must(t, user.Close(), disk.AwaitLoops(t.Context(), dir))
}
