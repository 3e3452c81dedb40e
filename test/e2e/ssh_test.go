package e2e

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/roostvm/roost/client"
)

// sshCase is a part of a test, with the machine web and a user who may enter it.
type sshCase struct {
	name string
	run  func(*sshUser, box)
}

// These cases depend on the boundary. Those that carry data hibernate often, which is
// slow under emulation.
var (
	sshSessionCases = []sshCase{
		{"ExitsAndSignals", sshExitsAndSignals},
		{"Terminal", sshTerminal},
		{"ClientLeaves", sshClientLeaves},
		{"AgentAndCopies", sshAgentAndCopies},
	}
	sshDataCases = []sshCase{
		{"Commands", sshCommands},
		{"Files", sshFiles},
		{"LocalForwards", sshLocalForwards},
		{"RemoteForwards", sshRemoteForwards},
	}
)

func TestSSH(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		runSSHCases(t, s, slices.Concat([]sshCase{{"Access", sshAccess}}, sshDataCases, sshSessionCases))
	})
}

func runSSHCases(t *testing.T, s *site, cases []sshCase) {
	s.create("web").hibernate()
	user := s.sshUser(s.Client, client.SSHKeyOptions{})
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			u := *user
			u.site = s.within(t)
			c.run(&u, u.box("web"))
		})
	}
}

func sshCommands(u *sshUser, b box) {
	b.hibernate()
	if got, want := u.run(u.ssh("web@host", "echo out; echo err >&2; exit 7")), (sshResult{"out\n", "err\n", 7}); got != want {
		u.t.Errorf("got %+v, want %+v", got, want)
	}
	b.pause()
	u.wantOutput(u.ssh("-o", "SetEnv=COLOR=green SSH_CLIENT=forged", "web@host", `echo $0 $(id -un) $PWD $COLOR ${SSH_TTY-none} ${SSH_CLIENT%% *} ${SSH_CONNECTION#* * }`),
		"bash sprite /home/sprite green none 127.0.0.1 "+strings.Replace(u.SSH, ":", " ", 1))

	data := randomText(3 << 20) // more than any window
	cat := u.ssh("web@host", "cat")
	cat.Stdin = strings.NewReader(data)
	if got := u.run(cat); got != (sshResult{stdout: data}) {
		u.t.Errorf("cat gave %d of %d bytes, status %d and %q", len(got.stdout), len(data), got.status, got.stderr)
	}

	// An editor sends its script to a shell without a terminal.
	script := u.ssh("-T", "web@host")
	script.Stdin = strings.NewReader("shopt -q login_shell && echo $0\n")
	u.wantOutput(script, "-bash")

	// With its input still open, ssh ends only if the command learns that nobody reads it.
	endless := u.ssh("web@host", "yes")
	_, err := endless.StdinPipe()
	must(u.t, err)
	out, err := endless.StdoutPipe()
	must(u.t, err)
	must(u.t, endless.Start())
	_, err = out.Read(make([]byte, 1))
	must(u.t, err)
	must(u.t, out.Close())
	if _ = endless.Wait(); !endless.ProcessState.Exited() {
		u.t.Error("ssh had to be killed after its stdout was closed")
	}
}

func randomText(n int) string {
	data := make([]byte, n)
	rand.Read(data)
	return string(data)
}

func sshTerminal(u *sshUser, _ box) {
	master, terminal, err := pty.Open()
	must(u.t, err)
	defer master.Close()
	defer terminal.Close()
	must(u.t, pty.Setsize(master, &pty.Winsize{Rows: 31, Cols: 101}))
	stty := u.program("stty", "erase", "^H")
	stty.Stdin = terminal
	u.output(stty)

	cmd := u.ssh("web@host")
	cmd.Stdin, cmd.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	p := u.start(cmd)
	typed := func(line string) {
		_, err := master.WriteString(line)
		must(u.t, err)
	}
	p.await("sprite@web")
	typed(`echo "<$0 $TERM $(stty size) $(test $SSH_TTY = $(tty) && echo named) $(stty -a | grep -o ' erase = ..')>"` + "\r")
	p.await("<-bash vt220 31 101 named  erase = ^H>")
	must(u.t, pty.Setsize(master, &pty.Winsize{Rows: 40, Cols: 120}))
	typed(`until test "$(stty size)" = "40 120"; do sleep 0.05; done; PS1='sta''tus $? '; sh -c 'echo re""sized; exec sleep 1000'` + "\r")
	p.await("resized")
	typed("\x03")
	p.await("status 130")
	typed("exit 3\r")
	p.wantEnd(3, "")
}

