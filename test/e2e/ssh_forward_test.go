package e2e

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"

	"golang.org/x/net/proxy"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/wire"
)

// sshEcho answers on port 7000 and at echo.sock, once its input has ended.
const sshEcho = `
import socket, threading
def answer(c):
    with c: c.sendall(b"got " + c.makefile("rb").read())
def serve(family, address):
    s = socket.socket(family); s.bind(address); s.listen(128)
    while True: threading.Thread(target=answer, args=(s.accept()[0],)).start()
threading.Thread(target=serve, args=(socket.AF_INET, ("127.0.0.1", 7000))).start()
serve(socket.AF_UNIX, "echo.sock")
`

// sshAsk is a shell command that asks such a server at a port or a path, and prints the answer.
func sshAsk(address any) string {
	family, to := "AF_UNIX", fmt.Sprintf("%q", address)
	if port, ok := address.(int); ok {
		family, to = "AF_INET", fmt.Sprintf(`("127.0.0.1", %d)`, port)
	}
	return fmt.Sprintf(`python3 -ISc 'import _socket as socket
s = socket.socket(socket.%s)
try: s.connect(%s)
except OSError as e: print(type(e).__name__); raise SystemExit
s.sendall(b"hi"); s.shutdown(1); print(s.recv(100, socket.MSG_WAITALL).decode())'`, family, to)
}

// sshServeEcho is sshEcho for the client's side.
func sshServeEcho(l net.Listener) {
	for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
		go func() {
			defer conn.Close()
			if text, err := io.ReadAll(conn); err == nil {
				_, _ = fmt.Fprintf(conn, "got %s", text) // the asker notices
			}
		}()
	}
}

func (u *sshUser) wantEcho(conn net.Conn, err error) {
	u.t.Helper()
	must(u.t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "hi")
	must(u.t, err)
	must(u.t, conn.(wire.Duplex).CloseWrite())
	if got, err := io.ReadAll(conn); err != nil || string(got) != "got hi" {
		u.t.Fatalf("the answer is %q, %v", got, err)
	}
}

// sshMaster is a connection with no channel, which later programs share.
type sshMaster struct {
	*sshProcess
	control, to string
}

func (u *sshUser) master(to string, args ...string) sshMaster {
	u.t.Helper()
	m := sshMaster{control: filepath.Join(u.dir, fmt.Sprintf("control-%x", randomText(4))), to: to}
	m.sshProcess = u.start(u.ssh(append(args, "-NM", "-S", m.control, "-o", "PermitLocalCommand=yes", "-o", "LocalCommand=echo connected", to)...))
	m.await("connected")
	return m
}

// do asks the master for an operation such as forward.
func (m sshMaster) do(operation string, args ...string) sshResult {
	return m.u.run(m.u.ssh(append(args, "-S", m.control, "-O", operation, m.to)...))
}

func sshLocalForwards(u *sshUser, b box) {
	_, err := b.Command(b.ctx(), "python3", "-ISc", sshEcho).StartDetached()
	must(u.t, err)
	await(u.t, "the echo server", func() bool { return b.sh(sshAsk(7000)+"; "+sshAsk("echo.sock")) == "got hi\ngot hi" })
	b.hibernate()
	socket := filepath.Join(u.dir, "local.sock")
	m := u.master("web@host", "-L", "127.0.0.1:7001:localhost:7000", "-D", "127.0.0.1:7002", "-L", socket+":/home/sprite/echo.sock",
		"-L", "127.0.0.1:7003:localhost:1")
	if state := b.info().State; state != client.Hibernated {
		u.t.Errorf("a connection with no channel left the machine %s", state)
	}
	u.wantEcho(u.net.DialContext(u.ctx(), "tcp", "127.0.0.1:7001"))
	u.wantEcho(net.Dial("unix", socket))

	// An editor has many open at once, and they last through a sleep.
	var open []net.Conn
	for range 40 {
		conn, err := u.net.DialContext(u.ctx(), "tcp", "127.0.0.1:7002")
		must(u.t, err)
		socks, err := proxy.SOCKS5("tcp", "", nil, dialled{conn})
		must(u.t, err)
		_, err = socks.Dial("tcp", "127.0.0.1:7000")
		must(u.t, err)
		open = append(open, conn)
	}
	b.pause()
	for _, conn := range open {
		u.wantEcho(conn, nil)
	}
	u.wantOutput(u.ssh("-S", m.control, "web@host", "hostname"), "web")

	closed, err := u.net.DialContext(u.ctx(), "tcp", "127.0.0.1:7003")
	must(u.t, err)
	defer closed.Close()
	m.await("roost: nothing listens on port 1 in the machine")

	// Loopback is the machine's, and the way out is under its policy.
	u.wantFailure(u.ssh("-W", u.SSH, "web@host"), "connection refused")
	go sshServeEcho(u.net.Listen("198.51.100.9:7000"))
	ask := func() sshResult {
		cmd := u.ssh("-W", "198.51.100.9:7000", "web@host")
		cmd.Stdin = strings.NewReader("hi")
		return u.run(cmd)
	}
	if got := ask(); got.stdout != "got hi" {
		u.t.Errorf("a host outside answered %+v", got)
	}
	must(u.t, b.NetworkPolicy().Set(b.ctx(), allowing("example.com")))
	if got := ask(); got.stdout != "" {
		u.t.Errorf("a host that the policy rules out answered %+v", got)
	}
	must(u.t, b.NetworkPolicy().Set(b.ctx(), client.NetworkPolicy{}))
}

