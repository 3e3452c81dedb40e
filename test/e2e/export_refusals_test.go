package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/exportfile"
	"github.com/roostvm/roost/internal/image/imagetest"
)

// forge makes an export with the right checksums. edit may be nil.
func forge(t *testing.T, edit func(*exportfile.Manifest), changes ...imagetest.Entry) []byte {
	t.Helper()
	tarOf := func(entries ...imagetest.Entry) func(io.Writer) error {
		return func(w io.Writer) error {
			_, err := w.Write(imagetest.Tar(t, entries...))
			return err
		}
	}
	c := exportfile.Contents{
		Manifest: exportfile.Manifest{Name: "forged", Arch: runtime.GOARCH, MemoryBytes: 256 << 20, DiskBytes: 128 << 20},
		Image:    tarOf(imagetest.File("opt/kept", "kept"), imagetest.File("etc/pip.conf", "[global]\nindex-url = https://mirror.test/simple\n")),
		Changes:  tarOf(changes...),
	}
	if edit != nil {
		edit(&c.Manifest)
	}
	var file bytes.Buffer
	must(t, exportfile.Write(&file, c))
	return file.Bytes()
}

func (s *site) tryImport(file []byte) (any, error) {
	return s.Client.ImportMachine(s.ctx(), bytes.NewReader(file), client.ImportMachineOptions{})
}

// stored lists the bases and the workspaces, of which CheckLeaks knows nothing.
func (s *site) stored() []string {
	files, err := filepath.Glob(filepath.Join(s.Data.Blobs(), "[sw]*", "*"))
	must(s.t, err)
	return files
}

// leavesNothing returns a check that the server comes to hold no more than it does now.
func (s *site) leavesNothing() func() {
	names, stored := s.names(), s.stored()
	return func() {
		s.t.Helper()
		await(s.t, "the server to clean up", func() bool {
			return s.CheckLeaks(s.ctx()) == nil && !slices.ContainsFunc(s.stored(), func(file string) bool { return !slices.Contains(stored, file) })
		})
		if now := s.names(); !slices.Equal(now, names) {
			s.t.Errorf("the machines are %q, and were %q", now, names)
		}
	}
}

func testImportOfBadFiles(t *testing.T, source box, to *site) {
	defer to.leavesNothing()()
	file := source.export(client.ExportOptions{})
	altered := func(at int) []byte {
		other := slices.Clone(file)
		other[at] += 2
		return other
	}
	for words, files := range map[string][][]byte{
		"is empty":         {nil},
		"not an export":    {imagetest.Tar(t, imagetest.File("a", "b"))},
		"has format 3":     {altered(15)},
		"cut short":        {file[:len(file)/2], file[:len(file)-1]},
		"checksum":         {altered(30), altered(len(file) / 2), altered(len(file) - 100)},
		"follows its end":  {slices.Concat(file, file[:10])},
		"s390x":            {forge(t, func(m *exportfile.Manifest) { m.Arch = "s390x" })},
		"not a valid name": {forge(t, func(m *exportfile.Manifest) { m.Name = "../up" })},
		"with --cpus":      {forge(t, func(m *exportfile.Manifest) { m.CPUs = 100000 })},
		"egress policy":    {forge(t, func(m *exportfile.Manifest) { m.Egress = []byte(`{"later":1}`) })},
		"no profile":       {forge(t, func(m *exportfile.Manifest) { m.Privileges.Profile = "later" })},
	} {
		for _, file := range files {
			to.refusal(http.StatusBadRequest, words)(to.tryImport(file))
		}
	}
}

