package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/roosttest"
)

func (b box) export(options client.ExportOptions) []byte {
	b.t.Helper()
	body, err := b.Export(b.ctx(), options)
	must(b.t, err)
	defer body.Close()
	file, err := io.ReadAll(body)
	must(b.t, err)
	return file
}

func (s *site) importAs(name string, file []byte) box {
	s.t.Helper()
	_, err := s.Client.ImportMachine(s.ctx(), bytes.NewReader(file), client.ImportMachineOptions{Name: name})
	must(s.t, err)
	return s.box(name)
}

// rootOnHost is where the host has mounted a running gVisor machine's files.
func (b box) rootOnHost() string {
	b.t.Helper()
	roots, err := filepath.Glob(filepath.Join(b.Data.Run(), "machines", b.info().ID+".*", "root"))
	if err != nil || len(roots) != 1 {
		b.t.Fatalf("%s has the roots %q, %v", b.Name(), roots, err)
	}
	return roots[0]
}

// madeAtBoot matches the paths that a boot writes, and the directories whose times follow.
var madeAtBoot = regexp.MustCompile(`^/(|etc|etc/(hostname|hosts|machine-id)|(proc|sys|dev|run|usr/local|\.roost|\.sprite|etc/ssl|var/lib/roost)(/.*)?|lib|usr|var|var/lib)$`)

// filesOnHost describes each file of a gVisor machine in a line, with all that an export keeps.
func (b box) filesOnHost() (lines []string) {
	b.t.Helper()
	root, firstNames := b.rootOnHost(), map[[2]uint64]string{}
	must(b.t, filepath.WalkDir(root, func(path string, e fs.DirEntry, err error) error {
		name := "/" + strings.TrimPrefix(strings.TrimPrefix(path, root), "/")
		if err != nil || madeAtBoot.MatchString(name) {
			return err
		}
		var st unix.Stat_t
		must(b.t, unix.Lstat(path, &st))
		line := fmt.Sprintf("%q %o %d:%d %v %q", name, st.Mode, st.Uid, st.Gid, st.Mtim, attributesOf(b.t, path))
		if id := [2]uint64{st.Dev, st.Ino}; !e.IsDir() {
			if firstNames[id] == "" {
				firstNames[id] = name
			}
			target, _ := os.Readlink(path) // of a link
			line += fmt.Sprintf(" %d bytes, as %q, to %q", st.Size, firstNames[id], target)
		}
		if e.Type().IsRegular() && st.Size < 1<<30 {
			data, err := os.ReadFile(path)
			must(b.t, err)
			line += fmt.Sprintf(" %x", sha256.Sum256(data))
		} else if e.Type().IsRegular() {
			line += fmt.Sprintf(" in %d blocks", st.Blocks)
		}
		lines = append(lines, line)
		return nil
	}))
	return lines
}

func attributesOf(t *testing.T, path string) (all []string) {
	t.Helper()
	buffer := make([]byte, 4096)
	n, err := unix.Llistxattr(path, buffer)
	must(t, err)
	for _, name := range strings.FieldsFunc(string(buffer[:n]), func(r rune) bool { return r == 0 }) {
		n, err := unix.Lgetxattr(path, name, buffer)
		must(t, err)
		all = append(all, name+"="+string(buffer[:n]))
	}
	slices.Sort(all)
	return all
}

func wantSameLines(t *testing.T, got, want []string) {
	t.Helper()
	if len(want) < 100 {
		t.Fatalf("there are only %d files to compare", len(want))
	}
	seen := map[string]int{}
	for _, line := range got {
		seen[line]++
	}
	for _, line := range want {
		seen[line]--
	}
	for line, n := range seen {
		if n != 0 {
			t.Errorf("%+d %.300s", n, line)
		}
	}
}

const changeFiles = `set -e; cd /opt
rm gone; rm -r gone-dir; mv moved /srv/arrived; rm /srv/arrived/b; echo new >/srv/arrived/c
rm -r remade; mkdir remade; echo new >remade/new
rm to-dir; mkdir to-dir; rm -r to-link; ln -s /srv to-link; echo more >>edited; chmod 600 chmodded
cd /srv; echo one >first; ln first second; ln first arrived/third; ln -s /no/where dangling; chown -h 7:8 dangling
echo x >setuid; chown 1000:70000 setuid; chmod 6711 setuid; mkdir -m 3770 shared; : >empty; echo kept >.wh.first
echo long >$(printf '%0255d' 0); echo odd >"$(printf 'a\nb \377')"; touch -d '1999-12-31 23:59:59' first
for at in 3 20000; do echo data | dd of=sparse bs=1M seek=$at conv=notrunc 2>/dev/null; done; truncate -s 40G sparse`

// wantChangedFiles looks from inside at what changeFiles has done.
func (b box) wantChangedFiles() {
	b.t.Helper()
	b.want(`cd /opt; echo $(find . /srv/arrived | sort)`,
		". ./chmodded ./edited ./remade ./remade/new ./to-dir ./to-link /srv/arrived /srv/arrived/a /srv/arrived/c /srv/arrived/third")
	b.want(`cd /srv; stat -c '%h %Y' second; stat -c '%a %u:%g' setuid; stat -c %s sparse`, "3 946684799\n6711 1000:70000\n42949672960")
	b.want(`for at in 3 20000; do dd if=/srv/sparse bs=1M skip=$at count=1 2>/dev/null | tr -d '\0'; done`, "data\ndata")
}

