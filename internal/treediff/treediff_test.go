package treediff_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/overlay"
	"github.com/roostvm/roost/internal/treediff"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func sh(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
}

// machine is a real overlay, written by the kernel.
type machine struct {
	t         *testing.T
	dir, root string
	copies    int
}

func newMachine(t *testing.T, base string) *machine {
	t.Parallel()
	m := &machine{t: t, dir: t.TempDir()}
	m.root = filepath.Join(m.dir, "root")
	// The tmpfs is for a host whose own filesystem cannot be an upper layer.
	check(t, unix.Mount("tmpfs", m.dir, "tmpfs", 0, ""))
	t.Cleanup(func() { check(t, unix.Unmount(m.dir, unix.MNT_DETACH)) })
	sh(t, m.dir, "mkdir -p base disk/upper disk/work; cd base; "+base)
	check(t, overlay.Mount(filepath.Join(m.dir, "base"), filepath.Join(m.dir, "disk"), m.root, 0))
	return m
}

// after runs a script in the overlay, and returns a copy of the upper layer.
func (m *machine) after(script string) string {
	m.t.Helper()
	m.copies++
	name := fmt.Sprint("copy", m.copies)
	sh(m.t, m.root, script+"\ncp -a "+m.dir+"/disk/upper "+m.dir+"/"+name)
	return name
}

func (m *machine) compare(from, to string, opts treediff.Options) (lines []string, err error) {
	var roots []*os.File
	for _, name := range []string{"base", from, to} {
		root, err := os.Open(filepath.Join(m.dir, name))
		check(m.t, err)
		defer root.Close()
		roots = append(roots, root)
	}
	err = treediff.Compare(m.t.Context(), treediff.Layers{Base: roots[0], From: roots[1], To: roots[2]}, opts, func(c treediff.Change) error {
		lines = append(lines, fmt.Sprintf("%s %s %s", c.Kind, c.Type, c.Path))
		return nil
	})
	return lines, err
}