func sshClientLeaves(u *sshUser, b box) {
	// running lists the given programs that run, by the numbers in their arguments.
	const running = `cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' ' ' | grep -o 'sleep 90[0-9]' | cut -c7- | sort | xargs`
	shell := u.start(u.ssh("-tt", "web@host"))
	shell.await("sprite@web")
	b.sh("mkfifo /dev/shm/go-on")
	shell.send("nohup sleep 901 &\nsetsid sh -c 'sleep 90$0 & read _ </dev/shm/go-on; head -c 1000000 /dev/zero; touch wrote' 2\nsleep 903 &\nsleep 904\n")
	await(u.t, "the shell's programs", func() bool { return b.sh(running) == "901 902 903 904" })
	shell.kill()
	await(u.t, "the hang-up", func() bool { return b.sh(running) == "901 902" })
	b.sh("echo >/dev/shm/go-on")
	await(u.t, "a survivor to get past its writes to the terminal", func() bool { return b.sh("ls wrote 2>/dev/null || true") != "" })

	// The terminal outlasts the signal, since its closing would send a second one.
	tidy := u.start(u.ssh("-tt", "web@host", `trap 'trap - HUP; sleep 0.2; echo bye && touch /tmp/tidied; exit' HUP; echo ready; while :; do read -t 0.1 _; done`))
	tidy.await("ready")
	tidy.kill()
	await(u.t, "the program to tidy up", func() bool { return b.sh("ls /tmp/tidied 2>/dev/null || true") != "" })

	// Without a terminal there is no signal: the input ends, and writes fail.
	quiet := u.start(u.ssh("web@host", `echo ready; cat; yes; echo $? >/tmp/after`))
	quiet.await("ready")
	quiet.kill()
	await(u.t, "the command to go on", func() bool { return b.sh("cat /tmp/after 2>/dev/null || true") == "141" })
	b.want(running, "901 902")
}

func sshFiles(u *sshUser, b box) {
	data := randomText(1 << 20)
	u.write("tree/sub dir/é.bin", data)
	u.write("tree/run", "#!/bin/sh\n")
	must(u.t, os.Chmod(filepath.Join(u.dir, "tree/run"), 0o750))
	for _, tool := range []struct {
		name string
		copy func(from, to string) string
	}{
		{"scp", func(from, to string) string { return u.output(u.openSSH("scp", "-rp", from, to)) }},
		{"legacy", func(from, to string) string { return u.output(u.openSSH("scp", "-Orp", from, to)) }},
		{"rsync", func(from, to string) string { return u.output(u.program("rsync", "-a", from+"/", to)) }},
	} {
		if tool.name != "legacy" {
			b.hibernate()
		}
		tool.copy("tree", "web@host:"+tool.name)
		b.want("stat -c '%U %a' "+tool.name+"/run", "sprite 750")
		if tool.copy("web@host:~/"+tool.name, tool.name); u.read(tool.name+"/sub dir/é.bin") != data {
			u.t.Errorf("%s changed a file on its way there and back", tool.name)
		}
	}

	b.hibernate()
	u.write("batch", "pwd\nmkdir up\nput tree/run up/a\nrename up/a up/b\nln -s b up/link\nchmod 640 up/b\nls -l up\nget up/link fetched\nrm up/link\n")
	listing := u.output(u.openSSH("sftp", "-b", "batch", "web@host"))
	if !regexp.MustCompile(`(?s)directory: /home/sprite\n.*-rw-r----- +1 sprite +sprite +10 `).MatchString(listing) || u.read("fetched") != "#!/bin/sh\n" {
		u.t.Errorf("sftp said:\n%s", listing)
	}
	b.want("ls up", "b")
	u.wantFailure(u.openSSH("scp", "web@host:/etc/shadow", "shadow"), "Permission denied")

	b.sh("git init -q --bare --initial-branch=main app.git")
	u.output(u.program("sh", "-ec", `cd tree; git init -q; git add .; git -c user.name=Dev -c user.email=dev@example.com commit -qm first
		git push -q web@host:app.git HEAD:main; git clone -q ssh://web@host/~/app.git ../cloned`))
	if u.read("cloned/sub dir/é.bin") != data {
		u.t.Error("git changed a file on its way there and back")
	}
}

// A stopped client's kernel keeps the connection open, and acknowledges what is sent.
func TestSSHClientThatVanishesLetsItsMachineSleep(t *testing.T) {
	on(t, "gvisor", func(_ *testing.T, s *site) {
		b, u := s.create("web"), s.sshUser(s.Client, client.SSHKeyOptions{})
		p := u.start(u.ssh("-tt", "web@host", "echo ready; exec sleep 1000"))
		p.await("ready")
		must(s.t, p.Process.Signal(syscall.SIGSTOP))
		b.awaitState(client.Paused)
		must(s.t, p.Process.Signal(syscall.SIGCONT))
		p.wantEnd(255, "")
	}, "--idle", "300ms", "--ssh-timeout", "4s")
}
