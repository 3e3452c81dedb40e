//go:build slow

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/wire"
)

func sshOneFile(u *sshUser, b box) {
	u.write("note", "kept")
	u.output(u.openSSH("scp", "note", "web@host:/tmp/"))
	b.wantFile("/tmp/note", "kept")
}

func TestSlowSSHThroughChanges(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		runSSHCases(t, s, []sshCase{
			{"AnyImage", sshAnyImage}, {"Jump", sshJump}, {"Flood", sshFlood}, {"ServerRestarts", sshServerRestarts}, {"MachineEnds", sshMachineEnds},
		})
	}, "--audit-commands", "arguments")
}

func sshAnyImage(u *sshUser, _ box) {
	bare := imagetest.Scratch(u.t)
	bare.Config.User = "4242:4343"
	b := u.createFrom("bare", bare, client.MachineOptions{})
	u.write("note", "kept")
	u.output(u.openSSH("scp", "note", "bare@host:/tmp/"))
	b.wantFile("/tmp/note", "kept")
	u.wantFailure(u.ssh("bare@host", "true"), "has no shell")

	// An account that is not meant to log in, and a PATH that /etc/profile would replace.
	app := imagetest.Busybox(u.t, []imagetest.Entry{
		imagetest.File("etc/passwd", "app:x:1000:1000::/tmp:/bin/false\n"), imagetest.File("etc/profile", "PATH=/bin\n"),
	})
	app.Config.User, app.Config.Env = "app", []string{"PATH=/app/bin:/bin"}
	u.createFrom("app", app, client.MachineOptions{})
	shell := u.ssh("-T", "app@host")
	shell.Stdin = strings.NewReader("echo $USER $SHELL $PWD ${PATH%%:*}")
	u.wantOutput(shell, "app /bin/sh /tmp /app/bin")
}

// sshJump reaches, through a machine, an SSH server that only machines can reach.
func sshJump(u *sshUser, _ box) {
	far := u.net.Listen("198.51.100.9:22")
	go func() {
		for conn, err := far.Accept(); err == nil; conn, err = far.Accept() {
			if back, err := u.net.DialContext(u.t.Context(), "tcp", u.SSH); err == nil {
				go wire.Splice(conn.(wire.Duplex), back.(wire.Duplex))
			}
		}
	}()
	u.wantOutput(u.ssh("-J", "web@host", "web@198.51.100.9", "echo jumped --token=abc"), "jumped --token=abc")
	await(u.t, "the jump and the arguments in the audit log", func() bool {
		page, err := u.Client.Audit(u.ctx(), client.AuditOptions{})
		must(u.t, err)
		all := fmt.Sprint(page)
		return strings.Contains(all, "port.proxy web 198.51.100.9:22") && strings.Contains(all, `arguments:["-c","echo jumped --token=abc"]`)
	})
}

// sshFlood has a guest keep every connection that it opens towards the client.
func sshFlood(u *sshUser, _ box) {
	l := u.net.Listen("127.0.0.1:7400")
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			defer conn.Close()
			_, _ = conn.Write([]byte("!")) // the guest counts these
		}
	}()
	p := u.start(u.ssh("-R", "7401:127.0.0.1:7400", "web@host", `python3 -ISc 'import socket
kept = []
for _ in range(270):
    try:
        s = socket.create_connection(("127.0.0.1", 7401))
        if s.recv(1): kept.append(s)
    except OSError: pass
print("kept %d" % len(kept))'`))
	p.await("kept ")
	if p.kill(); !strings.Contains(p.said(), "kept 256\n") {
		u.t.Errorf("the guest said %q, want 256", p.said())
	}
}

func sshServerRestarts(u *sshUser, b box) {
	p := u.start(u.ssh("-tt", "web@host", "echo ready; exec sleep 905"))
	p.await("ready")
	must(u.t, u.Stop())
	p.wantEnd(255, "roost: the server is shutting down")
	u.Restart()
	u.wantOutput(u.ssh("web@host", "hostname"), "web") // at the same port, with the same key
	await(u.t, "the hang-up", func() bool { return b.sh("pgrep -xf 'sleep 905' || true") == "" })
	if info, err := os.Stat(u.Data.SSHHostKey()); err != nil || info.Mode() != 0o600 {
		u.t.Errorf("the host key is %v, %v", info, err)
	}
}

func sshMachineEnds(u *sshUser, b box) {
	session, idle, forwarding := u.start(u.ssh("web@host", "echo ready; cat")), u.master("web@host"), u.master("web@host")
	if got := forwarding.do("forward", "-R", "7301:127.0.0.1:7300"); got.status != 0 {
		u.t.Fatal(got)
	}
	session.await("ready")
	b.stop()
	session.wantEnd(255, "") // by the signal of the shutdown, or by the loss of the machine
	forwarding.wantEnd(255, "")
	u.wantOutput(u.ssh("-S", idle.control, "web@host", "hostname"), "web")
	if got := idle.do("check"); got.status != 0 {
		u.t.Errorf("a connection with no channel did not outlast a stop: %+v", got)
	}
	must(u.t, b.Destroy(u.ctx()))
	idle.wantEnd(255, "")
}