func (m *machine) want(from, to string, opts treediff.Options, want ...string) {
	m.t.Helper()
	got, err := m.compare(from, to, opts)
	check(m.t, err)
	if !slices.Equal(got, want) {
		m.t.Fatalf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestChanges(t *testing.T) {
	const base = "mkdir -p d/sub e; echo one >d/f; echo two >d/sub/g; echo top >top; ln -s d link"
	for name, c := range map[string]struct {
		first, then string
		want        []string
	}{
		"times alone":         {then: "touch top d/sub/g d"},
		"the same bytes anew": {then: "rm -r d; mkdir -p d/sub; echo one >d/f; echo two >d/sub/g"},
		"size and mtime kept": {first: "echo abc >n", then: "touch -r n ref; echo abd >n; touch -r ref n; rm ref", want: []string{"modified file /n"}},
		"mode and owner":      {then: "chmod 700 d; chown 7 top; chmod 700 .", want: []string{"modified directory /", "modified directory /d", "modified file /top"}},
		"a link's target":     {then: "ln -sfn e link", want: []string{"modified symlink /link"}},
		"a whiteout":          {then: "rm -r d/sub", want: []string{"deleted directory /d/sub", "deleted file /d/sub/g"}},
		"an opaque directory": {then: "rm -r d; mkdir d; echo one >d/f", want: []string{"deleted directory /d/sub", "deleted file /d/sub/g"}},
		"a rename in place":   {then: "mv d/sub d/bus", want: []string{"added directory /d/bus", "added file /d/bus/g", "deleted directory /d/sub", "deleted file /d/sub/g"}},
		"a rename and back":   {first: "mv d e/d", then: "mv e/d/sub s; mv s e/d/sub"},
		"a FIFO":              {then: "mkfifo p", want: []string{"added other /p"}},
		"a link out of the tree": {
			then: "rm -r d/sub; ln -s /etc d/sub", want: []string{"modified symlink /d/sub", "deleted file /d/sub/g"},
		},
		"a directory in place of a link": {
			then: "rm link; mkdir link; touch link/x", want: []string{"modified directory /link", "added file /link/x"},
		},
		"a byte in a terabyte of holes": {
			first: "truncate -s 1T a b", then: "echo x | dd of=b bs=1 seek=900G conv=notrunc", want: []string{"modified file /b"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, base)
			m.want(m.after(c.first), m.after(c.then), treediff.Options{}, c.want...)
		})
	}
}

func TestExtendedAttributesCount(t *testing.T) {
	m := newMachine(t, "touch f")
	from := m.after("")
	check(t, unix.Setxattr(m.root+"/f", "trusted.note", []byte("x"), 0))
	m.want(from, m.after(""), treediff.Options{}, "modified file /f")
}

func TestUnderNarrows(t *testing.T) {
	m := newMachine(t, "mkdir -p a/b; ln -s a link")
	from, to := m.after(""), m.after("chmod 700 a a/b; touch a/b/x a/bb y")
	m.want(from, to, treediff.Options{Under: "/a/b"}, "modified directory /a/b", "added file /a/b/x")
	m.want(from, to, treediff.Options{Under: "/y"}, "added file /y")
	m.want(from, to, treediff.Options{Under: "/y/z"})
	m.want(from, to, treediff.Options{Under: "/link/b"})
}

func TestDepthIsBounded(t *testing.T) {
	m := newMachine(t, "")
	_, err := m.compare(m.after(""), m.after("mkdir -p "+strings.Repeat("d/", treediff.MaxDepth)), treediff.Options{})
	if !errors.Is(err, treediff.ErrTooDeep) {
		t.Fatalf("got %v, want ErrTooDeep", err)
	}
}

// Two images of one filesystem differ in a byte of a file that has the same inode
// in both, as if a write had been under way. Only a comparison that reads finds it.
func TestSettledFilesAreNotRead(t *testing.T) {
	m := newMachine(t, "")
	sh(t, m.dir, `mkdir -p tree/upper a b; echo unfinished-1 >tree/upper/f; mkfs.ext4 -q -d tree a.img 4M
		sed s/unfinished-1/unfinished-2/ a.img >b.img; mount -o loop,ro a.img a; mount -o loop,ro b.img b`)
	m.want("a/upper", "b/upper", treediff.Options{Settled: time.Now().Add(-time.Hour)}, "modified file /f")
	m.want("a/upper", "b/upper", treediff.Options{Settled: time.Now().Add(time.Hour)})
}

// walk describes every path that the kernel shows in a tree.
func walk(t *testing.T, root string) map[string]string {
	tree := map[string]string{}
	check(t, filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := d.Info()
		check(t, err)
		var contents []byte
		if info.Mode().IsRegular() {
			contents, err = os.ReadFile(path)
		}
		tree[strings.TrimPrefix(path, root)] = fmt.Sprintf("%v %q", info.Mode(), contents)
		return err
	}))
	return tree
}

func TestAgreesWithTheKernel(t *testing.T) {
	m := newMachine(t, "for d in a b a/a a/b b/a a/a/b; do mkdir $d; echo $d >$d/c; done")
	random := rand.New(rand.NewPCG(1, 2))
	somewhere := func() string {
		path := m.root
		for range 1 + random.IntN(3) {
			path += "/" + string(rune('a'+random.IntN(3)))
		}
		return path
	}
	var uppers []string
	var trees []map[string]string
	for range 40 {
		for range 8 {
			// Many of these fail, for want of a parent or for what is in the way.
			switch random.IntN(12) {
			case 0:
				_ = os.RemoveAll(somewhere())
			case 1, 2:
				_ = os.WriteFile(somewhere(), []byte{byte(random.IntN(2))}, 0o644)
			case 3, 4:
				_ = os.Mkdir(somewhere(), 0o755)
			case 5:
				_ = os.Chmod(somewhere(), 0o700)
			default:
				_ = unix.Rename(somewhere(), somewhere())
			}
		}
		uppers, trees = append(uppers, m.after("")), append(trees, walk(t, m.root))
	}
	for i, from := range trees {
		for j, to := range trees {
			want := map[string]string{}
			for path := range from {
				want[path] = "deleted"
			}
			for path, now := range to {
				if before, existed := from[path]; !existed {
					want[path] = "added"
				} else if want[path] = "modified"; before == now {
					delete(want, path)
				}
			}
			lines, err := m.compare(uppers[i], uppers[j], treediff.Options{})
			check(t, err)
			got := map[string]string{}
			for _, line := range lines {
				fields := strings.Fields(line)
				got[fields[2]] = fields[0]
			}
			if !maps.Equal(got, want) {
				t.Fatalf("from step %d to %d:\ngot  %v\nwant %v", i, j, got, want)
			}
		}
	}
}