func testImportOfHostileEntries(t *testing.T, _ box, to *site) {
	file, link := imagetest.File, imagetest.Symlink
	outside := t.TempDir()
	must(t, os.WriteFile(outside+"/secret", []byte("secret"), 0o600))
	clean := to.leavesNothing()
	for words, changes := range map[string][]imagetest.Entry{
		"leaves the image's root":         {file("../../escaped", "x")},
		"symbolic link that leaves":       {link("up", "../../.."), file("up/escaped", "x")},
		"which is not in the image":       {imagetest.Link("stolen", outside+"/secret")},
		"not among the machine's changes": {imagetest.Link("copied", "opt/kept")},
	} {
		to.refusal(http.StatusBadRequest, words)(to.tryImport(forge(t, nil, changes...)))
	}
	clean()

	deleted, whiteout, device := file("out/secret", ""), file("opt/kept", ""), file("disk", "")
	deleted.PAXRecords = map[string]string{"ROOST.deleted": "1"}
	whiteout.Typeflag, device.Typeflag, device.Devmajor = tar.TypeChar, tar.TypeBlock, 7
	b := to.importAs("hostile", forge(t, nil,
		link("out", outside), file("out/planted", "x"), deleted, whiteout, device, link(".roost", outside), link("proc", outside),
		imagetest.Dir("opt").WithAttribute("trusted.overlay.opaque", "y"), imagetest.Dir("led").WithAttribute("trusted.overlay.redirect", "/opt"),
	))
	b.wantFile("/opt/kept", "kept")
	b.wantFile(outside+"/planted", "x")
	for _, name := range []string{"/disk", "/led/kept"} {
		if _, err := os.Lstat(b.rootOnHost() + name); !errors.Is(err, unix.ENOENT) {
			t.Errorf("%s: got %v, want no such file", name, err)
		}
	}
	if left, err := os.ReadDir(outside); err != nil || len(left) != 1 || left[0].Name() != "secret" {
		t.Errorf("the host's directory holds %v, %v", left, err)
	}
}

func testExportRights(t *testing.T, source box, to *site) {
	reader := source.limited(client.TokenLimits{Actions: []string{"read", "create", "checkpoint"}})
	reader.refusal(http.StatusForbidden, "exec")(reader.box("web").Export(reader.ctx(), client.ExportOptions{}))
	user := source.limited(client.TokenLimits{Actions: []string{"exec"}})
	user.box("web").export(client.ExportOptions{})
	user.refusal(http.StatusForbidden, "checkpoint")(user.box("web").Export(user.ctx(), client.ExportOptions{Checkpoint: "v1"}))

	file := forge(t, func(m *exportfile.Manifest) {
		m.Labels, m.SelfForks, m.Image.Name = []string{"production"}, 9999, "base"
		m.Egress = []byte(`{"rules":[{"domain":"*","action":"allow"},{"include":"defaults"}]}`)
	})
	for lacks, has := range map[string]string{"create": "exec", "exec": "create"} {
		to.refusal(http.StatusForbidden, lacks)(to.limited(client.TokenLimits{Actions: []string{has}}).tryImport(file))
	}
	to.refusal(http.StatusForbidden, "ci-")(to.limited(client.TokenLimits{Prefix: "ci-"}).tryImport(file))

	plain := to.limited(client.TokenLimits{Actions: []string{"create", "exec"}, MaxMachines: 1})
	plain.importAs("plain", file)
	to.refusal(http.StatusTooManyRequests, "")(plain.tryImport(file))
	if info := to.box("plain").info(); len(info.Labels) > 0 || info.SelfForks != 4 || info.Image != "(imported)" {
		t.Errorf("the file has given the machine %+v", info)
	}
	// Only one who may add images chooses what "defaults" allows.
	to.importAs("trusted", file)
	for name, want := range map[string]bool{"plain": false, "trusted": true} {
		out, err := to.cli("policy", "get", name, "--expand", "--json").Output()
		if err != nil || strings.Contains(string(out), "mirror.test") != want || !strings.Contains(string(out), "within_default") {
			t.Errorf("%s has the policy %s, %v", name, out, err)
		}
	}

	// An organization's default goes along too.
	must(t, to.box("plain").NetworkPolicy().Reset(to.ctx()))
	must(t, to.Client.DefaultNetworkPolicy().Set(to.ctx(), client.NetworkPolicy{Rules: []client.NetworkRule{{Domain: "org.test", Action: "allow"}}}))
	file = to.box("plain").export(client.ExportOptions{})
	must(t, to.Client.DefaultNetworkPolicy().Reset(to.ctx()))
	if policy, err := to.importAs("held", file).NetworkPolicy().Get(to.ctx()); err != nil || len(policy.Rules) != 1 || policy.Rules[0].Domain != "org.test" {
		t.Errorf("the policy is %+v, %v", policy, err)
	}
}

