package rootfs

import (
	"archive/tar"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/image"
	packed "github.com/roostvm/roost/internal/tartree/layer"
)

// What the unpacker accepts must get through mkfs.erofs and the kernel unchanged.
func TestATreeAtTheLimitsIsPackedAsItIs(t *testing.T) {
	early, late := file("early", ""), file("late", "")
	early.ModTime, late.ModTime = time.Unix(-100, 0), time.Unix(1<<33, 0)
	entries := layer{
		early, late,
		file(strings.Repeat("n", maxName), "1"),
		file(strings.Repeat("elevenbytes/", maxDepth-1)+"f", "2"),
		file("!", "3"), file("\xff\n%n", "4"),
		symlink("link", strings.Repeat("l", 1000)), link("link2", "link"),
		special(tar.TypeFifo, "fifo", 0, 0), link("fifo2", "fifo"),
		file("owned", "").WithOwner(1<<32-2, 1<<32-2).WithMode(0o7777),
		file("large", strings.Repeat("5", 4000)).WithAttribute("user.a", strings.Repeat("v", 4000)),
		folder("dir").WithAttribute("user.a", strings.Repeat("w", 4000)), file("dir/f", "6"),
		file("named", "").WithAttribute("user."+strings.Repeat("n", 250), "v"),
		folder("acl").WithAttribute(packed.AccessACL, acl).WithAttribute(packed.DefaultACL, acl),
	}
	for i := range 5 { // attributes that several files have are stored once
		entries = append(entries, withAttributes(file(fmt.Sprint("shared", i), "7"), maxAttributes-1).WithCapability(unix.CAP_NET_RAW))
	}
	h, packed, mounted := unpack(t, entries), filepath.Join(t.TempDir(), "image"), t.TempDir()
	must(t, image.Pack(t.Context(), h.tree(""), packed, t.Output()))
	if out, err := exec.Command("mount", "-t", "erofs", "-o", "loop,ro,nosuid,nodev", packed, mounted).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	defer func() { must(t, unix.Unmount(mounted, unix.MNT_DETACH)) }()

	if got, want := list(t, mounted), list(t, h.tree("")); got != want {
		t.Errorf("the files differ: got %d bytes of listing, want %d", len(got), len(want))
	}
	must(t, fs.WalkDir(os.DirFS(h.tree("")), ".", func(name string, _ fs.DirEntry, err error) error {
		if got, want := metadata(t, filepath.Join(mounted, name)), metadata(t, h.tree(name)); got != want {
			t.Errorf("%.50q: got %.200q, want %.200q", name, got, want)
		}
		return err
	}))
}

func metadata(t *testing.T, path string) string {
	t.Helper()
	st := stat(t, path)
	all := fmt.Sprintf("%o %d:%d %v", st.Mode, st.Uid, st.Gid, st.Mtim)
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		all += fmt.Sprint(" ", st.Nlink)
	}
	value := make([]byte, maxAttributeBytes)
	for _, name := range attributes(t, path) {
		n, err := unix.Lgetxattr(path, name, value)
		must(t, err)
		all += fmt.Sprintf(" %s=%s", name, value[:n])
	}
	return all
}
