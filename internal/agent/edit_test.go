package agent_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

// output runs a script that must succeed.
func (m *machine) output(script string) string {
	m.t.Helper()
	r := m.run(sh(script))
	if r.code != 0 {
		m.t.Fatalf("%s: %+v", script, r)
	}
	return strings.TrimSpace(r.stdout)
}

// tree describes all that is in a directory, with the contents of its files.
func (m *machine) tree(dir string) string {
	m.t.Helper()
	return m.output(`cd ` + dir + ` && find . -printf '%p %y %m %l\n' | sort && find . -type f -readable -size -9 | sort | xargs -r cat`)
}

func (m *machine) copy(source, dest string) error {
	return second(m.Copy(m.ctx, wire.Transfer{Path: at(source), Dest: dest, Recursive: true}))
}

func (m *machine) rename(source, dest string) error {
	return second(m.Rename(m.ctx, wire.Transfer{Path: at(source), Dest: dest}))
}

// mountSmall puts another filesystem, of 1 MiB, on a new directory in the home.
func (m *machine) mountSmall(name string) {
	m.t.Helper()
	dir := m.home + "/" + name
	check(m.t, os.Mkdir(dir, 0o755), unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=1m,mode=755,uid=%d", testUID)))
	m.t.Cleanup(func() { check(m.t, unix.Unmount(dir, unix.MNT_DETACH)) })
}

func TestCopyOfAFile(t *testing.T) {
	m := newMachine(t)
	m.output("echo new >a; chmod 750 a; touch -d 2001-01-01 a; echo old >b; chmod 600 b; ln -s b link")
	check(t, m.copy("a", "made/on/the/way"), m.copy("a", "link"))
	check(t, second(m.Copy(m.ctx, wire.Transfer{Path: at("a"), Dest: "kept", Preserve: true})))
	want(t, m.output("cat made/on/the/way b; stat -c '%a %F' made/on/the/way b link"), "new\nnew\n750 regular file\n600 regular file\n777 symbolic link")
	want(t, m.output("find kept b ! -newermt 2002-01-01"), "kept")

	m.mountSmall("small")
	m.output("truncate -s 20M sparse; echo middle >>sparse; truncate -s 40M sparse")
	check(t, m.copy("sparse", "small/sparse"))
	m.output("cmp sparse small/sparse")
}

func TestCopyOfATreeFollowsNoLinkWithinIt(t *testing.T) {
	m := newMachine(t)
	m.output(`mkdir -p from/closed to outside; echo 1 >from/closed/file; chmod 500 from/closed; echo 2 >from/file; mkfifo from/fifo
		ln -s ../outside from/out; ln -s . from/loop; ln -s none from/dangling
		echo safe >outside/file; ln -s ../outside/file to/file; echo 3 >to/own`)
	report, err := m.Copy(m.ctx, wire.Transfer{Path: at("from"), Dest: "to", Recursive: true})
	check(t, err)
	want(t, fmt.Sprint(report.Count, report.Bytes), "5 4")
	want(t, m.output("cat outside/file; cd to; find . -mindepth 1 -printf '%P:%y:%l\n' | sort | xargs; stat -c %a closed; cat file own"),
		"safe\nclosed/file:f: closed:d: dangling:l:none file:f: loop:l:. out:l:../outside own:f:\n500\n2\n3")

	m.output("mkdir trap; ln -s ../outside trap/closed")
	wantCode(t, m.copy("from", "trap"), "ENOTDIR")
	want(t, m.output("cat outside/file"), "safe")
}

func TestCopiesAndRenamesThatWouldLoseDataChangeNothing(t *testing.T) {
	m := newMachine(t)
	m.mountSmall("small")
	m.output(`mkdir -p dir/sub nest/a/a links small/full small/tree; echo 1 >file; ln file hard; ln -s file soft; ln -s dir/sub deep
		echo outer >nest/a/x; echo inner >nest/a/a/x; ln -s ../file links/file; echo 2 >small/full/file; echo old >small/old
		mkdir big; echo 3 >big/a; head -c 2M /dev/urandom >big/z; mkdir shut; echo 4 >shut/a; touch shut/z; chmod 0 shut/z`)
	before := m.tree(".")
	for _, c := range []struct {
		do                 func(source, dest string) error
		source, dest, code string
	}{
		{m.copy, "file", "file", "EINVAL"},
		{m.copy, "file", "hard", "EINVAL"},
		{m.copy, "file", "soft", "EINVAL"},
		{m.copy, "soft", "file", "EINVAL"},
		{m.copy, "dir", "dir/", "EINVAL"},
		{m.copy, "dir", "dir/new/er", "EINVAL"},
		{m.copy, "dir", "deep", "EINVAL"},
		{m.copy, "dir", "deep/new", "EINVAL"},
		{m.copy, "nest/a", "nest", "EINVAL"},
		{m.copy, "links", ".", "EINVAL"},
		{m.copy, "file", "dir", "EISDIR"},
		{m.copy, "file", "new/", "EISDIR"},
		{m.copy, "file", "small/old/.", "EISDIR"},
		{m.copy, "dir", "file", "ENOTDIR"},
		{m.copy, "/dev/zero", "file", "EINVAL"},
		{m.copy, "file", "/dev/null", "EINVAL"},
		{m.copy, "shut/z", "file", "EACCES"},
		{m.copy, "none", "file", "ENOENT"},
		{m.copy, "big/z", "small/old", "ENOSPC"},
		{m.rename, "soft", "file", "EINVAL"},
		{m.rename, "dir", "deep/new", "EINVAL"},
		{m.rename, "file", "dir", "EISDIR"},
		{m.rename, "file", "new/", "EISDIR"},
		{m.rename, "soft", "small/old/", "EISDIR"},
		{m.rename, "dir", "nest", "ENOTEMPTY"},
		{m.rename, "file", "none/file", "ENOENT"},
		{m.rename, "big/z", "small/old", "ENOSPC"},
		{m.rename, "big", "small/tree", "ENOSPC"},
		{m.rename, "shut", "small/shut", "EACCES"},
		{m.rename, "dir", "small/full", "ENOTEMPTY"},
		{m.rename, "file", "small/full", "EISDIR"},
		{m.rename, "small", "small/tree/itself", "EINVAL"},
		{m.rename, "small", "elsewhere", "EBUSY"},
		{m.rename, "/etc/passwd", "small/passwd", "EACCES"},
	} {
		wantCode(t, c.do(c.source, c.dest), c.code)
		if after := m.tree("."); after != before {
			t.Fatalf("from %s to %s left\n%s\nof\n%s", c.source, c.dest, after, before)
		}
	}
}

func TestRenameAcrossFilesystems(t *testing.T) {
	m := newMachine(t)
	m.mountSmall("small")
	m.output(`mkdir -p from/empty small/to; echo 1 >from/file; chmod 4751 from/file; ln from/file from/hard; mkfifo from/fifo
		ln -s ../outside from/link; mkdir outside; echo safe >outside/file; touch -d 2001-01-01 from/file from/empty; echo old >small/one`)
	before := m.tree("from")
	check(t, m.rename("from", "small/to"))
	want(t, m.tree("small/to"), before)
	want(t, m.output("ls; cd small/to; stat -c %h hard; find . ! -newermt 2002-01-01 | sort"), "outside\nsmall\n2\n./empty\n./file\n./hard")

	check(t, m.rename("outside/file", "small/one"))
	want(t, m.output("cat small/one; ls outside"), "safe")

	// What cannot be removed is in both places, and the error says so.
	m.output("mkdir -p held/shut; echo 5 >held/shut/file; chmod 500 held/shut")
	err := m.rename("held", "small/held")
	wantCode(t, err, "EACCES")
	want(t, strings.Contains(err.Error(), "both remain"), true)
	want(t, m.output("cat held/shut/file small/held/shut/file"), "5\n5")
}

func TestChmodAndChownOfATreeStayWithinIt(t *testing.T) {
	m := newMachine(t)
	m.output("mkdir -p tree/sub; touch tree/sub/file outside; chmod 644 outside; ln -s ../outside tree/link; ln -s tree top")
	for _, mode := range []uint32{0, 0o750} { // the first shuts the owner out, and the second lets it back in
		report, err := m.Chmod(m.ctx, wire.Chmod{Path: at("top"), Mode: mode, Recursive: true})
		check(t, err)
		info, err := os.Stat(m.home + "/tree/sub/file")
		check(t, err)
		want(t, fmt.Sprint(report.Count, uint32(info.Mode())), fmt.Sprint(3, mode))
	}
	check(t, second(m.Chown(m.ctx, wire.Chown{Path: at("top"), Group: "61002", Recursive: true})))
	check(t, second(m.Chown(m.ctx, wire.Chown{Path: wire.Path{Path: "tree", AsRoot: true}, User: "root"})))
	want(t, m.output("stat -c '%u:%g:%a' outside top tree tree/link tree/sub/file | xargs"),
		"61001:61001:644 61001:61001:777 0:61002:750 61001:61002:777 61001:61002:750")
	wantCode(t, second(m.Chmod(m.ctx, wire.Chmod{Path: at("tree"), Mode: 0o777})), "EPERM")
	wantCode(t, second(m.Chmod(m.ctx, wire.Chmod{Path: at("none"), Mode: 0o777})), "ENOENT")
}

func TestALongReportIsCutAndStillCountsAll(t *testing.T) {
	m := newMachine(t)
	deep := strings.Repeat(strings.Repeat("d", 250)+"/", 14)
	m.output("mkdir -p " + deep + " && cd " + deep + " && seq 2500 | xargs touch")
	report, err := m.Chmod(m.ctx, wire.Chmod{Path: at(deep), Mode: 0o700, Recursive: true})
	check(t, err)
	want(t, fmt.Sprint(report.Count, len(report.Files) < report.Count), "2501 true")
}

func (m *machine) watchFiles(recursive bool, paths ...string) *guest.FileWatch {
	m.t.Helper()
	w, err := m.WatchFiles(m.ctx, wire.WatchFiles{Paths: paths, Recursive: recursive})
	check(m.t, err)
	m.t.Cleanup(w.Close)
	return w
}

// eventsUpTo returns the events before the first that is like last.
func (m *machine) eventsUpTo(w *guest.FileWatch, last string) string {
	m.t.Helper()
	var events []string
	for {
		e, err := w.Next(m.ctx)
		if err != nil {
			m.t.Fatalf("waiting for %q after %.20q: %v", last, events, err)
		}
		event := e.Kind + " " + strings.TrimPrefix(e.Path, m.home+"/")
		if event == last {
			return strings.Join(events, ", ")
		}
		events = append(events, event)
	}
}

func TestWatchOfADirectoryAndOfAFile(t *testing.T) {
	m := newMachine(t)
	m.output("mkdir -p dir/sub; touch file")
	w := m.watchFiles(false, "dir", "file")
	m.output("echo 1 >dir/a; chmod 600 dir/a; mv dir/a dir/b; rm dir/b; touch dir/sub/unseen other; mv other file; echo 2 >>file")
	check(t, m.write("dir/c", "3"))
	m.output("mkdir dir/end")
	want(t, m.eventsUpTo(w, "create dir/end"),
		"create dir/a, write dir/a, chmod dir/a, rename dir/a, create dir/b, remove dir/b, create file, write file, create dir/c, write dir/c")

	w = m.watchFiles(true, "dir/end")
	m.output("rmdir dir/end")
	want(t, m.eventsUpTo(w, "remove dir/end"), "")
	wantCode(t, second(w.Next(m.ctx)), "ENOENT")
}

func TestWatchOfATreeFollowsItsDirectories(t *testing.T) {
	m := newMachine(t)
	m.output("mkdir -p tree/a/b away outside; touch away/came; ln -s ../outside tree/link")
	w := m.watchFiles(true, "tree")
	m.output("mv tree/a tree/z")
	want(t, m.eventsUpTo(w, "create tree/z/b"), "rename tree/a, create tree/z")
	m.output(": >tree/z/b/file")
	m.eventsUpTo(w, "create tree/z/b/file")
	m.output("mv tree/z gone; : >gone/b/unseen; : >outside/unseen; mv away tree/")
	want(t, m.eventsUpTo(w, "create tree/away/came"), "rename tree/z, create tree/away")
}

func TestASlowReaderOfAWatchIsToldWhatItMissed(t *testing.T) {
	m := newMachine(t)
	m.output("touch a b")
	w := m.watchFiles(false, ".")
	for i := range 100_000 { // in turn, since the kernel joins equal events
		check(t, os.Chmod(m.home+"/"+"ab"[i%2:][:1], 0o600))
	}
	m.eventsUpTo(w, "missed ")
}