// createChanged makes a gVisor machine of an image that no other server has, with every kind of change.
func (s *site) createChanged(name string) box {
	s.t.Helper()
	file, dir := imagetest.File, imagetest.Dir
	img := imagetest.Busybox(s.t, []imagetest.Entry{
		dir("opt"), dir("srv"), file("opt/gone", "x"), file("opt/gone-dir/a", "x"), file("opt/moved/a", "a"), file("opt/moved/b", "b"),
		file("opt/remade/old", "x"), file("opt/to-dir", "x"), file("opt/to-link/a", "x"), file("opt/edited", "old\n"),
		file("opt/chmodded", "x").WithAttribute("user.from", "image"), file("home/capable", "x").WithMode(0o755).WithCapability(unix.CAP_NET_RAW),
	})
	img.Config.Env, img.Config.WorkingDir, img.Config.User = []string{"FROM_IMAGE=yes"}, "/srv", "0:1000"
	b := s.createFrom(name, img, client.MachineOptions{
		CPUs: 1, DiskBytes: 1 << 30, Processes: 500, Env: map[string]string{"OWN": "too"}, Labels: []string{"team=a"},
	})
	b.sh(changeFiles)
	// A sandbox can make none of these.
	srv := b.rootOnHost() + "/srv/"
	acl := "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x04\x00\x05\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	capability := file("", "").WithCapability(unix.CAP_NET_BIND_SERVICE).PAXRecords["SCHILY.xattr.security.capability"]
	must(s.t, unix.Mkfifo(srv+"fifo", 0o640))
	must(s.t, unix.Setxattr(srv+"first", "user.note", []byte("a\x00b"), 0))
	must(s.t, unix.Setxattr(srv+"first", "user.empty", nil, 0))
	must(s.t, unix.Setxattr(srv+"setuid", "security.capability", []byte(capability), 0))
	must(s.t, unix.Setxattr(srv+"arrived", "system.posix_acl_default", []byte(acl), 0))
	return b
}

func TestExport(t *testing.T) {
	t.Parallel()
	from, to := newSite(t, roosttest.Options{}), newSite(t, roosttest.Options{})
	source := from.createChanged("web")
	for _, test := range []struct {
		name string
		run  func(t *testing.T, source box, to *site)
	}{
		{"round trip", testExportRoundTrip},
		{"command line", testExportCommandLine},
		{"omissions", testExportTellsOfOmissions},
		{"format 1", testImportOfFormat1},
		{"bad files", testImportOfBadFiles},
		{"hostile entries", testImportOfHostileEntries},
		{"rights", testExportRights},
		{"limits", testImportLimits},
		{"broken transfers", testBrokenTransfers},
	} {
		t.Run(test.name, func(t *testing.T) {
			test.run(t, from.within(t).box(source.Name()), to.within(t))
			for _, name := range to.names() {
				must(t, to.box(name).Destroy(to.ctx()))
			}
		})
	}
}

func testExportRoundTrip(t *testing.T, source box, to *site) {
	sleeper := client.ServiceDefinition{Cmd: "sh", Args: []string{"-c", "touch /run/served; exec sleep 1000"}}
	must(t, source.CreateService(source.ctx(), "sleeper", sleeper, client.ServiceWatch{}))
	source.sh("mkdir -p /etc/cron.d; echo '0 0 29 2 * root true' >/etc/cron.d/leap")
	must(t, source.SetPrivileges(source.ctx(), client.Privileges{Profile: "standard"}))
	must(t, source.NetworkPolicy().Set(source.ctx(), client.NetworkPolicy{Rules: []client.NetworkRule{{Domain: "a.test", Action: "allow"}}}))
	_, err := source.SetURLAuth(source.ctx(), "public")
	must(t, err)
	want := source.filesOnHost()
	source.hibernate()
	file := source.export(client.ExportOptions{})
	if state := source.info().State; state != client.Hibernated || len(file) > 4<<20 {
		t.Errorf("the export has %d bytes, and has left the machine %s", len(file), state)
	}

	made, err := to.Client.ImportMachine(to.ctx(), bytes.NewReader(file), client.ImportMachineOptions{})
	must(t, err)
	b := to.box("web")
	wantSameLines(t, b.filesOnHost(), want)
	b.wantChangedFiles()
	b.want(`echo $FROM_IMAGE $OWN $PWD $(id -g)`, "yes too /srv 1000")
	await(t, "the service and the cron entry", func() bool { return b.sh("ls /run/served || :") != "" && !b.info().NextWake.IsZero() })
	if got := fmt.Sprint(made.CPUs, made.MemoryBytes>>20, made.DiskBytes>>20, made.Processes, made.Labels, made.URLSettings.Auth); got != "1 512 1024 500 [team=a]sprite" {
		t.Errorf("the machine has %s", got)
	}
	if notes := strings.Join(made.Notes, "\n"); !strings.Contains(notes, "URL was public") || !strings.Contains(notes, "team=a") {
		t.Errorf("the notes are %q", notes)
	}
	if policy, err := b.NetworkPolicy().Get(b.ctx()); err != nil || !policy.WithinDefault || len(policy.Rules) != 1 || policy.Rules[0].Domain != "a.test" {
		t.Errorf("the egress policy is %+v, %v", policy, err)
	}
	if privileges, err := b.Privileges(b.ctx()); err != nil || privileges.Profile != "standard" {
		t.Errorf("the privileges are %+v, %v", privileges, err)
	}

	// Its base has no name, and must outlast a restart's collection.
	b.stop()
	to.Restart()
	b.wantChangedFiles()
	wantSameLines(t, to.importAs("again", b.export(client.ExportOptions{})).filesOnHost(), want)
	to.wantNoLeaks()
	source.wantNoLeaks()
}

