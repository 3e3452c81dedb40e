//go:build slow

package install

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/roosttest"
)

const (
	patience = 15 * time.Minute // with a cold build cache, setup compiles runsc
	// reaper is the init of a host without systemd.
	reaper   = "while sleep 1h; do :; done"
	data     = "/srv/roost"
	settings = `data = "` + data + `"
listen = "127.0.0.1:0"
isolation = "gvisor"
accel = "tcg"
idle = "0"
`
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &complaints)
	}
	return strings.TrimSpace(string(out))
}

func goEnv(t *testing.T, name string) string { return output(t, exec.Command("go", "env", name)) }

// host is a container that starts as a copy of this host, and leaves it as it was.
type host struct {
	t   *testing.T
	dir string
	// env is added to the environment of every command.
	env []string

	init   *exec.Cmd
	exited chan struct{}
	boots  int
}

// newHost has the base image in its data directory already, and settings that name it.
func newHost(t *testing.T) *host {
	h := &host{t: t, dir: string(roosttest.DataDir(t))}
	must(t, roosttest.Parts(t).Seed(datadir.Dir(h.dir+data)))
	t.Cleanup(h.halt)
	return h
}

// cgroup is new at each boot.
func (h *host) cgroup() string { return fmt.Sprintf("roost-%s-%d", filepath.Base(h.dir), h.boots) }

func (h *host) boot(namespaces uintptr, init ...string) {
	h.t.Helper()
	h.boots++
	log, err := os.Create(h.dir + "/init.log")
	must(h.t, err)
	defer log.Close()
	cmd := exec.Command("unshare", append([]string{"--mount", "setpriv", "--pdeathsig=KILL", "testdata/enter.sh", h.dir, h.cgroup()}, init...)...)
	cmd.Env = append(os.Environ(), "GOMODCACHE="+goEnv(h.t, "GOMODCACHE"), "GOCACHE="+goEnv(h.t, "GOCACHE"))
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: namespaces | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC}
	started, exited := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // the container dies with the thread that started it
		defer runtime.UnlockOSThread()
		defer close(exited)
		started <- cmd.Start()
		_ = cmd.Wait() // it ends by a signal
	}()
	must(h.t, <-started)
	h.init, h.exited = cmd, exited
	for {
		if _, err := os.Stat(fmt.Sprintf("/proc/%d/root/run/entered", cmd.Process.Pid)); err == nil {
			break
		}
		select {
		case <-exited:
			text, _ := os.ReadFile(log.Name())
			h.t.Fatalf("the container ended at once:\n%s", text)
		case <-time.After(20 * time.Millisecond):
		}
	}
	if h.boots == 1 {
		h.sh("mkdir /etc/roost; cat >/etc/roost/config.toml <<EOF\n" + settings + "EOF")
	}
}

// halt kills all that runs in the container, whose mounts end with it.
func (h *host) halt() {
	if h.init == nil {
		return
	}
	_ = h.init.Process.Kill() // it may have ended
	<-h.exited
	h.init = nil
	v1, _ := filepath.Glob("/sys/fs/cgroup/*/" + h.cgroup()) // the patterns are well formed
	v2, _ := filepath.Glob("/sys/fs/cgroup/" + h.cgroup())
	var groups []string
	for _, top := range append(v1, v2...) {
		must(h.t, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				groups = append(groups, path)
			}
			return err
		}))
	}
	for _, group := range slices.Backward(groups) {
		if err := os.Remove(group); err != nil && !errors.Is(err, fs.ErrNotExist) {
			h.t.Error(err)
		}
	}
}

// give puts a file in /srv, and returns its path there.
func (h *host) give(file string) string {
	h.t.Helper()
	output(h.t, exec.Command("cp", "-r", file, h.dir+"/srv"))
	return "/srv/" + filepath.Base(file)
}

func (h *host) try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(h.t.Context(), patience)
	defer cancel()
	// A login gets a cgroup of its own. Here that is one beside init's.
	// Under v1, systemd removes empty groups now and then, hence the further tries.
	join := `for top in /sys/fs/cgroup/"$1" /sys/fs/cgroup/*/"$1"; do
		enter() { mkdir -p "$top/login" && echo 0 >"$top/login/cgroup.procs"; }
		[ ! -d "$top" ] || enter 2>/dev/null || enter 2>/dev/null || enter 2>/dev/null || enter || exit
	done; shift; exec "$@"`
	cmd := exec.CommandContext(ctx, "sh", "-c", join, "sh", h.cgroup(),
		"nsenter", "--all", "--target", strconv.Itoa(h.init.Process.Pid), "bash", "-euo", "pipefail", "-c", script)
	cmd.Env = slices.Concat(devserver.Environ(), []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, h.env)
	cmd.Dir, cmd.WaitDelay = "/", time.Second
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

// sh runs a script as root, and returns all that it printed.
func (h *host) sh(script string) string {
	h.t.Helper()
	out, err := h.try(script)
	if err != nil {
		log, _ := h.try("tail -n 30 " + data + "/server.log || journalctl -n 40 -u roost")
		h.t.Fatalf("%s: %v\n%s\nthe log:\n%s", script, err, out, log)
	}
	return out
}

// want runs a script, whose output must have each of the parts.
func (h *host) want(script string, parts ...string) {
	h.t.Helper()
	out := h.sh(script)
	for _, part := range parts {
		if !strings.Contains(out, part) {
			h.t.Fatalf("%s: %q is not in:\n%s", script, part, out)
		}
	}
}

// await repeats a script until it succeeds.
func (h *host) await(script string) {
	h.t.Helper()
	h.sh("for _ in {1..1800}; do if " + script + "; then exit; fi; sleep 0.1; done; exit 1")
}

// tour is a first use: a command, a checkpoint and a fork.
func (h *host) tour() {
	h.t.Helper()
	h.want("roost up", "roost is up", "/console/-/open#")
	h.sh(`roost exec first --shell 'echo before >note; sleep 1d & echo $! >/dev/shm/pid'`)
	h.want("roost checkpoint create first", "v1")
	h.sh(`roost exec first --shell 'echo after >>note'; roost fork first copy`)
	h.want("roost exec copy -- cat note", "before\nafter")
	h.wantMemory("copy", "running")
	h.want(`roost exec first -- cat /.sprite/checkpoints/v1/home/sprite/note`, "before")
}

// wantMemory checks a machine's state, and then that it has not booted since the tour.
func (h *host) wantMemory(machine, state string) {
	h.t.Helper()
	h.want("roost info --json "+machine, `"state": "`+state+`"`)
	h.want("roost exec "+machine+` --shell 'cat /proc/$(cat /dev/shm/pid)/comm'`, "sleep")
}

// wantReleased checks that no process, mount, loop device or cgroup is roost's.
func (h *host) wantReleased() {
	h.t.Helper()
	key := datadir.Dir(data).Cgroup()
	left := h.sh(fmt.Sprintf(`readlink /proc/[0-9]*/exe | grep -E 'roost|runsc|qemu' || true
		grep -hE '%s|%s' /proc/self/mountinfo /sys/block/*/{size,loop/backing_file} 2>/dev/null || true
		find /run /sys/fs/cgroup -maxdepth 2 -name %[2]s`, " "+data+"/|^"+data+"/", key))
	if left != "" {
		h.t.Fatalf("left on the host:\n%s", left)
	}
}

// uninstall leaves nothing but what it says.
func (h *host) uninstall(says ...string) {
	h.t.Helper()
	h.want("roost uninstall --force", append(says, "/etc/roost/config.toml")...)
	h.wantReleased()
	h.sh("test ! -e " + data)
}
