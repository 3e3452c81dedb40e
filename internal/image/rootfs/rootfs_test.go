package rootfs

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/imagetest"
	packed "github.com/roostvm/roost/internal/tartree/layer"
)

func special(kind byte, name string, major, minor int64) imagetest.Entry {
	return imagetest.Entry{Header: tar.Header{Typeflag: kind, Name: name, Mode: 0o666, Devmajor: major, Devminor: minor}}
}

func withAttributes(e imagetest.Entry, count int) imagetest.Entry {
	for i := range count {
		e = e.WithAttribute(fmt.Sprint("user.", i), strings.Repeat("v", i%7))
	}
	return e
}

var accepted = []struct {
	name   string
	layers []layer
	want   string
}{
	{"forms of names", []layer{{folder("./"), file("./a", "1"), file("/b", "2"), file("c//d/../e", "3"), file("..f", "4")}}, "..f=4 a=1 b=2 c/ c/e=3"},
	{"directories merge", []layer{{file("d/a", "1")}, {folder("d/"), file("d/b", "2")}}, "d/ d/a=1 d/b=2"},
	{"types replace each other", []layer{
		{file("a/x/y", "1"), file("b", "2"), symlink("c", "a"), file("d/x", "3")},
		{file("a", "4"), folder("b"), folder("c"), symlink("d", "b")},
	}, "a=4 b/ c/ d>b"},
	{"a FIFO is replaced, not opened", []layer{{special(tar.TypeFifo, "p", 0, 0), special(tar.TypeFifo, "q", 0, 0)}, {file("p", "1")}}, "p=1 q|"},

	{"whiteouts", []layer{{file("a", "1"), file("d/e/f", "2"), file("k", "3")}, {file(".wh.a", ""), file(".wh.d", "")}}, "k=3"},
	{"whiteouts of nothing", []layer{{file("f", "1"), file(".wh.x", "")}, {file(".wh.y", ""), file("no/.wh.z", ""), file("f/.wh.z", "")}}, "f=1"},
	{"a whiteout spares its own layer", []layer{{file("a", "1"), file("d/old", "1")}, {file("a", "2"), file("d/new", "2"), file(".wh.a", ""), file(".wh.d", "")}}, "a=2 d/ d/new=2"},
	{"a whiteout removes a link, not its target", []layer{{file("d/a", "1"), symlink("l", "d")}, {file(".wh.l", "")}}, "d/ d/a=1"},
	{"a whiteout follows a lower link", []layer{{file("usr/bin/a", "1"), symlink("bin", "/usr/bin")}, {file("bin/.wh.a", "")}}, "bin>/usr/bin usr/ usr/bin/"},
	{"a whiteout does not follow its own layer's link", []layer{{file("lib/a", "1"), file("usr/lib/a", "2")}, {symlink("lib", "usr/lib"), file("lib/.wh.a", "")}}, "lib>usr/lib usr/ usr/lib/ usr/lib/a=2"},
	{"opaque first", []layer{{file("d/a", "1"), file("d/s/b", "1"), file("k", "1")}, {folder("d"), file("d/.wh..wh..opq", ""), file("d/s/c", "2")}}, "d/ d/s/ d/s/c=2 k=1"},
	{"opaque last", []layer{{file("d/a", "1"), file("d/s/b", "1")}, {folder("d"), file("d/s/c", "2"), file("d/.wh..wh..opq", "")}}, "d/ d/s/ d/s/c=2"},
	{"opaque root", []layer{{file("a", "1")}, {file("b", "2"), file(".wh..wh..opq", "")}}, "b=2"},
	{"opaque twice", []layer{{file("d/a", "1")}, {file("d/.wh..wh..opq", ""), file("d/b", "2")}, {file("d/.wh..wh..opq", ""), file("d/c", "3")}}, "d/ d/c=3"},
	{"AUFS's files", []layer{{file("a", "1")}, {folder(".wh..wh.plnk"), file(".wh..wh.plnk/1.2", "x"), file(".wh..wh.aufs", "")}}, "a=1"},

	{"a replaced file leaves its other names", []layer{{file("a", "1"), link("b", "a")}, {file("a", "2")}}, "a=2 b=1"},
	{"hard links across layers and links", []layer{{file("usr/a", "1"), symlink("u", "/usr"), file("b", "old")}, {link("b", "/u/a")}}, "b=1 u>/usr usr/ usr/a=1"},
	{"a hard link to itself", []layer{{file("a", "1"), link("a", "./a")}}, "a=1"},
	{"a hard link to a symbolic link", []layer{{symlink("s", "/outside/secret"), link("h", "s")}}, "h>/outside/secret s>/outside/secret"},

	{"absolute links stay inside", []layer{{folder("usr/bin"), symlink("bin", "/usr/bin")}, {file("bin/sh", "1")}}, "bin>/usr/bin usr/ usr/bin/ usr/bin/sh=1"},
	{"a dangling link gets its directory", []layer{{symlink("var/run", "../run"), file("var/run/x/y", "1")}}, "run/ run/x/ run/x/y=1 var/ var/run>../run"},
	{"a link to the host's directory", []layer{{symlink("l", "/outside"), file("l/secret", "1")}, {file("l/.wh.secret", ""), file("l/.wh..wh..opq", "")}}, "l>/outside outside/"},
	{"a link to the host's file", []layer{{symlink("l", "/outside/secret"), symlink("m", "../outside")}, {file("l", "1"), folder("m").WithMode(0o777)}}, "l=1 m/"},
	{"a link that climbs too far is only text", []layer{{symlink("l", "../../outside/secret").WithOwner(5, 5)}}, "l>../../outside/secret"},

	{"devices", []layer{{file("a", "1")}, {special(tar.TypeChar, "a", 0, 0), special(tar.TypeBlock, "dev/b", 7, 0), link("dev/c", "dev/b")}}, "dev/"},
}