func testExportCommandLine(t *testing.T, source box, _ *site) {
	s, dir := source.site, t.TempDir()
	file := filepath.Join(dir, "web.roost")
	source.sh("echo before >/srv/when")
	id := source.checkpoint(client.CheckpointOptions{})
	source.sh("echo after >/srv/when")

	export := s.cli("export", "web", "--checkpoint", id)
	export.Dir = dir
	wantEnd(t, export, 0, "Exported web to web.roost")
	s.wantPrinted(1, "exists; name another", "export", "web", "-o", file)
	s.wantPrinted(1, "v99", "export", "web", "-o", file, "--force", "--checkpoint", "v99")
	s.wantPrinted(1, "not a plain file", "export", "web", "-o", dir, "--force")
	s.wantPrinted(2, "both need standard output", "export", "web", "-o", "-", "--json")
	if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	s.wantPrinted(1, "already exists", "import", file)
	s.wantPrinted(0, "Imported old (gvisor)", "import", file, "old", "--disk", "2G", "--no-labels")
	s.box("old").want("cat /srv/when", "before")
	// This server has the image, so the two machines share it.
	if info := s.box("old").info(); info.Image != "web" || info.DiskBytes != 2<<30 || len(info.Labels) > 0 {
		t.Errorf("the machine is %+v", info)
	}

	piped, err := s.cli("export", "web", "-o", "-").Output()
	must(t, err)
	load := s.cli("import", "-", "new", "--json")
	load.Stdin = bytes.NewReader(piped)
	out, err := load.Output()
	must(t, err)
	var made client.ImportedMachine
	must(t, json.Unmarshal(out, &made))
	s.box(made.Name).want("cat /srv/when", "after")
	for _, name := range []string{"old", "new"} {
		must(t, s.box(name).Destroy(s.ctx()))
	}
}

func testExportTellsOfOmissions(t *testing.T, source box, to *site) {
	s, file := source.site, filepath.Join(t.TempDir(), "db.roost")
	s.createNetwork("back")
	_, err := s.Client.CreateVolume(s.ctx(), "data", client.VolumeOptions{SizeBytes: 1 << 30})
	must(t, err)
	db := s.createWith("db", client.MachineOptions{
		Image: "web", DiskBytes: 1 << 30, Networks: []string{"back"}, Volumes: []client.Mount{{Volume: "data", Path: "/data"}},
	})
	db.sh("echo volume >/data/note")
	for _, command := range []*exec.Cmd{s.cli("export", "db", "-o", file), to.cli("import", file)} {
		out, err := command.CombinedOutput()
		if err != nil || !bytes.Contains(out, []byte("volumes are not")) || !bytes.Contains(out, []byte("networks are not")) || bytes.Contains(out, []byte("Docker")) {
			t.Fatalf("%s: %v: %s", command, err, out)
		}
	}
	if b := to.box("db"); len(b.info().Volumes) > 0 || len(b.info().Networks) > 0 || b.sh("cat /data/note 2>/dev/null || :") != "" {
		t.Errorf("something of the volume or the network came along: %+v", b.info())
	}
	db.want("cat /data/note", "volume")
	must(t, db.Destroy(db.ctx()))
}

func testImportOfFormat1(t *testing.T, _ box, to *site) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the file is of an amd64 machine")
	}
	to.wantPrinted(0, "Imported fixture", "import", "testdata/format1.roost")
	b := to.box("fixture")
	b.wantFile("/data/of-the-image", "kept\n")
	b.wantFile("/data/second-name", "written\n")
	b.wantFile("/data/sparse", strings.Repeat("\x00", 1<<20)+"end\n")
	if _, err := b.Files().Stat(b.ctx(), "/data/deleted"); err == nil {
		t.Error("a deleted file is back")
	}
	policy, err := b.NetworkPolicy().Get(b.ctx())
	if info := b.info(); err != nil || info.Env["KEY"] != "value" || info.DiskBytes != 256<<20 || !slices.Contains(info.Labels, "old") || len(policy.Rules) != 1 {
		t.Errorf("the machine is %+v with %+v, %v", info, policy, err)
	}
}
