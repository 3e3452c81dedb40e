package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/creack/pty"

	"github.com/roostvm/roost/client"
)

func testCommandsOverSSH(_, acme, dev *site) {
	u := dev.sshUser(dev.Client, client.SSHKeyOptions{Name: "script"})
	if help := u.output(u.ssh("roost@host")); !strings.Contains(help, "  create ") || strings.Contains(help, "  serve ") {
		u.t.Errorf("the help is:\n%s", help)
	}
	var made client.MachineInfo
	must(u.t, json.Unmarshal([]byte(u.output(fed(u.ssh("roost@host", "create", "job", "--json", "--env-file", "-"), "A=from input\n"))), &made))
	if made.Name != "job" {
		u.t.Errorf("create gave %+v", made)
	}
	got := u.run(fed(u.ssh("roost@host", `exec job -- sh -c 'cat; echo "$A|$0|$1" >&2; exit 7' "a\.b c" $HOME`), "in\x00\r\n"))
	if want := (sshResult{"in\x00\r\n", `from input|a\.b c|$HOME` + "\n", 7}); got != want {
		u.t.Errorf("got %+v, want %+v", got, want)
	}
	if large := strings.Repeat("0123456789abcdef", 1<<17); u.output(fed(u.ssh("roost@host", "exec job -- cat"), large)) != large {
		u.t.Error("2 MiB did not come back as they were sent")
	}
	u.wantOutput(u.program("sh", "-c", `ssh -F "$0" roost@host exec job -- yes | head -1`, u.config), "y")
	for line, want := range map[string]sshResult{
		"info nosuch":                      {"", `no machine "nosuch"`, 1},
		"list; id":                         {"", "no shell here", 2},
		"down":                             {"", "down is not available over SSH", 1},
		"exec job --env PATH -- true":      {"", "not set here", 125},
		"create a --env-file " + u.keyFile: {"", "give -", 2},
		"list --data " + string(dev.Data):  {"", "not available over SSH", 2},
	} {
		if got := u.run(u.ssh("roost@host", line)); got.stdout != "" || got.status != want.status || !strings.Contains(got.stderr, want.stderr) {
			u.t.Errorf("%s: got %+v, want %+v", line, got, want)
		}
	}
	u.output(u.ssh("roost@host", "destroy job --force"))

	await(u.t, "the audit log has the create", func() bool {
		page, err := acme.Client.Audit(u.ctx(), client.AuditOptions{Machine: "job", Operation: "machine.create"})
		must(u.t, err)
		for _, e := range page.Entries {
			if e.Via != "ssh" || e.Actor.Email != "dev@example.com" || e.Actor.Token != "script" || e.Source != "127.0.0.1" || e.Detail["fingerprint"] != u.key.Fingerprint {
				u.t.Fatalf("the entry is %+v", e)
			}
		}
		return len(page.Entries) > 0
	})
}

func testTerminalOverSSH(_, _, dev *site) {
	u := dev.sshUser(dev.Client, client.SSHKeyOptions{})
	keyboard, tty, err := pty.Open()
	must(u.t, err)
	defer keyboard.Close()
	defer tty.Close()
	must(u.t, pty.Setsize(keyboard, &pty.Winsize{Rows: 31, Cols: 97}))
	cmd := u.ssh("-t", "roost@host", "console web")
	cmd.Stdin = tty
	shell := u.start(cmd)
	shell.stdin = keyboard
	shell.await("$ ")
	shell.send("echo $TERM $(stty size); until [ \"$(stty size)\" = '40 120' ]; do sleep 0.05; done; exit 3\r")
	shell.await("vt220 31 97")
	must(u.t, pty.Setsize(keyboard, &pty.Winsize{Rows: 40, Cols: 120}))
	must(u.t, shell.Process.Signal(syscall.SIGWINCH))
	shell.wantEnd(3, "")

	for key, want := range map[string]sshResult{"n\r": {"nothing was destroyed", "", 1}, "\x03": {"", "", 130}} {
		question := u.start(u.ssh("-tt", "roost@host", "destroy web"))
		question.await("[y/N]")
		question.send(key)
		question.wantEnd(want.status, want.stdout)
	}
}

// childrenOverSSH returns the /proc directories of the server's children that run commands.
func (s *site) childrenOverSSH() (dirs []string) {
	all, err := filepath.Glob("/proc/[0-9]*")
	must(s.t, err)
	return slices.DeleteFunc(all, func(dir string) bool {
		name, _ := os.ReadFile(dir + "/cmdline") // it may have ended
		if string(name) != "roost-over-ssh\x00" {
			return true
		}
		status, _ := os.ReadFile(dir + "/status")
		return !strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", s.PID()))
	})
}

func testChildOverSSH(home, _, dev *site) {
	t := home.t
	u := dev.sshUser(dev.Client, client.SSHKeyOptions{})
	// An upgrade takes the running server's file away.
	original, installed := home.Program, filepath.Join(filepath.Dir(home.Program), "roost-"+filepath.Base(u.dir))
	must(t, os.Link(original, installed))
	home.Program = installed
	err := home.Server.Server.Restart()
	home.Program = original
	must(t, errors.Join(err, os.Remove(installed)))

	waiting := func() (_ *sshProcess, dir string) {
		p := u.start(u.ssh("-tt", "roost@host", "destroy web"))
		p.await("[y/N]")
		children := home.childrenOverSSH()
		if len(children) != 1 {
			t.Fatalf("the children are %v", children)
		}
		return p, children[0]
	}
	read := func(path string) string {
		text, err := os.ReadFile(path)
		must(t, err)
		return string(text)
	}
	gone := func(dir string) func() bool {
		return func() bool {
			name, _ := os.ReadFile(dir + "/cmdline") // empty until it is reaped, and then missing
			return len(name) == 0
		}
	}
	p, dir := waiting()
	if entries, err := os.ReadDir(dir + "/root"); err != nil || len(entries) != 0 || os.Mkdir(dir+"/root/made", 0o700) == nil {
		t.Errorf("the child's root has %v, or can be written to: %v", entries, err)
	}
	status := read(dir + "/status")
	for _, want := range []string{`Uid:(\t18\d{8}){4}\n`, `Gid:(\t18\d{8}){4}\n`, `Groups:\s+\n`, `CapPrm:\t0+\n`} {
		if !regexp.MustCompile(want).MatchString(status) {
			t.Errorf("the child's status lacks %q:\n%s", want, status)
		}
	}
	own, _ := os.Readlink(dir + "/ns/net")
	if servers, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", home.PID())); own == servers || own == "" {
		t.Errorf("the child's network is %q", own)
	}
	if env := read(dir + "/environ"); strings.Contains(env, "PATH=") || strings.Contains(env, "ROOST") {
		t.Errorf("the child's environment is %q", env)
	}
	if limits := read(dir + "/limits"); !regexp.MustCompile(`Max data size +536870912 +536870912`).MatchString(limits) {
		t.Errorf("the child's limits are:\n%s", limits)
	}
	p.kill()
	await(t, "the child ends with its connection", gone(dir))

	// Without a terminal, no hang-up tells it of the server's end.
	u.start(u.ssh("roost@host", "policy set web -"))
	var children []string
	await(t, "the child starts", func() bool {
		children = home.childrenOverSSH()
		return len(children) == 1
	})
	must(t, home.Server.Server.Restart())
	await(t, "the child ends with the server", gone(children[0]))
}