// dialled is a dialer that has its connection already.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

func sshRemoteForwards(u *sshUser, b box) {
	go sshServeEcho(u.net.Listen("127.0.0.1:7100"))
	socket := filepath.Join(u.dir, "echo.sock")
	l, err := net.Listen("unix", socket)
	must(u.t, err)
	defer l.Close()
	go sshServeEcho(l)

	b.hibernate()
	m := u.master("web@host")
	forward := func(spec string, status int) string {
		u.t.Helper()
		got := m.do("forward", "-R", spec)
		if got.status != status {
			u.t.Fatalf("-R %s: %+v", spec, got)
		}
		return strings.TrimSpace(got.stdout)
	}
	forward("7101:127.0.0.1:7100", 0)
	forward("/tmp/back.sock:"+socket, 0)
	var chosen int
	_, err = fmt.Sscan(forward("0:127.0.0.1:7100", 0), &chosen)
	must(u.t, err)
	forward("/etc/roots.sock:"+socket, 255)
	if conn, err := u.net.DialContext(u.ctx(), "tcp", "127.0.0.1:7101"); err == nil {
		conn.Close()
		u.t.Error("the host listens at a remote forward's port")
	}
	b.hibernate()
	b.want(sshAsk(7101)+"; "+sshAsk(chosen)+"; "+sshAsk("/tmp/back.sock")+"; stat -c '%U %a' /tmp/back.sock", "got hi\ngot hi\ngot hi\nsprite 600")
	u.wantFailure(u.ssh("-o", "ExitOnForwardFailure=yes", "-R", "7101:127.0.0.1:7100", "web@host", "true"), "forwarding failed")

	m.do("cancel", "-R", "7101:127.0.0.1:7100")
	await(u.t, "the port to close", func() bool { return b.sh(sshAsk(7101)) == "ConnectionRefusedError" })
	forward("7101:127.0.0.1:7100", 0)
	b.want(sshAsk(7101), "got hi")
	m.kill()
	await(u.t, "the forwards to end", func() bool {
		return b.sh(sshAsk(7101)+"; "+sshAsk("/tmp/back.sock")) == "ConnectionRefusedError\nFileNotFoundError"
	})
}

func sshAgentAndCopies(u *sshUser, b box) {
	socket := filepath.Join(u.dir, "agent.sock")
	u.start(u.program("ssh-agent", "-D", "-a", socket)).await("Agent pid")
	u.output(u.program("env", "SSH_AUTH_SOCK="+socket, "ssh-add", u.keyFile))
	go sshServeEcho(u.net.Listen("127.0.0.1:7200"))

	cmd := u.ssh("-A", "-R", "7201:127.0.0.1:7200", "web@host", `echo $SSH_AUTH_SOCK >agent-path; while ssh-add -l; read -r line; do echo "said $line"; done`)
	cmd.Env = append(cmd.Env, "SSH_AUTH_SOCK="+socket)
	p := u.start(cmd)
	p.await(u.key.Fingerprint)
	const list = `SSH_AUTH_SOCK=$(cat agent-path) ssh-add -l >/dev/null 2>&1; echo $?`
	const unreachable = "2"
	b.want(list, "0")
	b.want("sudo -u nobody env SSH_AUTH_SOCK=$(cat agent-path) ssh-add -l 2>&1 | grep -o 'Permission denied'", "Permission denied")

	twin := b.fork("twin")
	twin.want(list+"; "+sshAsk(7201), unreachable+"\nConnectionRefusedError")
	twin.awaitNoAgentSocket()
	twin.want("pgrep -cf 'agent-pat[h]; while'", "1")
	must(u.t, twin.Destroy(u.ctx()))
	b.checkpoint(client.CheckpointOptions{})
	b.hibernate()
	p.send("still here\n")
	p.await("said still here")
	b.want(list+"; "+sshAsk(7201), "0\ngot hi")

	must(u.t, p.stdin.Close())
	p.wantEnd(0, "")
	b.awaitNoAgentSocket()
}

func (b box) awaitNoAgentSocket() {
	b.t.Helper()
	await(b.t, "the agent's socket to go", func() bool { return b.sh("sudo ls /run/roost/ssh") == "" })
}
