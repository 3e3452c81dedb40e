package agent_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/roostvm/roost/internal/wire"
)

func at(path string) wire.Path { return wire.Path{Path: path} }

func (m *machine) write(path, contents string) error {
	return second(m.WriteFile(m.ctx, wire.Write{Path: at(path)}, strings.NewReader(contents)))
}

func (m *machine) read(path string) (string, error) {
	r, _, err := m.ReadFile(m.ctx, at(path))
	if err != nil {
		return "", err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	return string(data), err
}

func (m *machine) names(l wire.List) string {
	m.t.Helper()
	entries, err := m.List(m.ctx, l)
	check(m.t, err)
	var names []string
	for _, e := range entries {
		names = append(names, strings.TrimPrefix(e.Path, m.home+"/"))
	}
	return strings.Join(names, " ")
}

func TestFilesGoInAndOut(t *testing.T) {
	m := newMachine(t)
	for _, size := range []int{0, 1, wire.MaxData + 1, 5 << 20} {
		data := randomBytes(size)
		write := wire.Write{Path: wire.Path{Path: "f", WorkingDir: "new/dir"}, MkdirParents: true}
		entry, err := m.WriteFile(m.ctx, write, bytes.NewReader(data))
		check(t, err)
		want(t, entry, wire.Entry{Name: "f", Path: m.home + "/new/dir/f", Type: wire.TypeFile, Size: int64(size), Mode: 0o644, ModTime: entry.ModTime})
		got, err := m.read("~/new/dir/f")
		check(t, err)
		want(t, got, string(data))
	}
	want(t, m.run(sh("stat -c %u new new/dir/f")).stdout, "61001\n61001\n")
	got, err := m.read("/proc/sys/kernel/ostype")
	check(t, err)
	want(t, got, "Linux\n")
}

func TestWriteFollowsLinksAndKeepsModeAndOwner(t *testing.T) {
	m := newMachine(t)
	m.run(sh("echo old >f; chmod 751 f; ln -s f link"))
	write := wire.Write{Path: wire.Path{Path: "link", AsRoot: true}}
	check(t, second(m.WriteFile(m.ctx, write, strings.NewReader("new\n"))))
	want(t, m.run(sh("cat f; stat -c '%a %u' f; readlink link")).stdout, "new\n751 61001\nf\n")
	write.Mode = new(uint32(0o600))
	check(t, second(m.WriteFile(m.ctx, write, strings.NewReader(""))))
	want(t, m.run(sh("stat -c %a f")).stdout, "600\n")
}

func TestInterruptedUploadLeavesTheOldFile(t *testing.T) {
	m := newMachine(t)
	check(t, m.write("f", "old"))
	body := io.MultiReader(bytes.NewReader(randomBytes(2<<20)), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := m.WriteFile(m.ctx, wire.Write{Path: at("f")}, body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
	m.eventually("the temporary file is gone", func() bool { return m.names(wire.List{}) == "f" })
	want(t, m.run(sh("cat f")).stdout, "old")
}

func TestAbandonedDownloadClosesTheFile(t *testing.T) {
	m := newMachine(t)
	m.run(sh("truncate -s 1T sparse"))
	isOpen := func() bool {
		fds, _ := os.ReadDir("/proc/self/fd")
		for _, fd := range fds {
			if target, _ := os.Readlink("/proc/self/fd/" + fd.Name()); target == m.home+"/sparse" {
				return true
			}
		}
		return false
	}
	r, _, err := m.ReadFile(m.ctx, at("sparse"))
	check(t, err)
	want(t, isOpen(), true)
	check(t, r.Close())
	m.eventually("the file is closed", func() bool { return !isOpen() })
}

func TestFileErrors(t *testing.T) {
	m := newMachine(t)
	check(t, os.Mkdir(m.home+"/root", 0o700), os.WriteFile(m.home+"/root/f", nil, 0o644), syscall.Mkfifo(m.home+"/fifo", 0o644))
	wantCode(t, second(m.read("missing")), "ENOENT")
	wantCode(t, second(m.read(".")), "EISDIR")
	wantCode(t, second(m.read("fifo")), "EINVAL")
	wantCode(t, second(m.read("\xff")), "EINVAL")
	wantCode(t, second(m.read("root/f")), "EACCES")
	wantCode(t, m.write("root", ""), "EISDIR")
	wantCode(t, m.write("missing/f", ""), "ENOENT")
	endless := rand.NewChaCha8([32]byte{})
	wantCode(t, second(m.WriteFile(m.ctx, wire.Write{Path: at("root/f")}, endless)), "EACCES")
	wantCode(t, second(m.List(m.ctx, wire.List{Pattern: "["})), "EINVAL")
	wantCode(t, second(m.Delete(m.ctx, wire.Delete{Path: at("root")})), "ENOTEMPTY")
	wantCode(t, second(m.Delete(m.ctx, wire.Delete{Recursive: true})), "EINVAL")
	wantCode(t, second(m.ReadTar(m.ctx, at("fifo"))), "ENOTDIR")
	wantCode(t, m.WriteTar(m.ctx, at("."), strings.NewReader("not an archive")), "EINVAL")
	check(t, second(m.Stat(m.ctx, wire.Path{Path: "root/f", AsRoot: true})))
}

func TestTrees(t *testing.T) {
	m := newMachine(t)
	m.run(sh("mkdir -p a/b; echo x >a/b/x.go; echo y >a/y; ln -s ../a a/link"))
	r, err := m.ReadTar(m.ctx, at("a"))
	check(t, err)
	check(t, m.WriteTar(m.ctx, at("c"), r), r.Close())

	want(t, m.names(wire.List{Path: at("c")}), "c/b c/link c/y")
	want(t, m.names(wire.List{Path: at("c/y")}), "c/y")
	want(t, m.names(wire.List{Recursive: true, Pattern: "*.go"}), "a/b/x.go c/b/x.go")

	deleted, err := m.Delete(m.ctx, wire.Delete{Path: at("c"), Recursive: true})
	check(t, err)
	want(t, len(deleted), 5)
	want(t, m.names(wire.List{Recursive: true}), "a a/b a/b/x.go a/link a/y")
}
