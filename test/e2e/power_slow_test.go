//go:build slow

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/roostvm/roost/internal/roosttest"
)

func runOnHost(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", args, err, out)
	}
}

// mountNew makes a sparse file of that size, formats it with the command, and mounts it.
func mountNew(t *testing.T, image, dir, size string, mkfs ...string) {
	t.Helper()
	runOnHost(t, "truncate", "--size", size, image)
	runOnHost(t, append(mkfs, image)...)
	runOnHost(t, "mount", "-o", "loop,X-mount.mkdir", image, dir)
	t.Cleanup(func() { runOnHost(t, "umount", dir) })
}

// fragileSite is a site whose host can lose power. Its data directory is on a
// filesystem of its own, whose device is a file that can be cloned at any instant.
type fragileSite struct {
	*site
	device, mount string
}

func newFragileSite(t *testing.T, isolation string, start func(*testing.T, roosttest.Options) *site) fragileSite {
	work := string(roosttest.DataDir(t))
	under := filepath.Join(work, "under")
	s := fragileSite{device: filepath.Join(under, "device"), mount: filepath.Join(work, "host")}
	mountNew(t, under+".img", under, "32G", "mkfs.xfs", "-q", "-m", "reflink=1")
	mountNew(t, s.device, s.mount, "12G", "mkfs.ext4", "-q", "-T", "largefile")
	s.site = start(t, roosttest.Options{Isolation: isolation, Data: filepath.Join(s.mount, "data")})
	runOnHost(t, "sync", "--file-system", s.mount) // the test's own links to the image
	return s
}

// cutPower leaves the host as a power cut would: without the server, the machines and
// their mounts, and with only what had reached the device. All that was in the page
// cache of a guest's disk, of the pool or of the filesystem under it is lost.
func (s fragileSite) cutPower() {
	s.t.Helper()
	s.Kill()
	left := s.device + ".left"
	runOnHost(s.t, "cp", "--reflink=always", s.device, left)
	must(s.t, roosttest.Parts(s.t).Remove(s.Data)) // on a device that is about to be dropped
	runOnHost(s.t, "umount", s.mount)
	must(s.t, os.Rename(left, s.device))
	runOnHost(s.t, "mount", "-o", "loop", s.device, s.mount)
}