func testImportLimits(t *testing.T, _ box, to *site) {
	defer to.leavesNothing()()
	bomb := forge(t, nil, imagetest.File("zeros", strings.Repeat("\x00", 130<<20)))
	to.refusal(http.StatusRequestEntityTooLarge, "do not fit on a disk of 128MiB")(to.tryImport(bomb))
	defer to.liftLimits()
	to.setLimits(client.LimitChange{DiskBytes: limitOf(40 << 20)})
	to.refusal(http.StatusTooManyRequests, "disk limit")(to.tryImport(bomb))
}

func testBrokenTransfers(t *testing.T, source box, to *site) {
	s := source.site
	source.sh("head -c 24000000 /dev/urandom >/srv/large") // more than the sockets hold
	file := source.export(client.ExportOptions{})
	working := func(s *site, purpose string) func() bool {
		return func() bool {
			mounted, err := filepath.Glob(filepath.Join(s.Data.Run(), "machines", purpose+"-*", "root", "srv"))
			return err == nil && len(mounted) > 0
		}
	}
	for _, crash := range []bool{false, true} {
		end := func(s *site, cancel func()) {
			if crash {
				s.Restart()
			} else {
				cancel()
			}
		}
		clean := to.leavesNothing()
		ctx, cancel := context.WithCancel(to.ctx())
		stalled, goOn := io.Pipe()
		failed := make(chan error)
		go func() {
			_, err := to.Client.ImportMachine(ctx, io.MultiReader(bytes.NewReader(file[:len(file)/3]), stalled), client.ImportMachineOptions{})
			failed <- err
		}()
		await(t, "the import to fill its disk", working(to, "imp"))
		end(to, cancel)
		if goOn.Close(); <-failed == nil {
			t.Error("a broken import has succeeded")
		}
		cancel()
		clean()

		clean = s.leavesNothing()
		ctx, cancel = context.WithCancel(s.ctx())
		body, err := source.Export(ctx, client.ExportOptions{})
		must(t, err)
		end(s, cancel)
		if _, err := io.Copy(io.Discard, body); err == nil {
			t.Error("a broken export has ended as a whole one does")
		}
		body.Close()
		cancel()
		clean()
	}

	// The server is stopped so that the command is surely under way.
	defer s.leavesNothing()()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		dir := t.TempDir()
		export := s.cli("export", "web", "-o", dir+"/web.roost")
		func() {
			must(t, syscall.Kill(s.PID(), syscall.SIGSTOP))
			defer func() { must(t, syscall.Kill(s.PID(), syscall.SIGCONT)) }()
			must(t, export.Start())
			await(t, "the command to open its file", func() bool { return hasOpenIn(export.Process.Pid, dir) })
			must(t, export.Process.Signal(signal))
			if export.Wait() == nil {
				t.Errorf("the export has succeeded after %v", signal)
			}
		}()
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("%v has left %v, %v", signal, left, err)
		}
	}

	source.sh(`cd /srv; for i in $(seq 17); do mkdir next; mv large next/$(printf %0250d 0); mv next large; done`)
	dir := t.TempDir()
	s.wantPrinted(1, "has over 4095 bytes", "export", "web", "-o", dir+"/web.roost")
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("a failed export has left %v, %v", left, err)
	}
}

func hasOpenIn(pid int, dir string) bool {
	fds, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/fd/*") // the pattern is well formed
	return slices.ContainsFunc(fds, func(fd string) bool {
		target, _ := os.Readlink(fd) // it may have been closed
		return strings.HasPrefix(target, dir+"/")
	})
}
