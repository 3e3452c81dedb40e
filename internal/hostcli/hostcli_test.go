package hostcli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/process"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/setup"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// host runs the real program on a data directory of its own.
type host struct {
	t       *testing.T
	program string
	data    datadir.Dir
	user    *syscall.Credential // nil for root
}

// newHost installs a copy of roost, which anyone may run and no rebuild replaces.
func newHost(t *testing.T) *host {
	t.Helper()
	parts, dir := roosttest.Parts(t), string(roosttest.DataDir(t))
	h := &host{t: t, program: filepath.Join(dir, "roost"), data: roosttest.DataDir(t)}
	must(t, exec.Command("install", parts.Roost, dir).Run(), os.Chmod(dir, 0o755),
		os.Symlink(parts.Agent, dir+"/roost-agent"), os.Symlink(parts.Runsc, dir+"/runsc"))
	return h
}

func (h *host) try(args ...string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(h.t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, h.program, append([]string{"--config", os.DevNull, "--data", string(h.data)}, args...)...)
	cmd.Env = append(devserver.Environ(), "ROOST_LISTEN=127.0.0.1:0", "ROOST_ISOLATION=gvisor", "ROOST_ACCEL=tcg", "ROOST_IDLE=0")
	var out, errOut bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = "/", &out, &errOut, &syscall.SysProcAttr{Credential: h.user}
	err = cmd.Run()
	return out.String(), errOut.String(), err
}

func (h *host) run(args ...string) string {
	h.t.Helper()
	stdout, stderr, err := h.try(args...)
	if err != nil {
		log, _ := os.ReadFile(h.data.Log())
		h.t.Fatalf("roost %v: %v\n%s%s\nthe server's log:\n%s", args, err, stdout, stderr, log)
	}
	return stdout
}

func report[T any](h *host, args ...string) (value T) {
	h.t.Helper()
	must(h.t, json.Unmarshal([]byte(h.run(append(args, "--json")...)), &value))
	return value
}

// up returns the server's process.
func (h *host) up(flags ...string) *process.Process {
	h.t.Helper()
	r := report[upReport](h, append([]string{"up"}, flags...)...)
	if !slices.Equal(r.Machines, []string{"first"}) || r.Isolation != "gvisor" || r.Data != string(h.data) || !strings.HasPrefix(r.URL, "http://127.0.0.1:") {
		h.t.Fatalf("up reports %+v", r)
	}
	server, err := process.Open(h.data.PIDFile())
	must(h.t, err)
	h.t.Cleanup(func() { server.Close() })
	return server
}

func (h *host) down(want ...sleptMachine) {
	h.t.Helper()
	if r := report[downReport](h, "down"); !slices.Equal(r.Machines, want) {
		h.t.Errorf("down reports %+v, want %+v", r, want)
	}
	if _, err := process.Open(h.data.PIDFile()); !errors.Is(err, process.ErrGone) {
		h.t.Errorf("the server is not gone: %v", err)
	}
	must(h.t, devserver.CheckReleased(h.data))
}

// wantMemory checks the first machine's state, and then that it has never booted
// since it was told to remember.
func (h *host) wantMemory(state machine.State) {
	h.t.Helper()
	if got := report[sleptMachine](h, "info", "first"); got.State != state {
		h.t.Errorf("the machine is %s, want %s", got.State, state)
	}
	if got := h.run("exec", "first", "--shell", "cat /proc/$(cat /dev/shm/pid)/comm"); got != "sleep\n" {
		h.t.Errorf("the remembered process is %q", got)
	}
}

func TestUpAndDown(t *testing.T) {
	h := newHost(t)
	must(t, roosttest.Parts(t).Seed(h.data))
	first := h.up()
	h.run("exec", "first", "--shell", "sleep 3600 & echo $! > /dev/shm/pid")
	if text := h.run("up"); !strings.Contains(text, "/console/-/open#") || strings.Contains(h.run("up", "--json"), "/open#") {
		t.Errorf("the sign-in link belongs in the text alone, which is: %s", text)
	}
	if again := h.up(); again.PID() != first.PID() {
		t.Error("a second up replaced the server")
	}
	if other := h.up("--hibernate-after", "1h"); other.PID() == first.PID() {
		t.Error("up with other settings kept the server")
	}
	h.wantMemory(machine.Running)

	slept := sleptMachine{Name: "first", State: machine.Hibernated}
	h.down(slept)
	h.down()
	server := h.up()
	h.wantMemory(machine.Hibernated)

	must(t, server.Kill(t.Context()))
	h.down(slept)
	h.up()
	h.wantMemory(machine.Hibernated)
}

func TestUpReplacesADeletedToken(t *testing.T) {
	h := newHost(t)
	must(t, roosttest.Parts(t).Seed(h.data))
	h.up()
	old, err := os.ReadFile(h.data.AdminToken())
	must(t, err, os.Remove(h.data.AdminToken()))
	h.up()
	if _, stderr, err := h.try("list", "--token", strings.TrimSpace(string(old))); err == nil || !strings.Contains(stderr, "not valid") {
		t.Errorf("with the old token: %v: %s", err, stderr)
	}
	h.run("exec", "first", "--", "true")
}

func TestDoctorBeforeAndAfterSetup(t *testing.T) {
	h := newHost(t)
	stdout, _, err := h.try("doctor", "--json")
	var before setup.Report
	must(t, json.Unmarshal([]byte(stdout), &before))
	if err == nil || before.OK || !slices.ContainsFunc(before.Checks, func(c setup.Check) bool {
		return c.Name == "parts" && c.Status == setup.Failed && c.Fix == "run: roost setup"
	}) {
		t.Errorf("before setup: %v: %s", err, stdout)
	}
	if entries, err := os.ReadDir(string(h.data)); err != nil || len(entries) > 0 {
		t.Errorf("doctor made %v, %v", entries, err)
	}

	must(t, roosttest.Parts(t).Seed(h.data))
	h.run("setup")
	after := report[setup.Report](h, "doctor")
	if !after.OK || after.Isolation != "gvisor" || after.Reason == "" || len(after.Checks) != len(before.Checks) {
		t.Errorf("after setup: %+v", after)
	}
	for _, c := range append(before.Checks, after.Checks...) {
		if c.Detail == "" || (c.Fix == "") != (c.Status == setup.OK) {
			t.Errorf("a check needs a detail, and a fix unless all is well: %+v", c)
		}
	}
	must(t, devserver.CheckReleased(h.data))
}

func TestWithoutRootNothingStarts(t *testing.T) {
	const nobody = 65534
	h := newHost(t)
	h.user = &syscall.Credential{Uid: nobody, Gid: nobody}
	must(t, os.Chown(string(h.data), nobody, nobody))
	for _, command := range []string{"setup", "up", "serve"} {
		if _, stderr, err := h.try(command); err == nil || !strings.Contains(stderr, "needs root") || !strings.Contains(stderr, "run it with sudo") {
			t.Errorf("roost %s: %v: %s", command, err, stderr)
		}
		if entries, err := os.ReadDir(string(h.data)); err != nil || len(entries) > 0 {
			t.Errorf("roost %s made %v, %v", command, entries, err)
		}
	}
}
