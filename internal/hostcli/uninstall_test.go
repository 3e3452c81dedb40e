package hostcli

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/setup"
)

// answer runs "roost uninstall" on a terminal.
func (h *host) answer(typed string) (screen string, err error) {
	cmd := exec.CommandContext(h.t.Context(), h.program, "uninstall", "--config", os.DevNull, "--data", string(h.data))
	cmd.Env = devserver.Environ()
	terminal, err := pty.Start(cmd)
	must(h.t, err)
	defer terminal.Close()
	_, err = terminal.WriteString(typed)
	must(h.t, err)
	text, _ := io.ReadAll(terminal) // a terminal ends with an error
	return string(text), cmd.Wait()
}

func (h *host) write(name, text string) string {
	h.t.Helper()
	path := filepath.Join(string(h.data), name)
	must(h.t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
	return path
}

func (h *host) wantFiles(want ...string) {
	h.t.Helper()
	var files []string
	must(h.t, filepath.WalkDir(string(h.data), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return err
	}))
	if !slices.Equal(files, want) {
		h.t.Errorf("the data directory holds %v, want %v", files, want)
	}
}

func TestUninstallAsksAndTakesOnlyItsOwn(t *testing.T) {
	h := newHost(t)
	must(t, roosttest.Parts(t).Seed(h.data))
	server := h.up()
	theirs := []string{h.write("certificates/mine.pem", "key"), h.write("notes/todo", "text")}
	h.write("certificates/acme/account", "key")
	h.write("packages.txt", "erofs-utils\nxfsprogs\n")

	if _, stderr, err := h.try("uninstall"); err == nil || !strings.Contains(stderr, "add --force") {
		t.Errorf("without a terminal: %v: %s", err, stderr)
	}
	screen, err := h.answer("\n")
	for _, want := range []string{"the machines are first", h.data.Database(), theirs[0], "apt-get autoremove erofs-utils xfsprogs", "nothing was removed"} {
		if err == nil || !strings.Contains(screen, want) {
			t.Errorf("after no answer: %v, and %q is not in:\n%s", err, want, screen)
		}
	}
	h.run("exec", "first", "--", "true")

	if screen, err := h.answer("yes\n"); err != nil {
		t.Fatalf("%v:\n%s", err, screen)
	}
	<-server.Done()
	must(t, devserver.CheckReleased(h.data))
	h.wantFiles(theirs...)
	if _, stderr, err := h.try("uninstall", "--force"); err == nil || !strings.Contains(stderr, "has not been set up") {
		t.Errorf("a second time: %v: %s", err, stderr)
	}
	h.wantFiles(theirs...)
}

func TestUninstallAfterACrash(t *testing.T) {
	h := newHost(t)
	must(t, roosttest.Parts(t).Seed(h.data))
	server := h.up()
	id := report[client.MachineInfo](h, "info", "first").ID
	must(t, server.Kill(t.Context()))
	h.write("roost.db", "no database")
	runs := devserver.RunDirs(h.data, id)
	if len(runs) != 1 {
		t.Fatalf("the runs are %v", runs)
	}
	// As a server leaves it that dies while it takes a checkpoint.
	frozen, release := make(chan error), make(chan struct{})
	go func() {
		frozen <- disk.Overlay(runs[0]).Frozen(func() error { frozen <- nil; <-release; return nil })
	}()
	must(t, <-frozen)
	defer func() { close(release); must(t, <-frozen) }()

	if r := report[setup.Removal](h, "uninstall", "--force"); !slices.Contains(r.Removed, string(h.data)) || len(r.Kept) > 0 {
		t.Errorf("uninstall reports %+v", r)
	}
	if _, err := os.Stat(string(h.data)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the data directory is not gone: %v", err)
	}
	must(t, devserver.CheckReleased(h.data))
}

func TestUninstallLeavesWhatIsNotRoosts(t *testing.T) {
	h := newHost(t)
	mount := func(dir string) {
		must(t, os.MkdirAll(dir, 0o755), unix.Mount("tmpfs", dir, "tmpfs", 0, ""))
	}
	refused := func(why string, files ...string) {
		t.Helper()
		if _, stderr, err := h.try("uninstall", "--force"); err == nil || !strings.Contains(stderr, why) {
			t.Errorf("want a refusal with %q, got %v: %s", why, err, stderr)
		}
		h.wantFiles(files...)
	}
	blob := h.write("blobs/one", "")
	refused("has not been set up", blob)
	format := h.write("format", "99\n")
	refused("use the newer roost", blob, format)
	h.write("format", "1\n")
	mount(h.data.Scratch() + "/backup")
	refused("a mount that roost did not make", blob, format, h.write("scratch/backup/file", ""))
	must(t, unix.Unmount(h.data.Scratch()+"/backup", 0))

	mount(h.data.Pool())
	h.write("pool/disks/one", "")
	beside := h.write("pool/photo", "")
	h.run("uninstall", "--force")
	h.wantFiles(beside)
}