func TestLayersMakeTheRightTree(t *testing.T) {
	for _, c := range accepted {
		t.Run(c.name, func(t *testing.T) {
			if got := list(t, unpack(t, c.layers...).tree("")); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

var refused = []struct {
	name  string
	layer layer
	words string
}{
	{"a name that climbs", layer{file("../outside/secret", "x")}, "leaves the image's root"},
	{"a name that climbs late", layer{file("a/../../outside/new", "x")}, "leaves the image's root"},
	{"an absolute name that climbs", layer{file("/../outside/new", "x")}, "leaves the image's root"},
	{"the parent itself", layer{folder("..")}, "leaves the image's root"},
	{"a whiteout that climbs", layer{file("../outside/.wh.secret", "")}, "leaves the image's root"},
	{"a hard link that climbs", layer{link("a", "../outside/secret")}, "leaves the image's root"},
	{"a hard link to the host's path", layer{link("a", "/outside/secret")}, "is not in the image"},
	{"a hard link through an absolute link", layer{symlink("l", "/outside"), link("a", "l/secret")}, "is not in the image"},
	{"a hard link through a link that climbs", layer{symlink("l", "../outside"), link("a", "l/secret")}, "leaves the image's root"},
	{"a write through a link that climbs", layer{symlink("d/l", "../../outside"), file("d/l/secret", "x")}, "leaves the image's root"},
	{"a write through two links", layer{symlink("a", "."), symlink("b", "a/.."), file("b/outside/secret", "x")}, "leaves the image's root"},
	{"a loop", layer{symlink("a", "b"), symlink("b", "a"), file("a/x", "")}, "too many symbolic links"},
	{"a whiteout of the parent", layer{file("d/x", ""), file("d/.wh...", "")}, "names no file"},
	{"a whiteout of its directory", layer{file(".wh..", "")}, "names no file"},
	{"a link for a root", layer{symlink(".", "/outside")}, "replace the image's root"},
	{"a hard link to a directory", layer{folder("d"), link("a", "d")}, "is a directory"},
	{"a hard link to the root", layer{link("a", "/")}, "is a directory"},
	{"a missing hard link to itself", layer{link("a", "a")}, "is not in the image"},
	{"an empty link", layer{symlink("a", "")}, "link to nothing"},
	{"a file below a file", layer{file("a", ""), file("a/b", "")}, "not a directory"},
	{"a long name", layer{file(strings.Repeat("n", 255), "")}, "too long"},
	{"a long path", layer{file(strings.Repeat(strings.Repeat("n", 200)+"/", 16)+"f", "")}, "too long"},
	{"a path made deep by a link", layer{symlink("l", strings.Repeat("d/", 200)), file("l/"+strings.Repeat("d/", 100)+"f", "")}, "too long"},
	{"no owner", layer{file("a", "").WithOwner(1<<32-1, 0).WithMode(0o4755)}, "impossible owner"},
	{"an unknown type", layer{special('M', "a", 0, 0)}, "unknown type"},
	{"a malformed capability", layer{file("a", "").WithAttribute(packed.Capability, "x")}, "security.capability"},
	{"large attributes", layer{file("a", "").WithAttribute("user.a", strings.Repeat("x", 5000))}, "extended attributes"},
	{"many attributes", layer{withAttributes(file("a", ""), maxAttributes+1)}, "extended attributes"},
}

func TestBadEntriesAreRefused(t *testing.T) {
	for _, c := range refused {
		t.Run(c.name, func(t *testing.T) {
			wantFault(t, newHost(t).apply(t, roomy(), tars(t, layer{file("lower", "")}, c.layer)...), fault.Invalid, c.words)
		})
	}
}

// acl lets user 7 read and search: version 2, then a tag, permissions and an id for each entry.
const acl = "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x02\x00\x05\x00\x07\x00\x00\x00" +
	"\x04\x00\x05\x00\xff\xff\xff\xff" + "\x10\x00\x05\x00\xff\xff\xff\xff" + "\x20\x00\x05\x00\xff\xff\xff\xff"

func TestMetadata(t *testing.T) {
	exact := file("exact", "")
	exact.ModTime, exact.Format = imagetest.Time.Add(123*time.Nanosecond), tar.FormatPAX
	h := unpack(t, layer{
		folder("shared").WithOwner(1, 2).WithMode(0o3775).WithAttribute(packed.DefaultACL, acl),
		file("shared/implied/plain", ""), file("shared/gone", ""),
		file("tool", "x").WithOwner(100000, 200000).WithMode(0o6711).WithCapability(13), link("same", "tool"),
		symlink("link", "tool").WithOwner(3, 4),
		special(tar.TypeFifo, "shared/fifo", 0, 0).WithOwner(5, 6),
		folder("again").WithAttribute("user.old", "1"),
		folder("steer").WithAttribute("trusted.overlay.opaque", "y").WithAttribute("trusted.overlay.redirect", "/outside").
			WithAttribute("user.overlay.opaque", "y").WithAttribute("security.ima", "x").WithAttribute("com.apple.provenance", "x").WithAttribute("user.note", "1"),
		exact,
	}, layer{file("shared/later", ""), file("shared/.wh.gone", ""), folder("again").WithMode(0o700).WithAttribute("user.new", "1")})

	for name, want := range map[string]string{
		"shared":               "43775 1:2 [system.posix_acl_default]",
		"shared/implied":       "40755 0:0 []",
		"shared/implied/plain": "100644 0:0 []",
		"shared/later":         "100644 0:0 []",
		"shared/fifo":          "10666 5:6 []",
		"same":                 "106711 100000:200000 [security.capability]",
		"link":                 "120777 3:4 []",
		"again":                "40700 0:0 [user.new]",
		"steer":                "40755 0:0 [user.note]",
	} {
		st := stat(t, h.tree(name))
		if got := fmt.Sprintf("%o %d:%d %v", st.Mode, st.Uid, st.Gid, attributes(t, h.tree(name))); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
		if name != "shared/implied" && st.Mtim.Sec != imagetest.Time.Unix() {
			t.Errorf("%s was changed at %v", name, time.Unix(st.Mtim.Unix()))
		}
	}
	if a, b := stat(t, h.tree("tool")), stat(t, h.tree("same")); a.Ino != b.Ino || a.Nlink != 2 {
		t.Errorf("the hard links have inodes %d and %d, with %d names", a.Ino, b.Ino, a.Nlink)
	}
	if got := stat(t, h.tree("exact")).Mtim.Nsec; got != 123 {
		t.Errorf("got %d nanoseconds", got)
	}
}

// sparseTar has GNU tar write a file that is a hole, but for a word in its middle.
func sparseTar(t *testing.T, format string, size int64) []byte {
	t.Helper()
	dir := t.TempDir()
	f, err := os.Create(dir + "/sparse")
	must(t, err)
	_, err = f.WriteAt([]byte("word"), size/2)
	must(t, errors.Join(err, f.Truncate(size), f.Close()))
	data, err := exec.Command("tar", "--sparse", "--format", format, "-C", dir, "-c", "sparse").Output()
	must(t, err)
	if len(data) > 1<<20 {
		t.Fatalf("the tar has %d bytes, so it is not sparse", len(data))
	}
	return data
}

func TestSparseFiles(t *testing.T) {
	const size = 8 << 20
	want := make([]byte, size)
	copy(want[size/2:], "word")
	for _, format := range []string{"gnu", "posix"} {
		h, data := newHost(t), sparseTar(t, format, size)
		must(t, h.apply(t, roomy(), data))
		got, err := os.ReadFile(h.tree("sparse"))
		must(t, err)
		if used := stat(t, h.tree("sparse")).Blocks * 512; !bytes.Equal(got, want) || used > size/8 {
			t.Errorf("%s: got %d bytes, right: %v, which take %d", format, len(got), bytes.Equal(got, want), used)
		}

		limits := roomy()
		limits.Bytes = size * 3 / 2
		wantFault(t, newHost(t).apply(t, limits, data, data), fault.TooLarge, "--max-image-size")
	}
}

// endless repeats itself for ever.
type endless []byte

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, *e)
	*e = slices.Concat((*e)[n:], (*e)[:n])
	return n, nil
}

func TestLimits(t *testing.T) {
	small := roomy()
	small.Bytes, small.Entries = 1<<20, 100
	one := imagetest.Tar(t, file("a", "").WithAttribute("user.a", "1"))
	for name, c := range map[string]struct {
		r     io.Reader
		words string
	}{
		"a large file":        {bytes.NewReader(sparseTar(t, "posix", 1<<40)), "size limit of 1MiB"},
		"endless entries":     {new(endless(one[:1536])), "100 files"},
		"implied directories": {bytes.NewReader(imagetest.Tar(t, file(strings.Repeat("d/", 101)+"f", ""))), "100 files"},
		"endless headers":     {new(endless(one[:1024])), "size limit"},
		"an endless end":      {new(make(endless, 4096)), "size limit"},
	} {
		t.Run(name, func(t *testing.T) {
			err := newHost(t).do(t, small, func(tree *Tree) error { return tree.AddLayer(t.Context(), c.r) })
			wantFault(t, err, fault.TooLarge, c.words)
		})
	}
}

func TestRoomIsWatchedWhileAFileIsWritten(t *testing.T) {
	limits, room := roomy(), int64(100<<20)
	limits.Room = func() int64 {
		room -= 30 << 20 // others are writing too
		return room
	}
	h := newHost(t)
	wantFault(t, h.apply(t, limits, sparseTar(t, "gnu", 60<<20)), fault.NoSpace, "roost df")
	if size := stat(t, h.tree("sparse")).Size; size > 40<<20 {
		t.Errorf("%d bytes were written", size)
	}
}

func TestAWholeRoot(t *testing.T) {
	data := imagetest.Tar(t, file("a", strings.Repeat("x", 600)).WithAttribute("user.a", "1"), file(".wh.a", "2"))
	add := func(ctx context.Context, h host, r io.Reader) error {
		return h.do(t, roomy(), func(tree *Tree) error { return tree.AddAll(ctx, r) })
	}
	h := newHost(t)
	must(t, add(t.Context(), h, iotest.DataErrReader(bytes.NewReader(data))))
	if got := list(t, h.tree("")); !strings.HasPrefix(got, ".wh.a=2 a=xxx") {
		t.Errorf("got %s", got)
	}
	for size := 0; size < len(data); size += 256 {
		wantFault(t, add(t.Context(), newHost(t), bytes.NewReader(data[:size])), fault.Invalid, "truncated")
	}
	wantFault(t, add(t.Context(), newHost(t), strings.NewReader(strings.Repeat("no tar", 200))), fault.Invalid, "damaged")

	broken := errors.New("the source broke")
	for _, size := range []int{100, 1700, len(data)} {
		if err := add(t.Context(), newHost(t), io.MultiReader(bytes.NewReader(data[:size]), iotest.ErrReader(broken))); !errors.Is(err, broken) {
			t.Errorf("after %d bytes: got %v", size, err)
		}
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := add(cancelled, newHost(t), bytes.NewReader(data)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestALayerNeedsNoEndMarker(t *testing.T) {
	h := newHost(t)
	must(t, h.apply(t, roomy(), nil, imagetest.Tar(t, file("a", "1"))[:513]))
	if got := list(t, h.tree("")); got != "a=1" {
		t.Errorf("got %s", got)
	}
}

func TestMemoryDoesNotFollowAFilesSize(t *testing.T) {
	h, data := newHost(t), sparseTar(t, "gnu", 60<<20)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(t, h.apply(t, roomy(), data))
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 4<<20 {
		t.Errorf("%d bytes were allocated", used)
	}
}

// checkUnpack holds any layers to what the host relies on.
func checkUnpack(t *testing.T, tars ...[]byte) {
	limits := roomy()
	limits.Bytes, limits.Entries = 1<<20, 600
	h := newHost(t)
	if err := h.apply(t, limits, tars...); err != nil && fault.KindOf(err) == fault.Internal {
		t.Fatalf("the error is not fit for a user: %v", err)
	}
	must(t, filepath.WalkDir(h.tree(""), func(path string, e fs.DirEntry, err error) error {
		must(t, err)
		if e.Type()&(fs.ModeDevice|fs.ModeSocket) != 0 || strings.HasPrefix(e.Name(), whiteoutPrefix) && !e.IsDir() {
			t.Errorf("%s was made, of the type %v", path, e.Type())
		}
		for _, name := range attributes(t, path) {
			if strings.HasPrefix(name, "trusted.") || strings.HasPrefix(name, "user.overlay.") {
				t.Errorf("%s has the attribute %s", path, name)
			}
		}
		return nil
	}))
}

func FuzzLayers(f *testing.F) {
	for _, c := range accepted {
		all := tars(f, c.layers...)
		f.Add(all[0], all[len(all)-1])
	}
	for _, c := range refused {
		f.Add([]byte{}, imagetest.Tar(f, c.layer...))
	}
	f.Add(imagetest.Tar(f, folder("d").WithAttribute("trusted.overlay.opaque", "y")), []byte{})
	f.Fuzz(func(t *testing.T, lower, upper []byte) { checkUnpack(t, lower, upper) })
}

// FuzzEntries gets past the checksums that stop most changes to a tar: every three
// bytes choose an entry's type, name and target.
func FuzzEntries(f *testing.F) {
	elements := []string{"", "a", "b", "..", ".", "outside", "secret", "tree", ".wh.a", ".wh.b", ".wh.secret", opaqueMarker, "../outside", "a/b", "b/a", "../.."}
	name := func(b byte) string { return strings.TrimSuffix(elements[b>>4]+"/"+elements[b&15], "/") }
	kinds := []byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeSymlink, tar.TypeLink, tar.TypeFifo, tar.TypeChar, 0}
	f.Add([]byte{2, 0x10, 0x05, 0, 0x16, 0, 7, 0, 0, 0, 0x1a, 0, 4, 0x20, 0x16})
	f.Add([]byte{2, 0x10, 0x40, 2, 0x20, 0x13, 1, 0x25, 0})
	f.Add([]byte{0, 0xd1, 0, 2, 0x20, 0x0d, 7, 0, 0, 0, 0x22, 0, 0, 0x1b, 0})
	f.Fuzz(func(t *testing.T, choices []byte) {
		layers := []layer{nil}
		for c := range slices.Chunk(choices[:min(len(choices)/3, 60)*3], 3) {
			if kind := kinds[int(c[0])%len(kinds)]; kind == 0 {
				layers = append(layers, nil)
			} else {
				e := special(kind, name(c[1]), 0, 0).WithOwner(9, 9).WithAttribute("trusted.overlay.opaque", "y")
				e.Linkname = name(c[2])
				layers[len(layers)-1] = append(layers[len(layers)-1], e)
			}
		}
		checkUnpack(t, tars(t, layers...)...)
	})
}
