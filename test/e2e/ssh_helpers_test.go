package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/client"
)

// sshUser runs OpenSSH's programs with a key, a config and known hosts of their own, in
// the server's network. The config calls the server "host", as in web@host.
type sshUser struct {
	*site
	// dir is the programs' home and working directory.
	dir, config, keyFile, publicKey string
	// key is zero until the key has been added.
	key client.SSHKey
}

// sshStranger returns a user whose key the server does not know.
func (s *site) sshStranger() *sshUser {
	s.t.Helper()
	dir, err := os.MkdirTemp("", "ssh") // a socket's path must be short
	must(s.t, err)
	s.t.Cleanup(func() { _ = os.RemoveAll(dir) })
	u := &sshUser{site: s, dir: dir, config: filepath.Join(dir, "config"), keyFile: filepath.Join(dir, "key")}
	u.output(u.program("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "dev@example.com", "-f", u.keyFile))
	u.publicKey = u.read("key.pub")

	server, err := s.Client.SSHServer(s.ctx())
	must(s.t, err)
	host, port, err := net.SplitHostPort(s.SSH)
	must(s.t, err)
	u.write("known_hosts", "server "+server.HostKey+"\n")
	u.write("config", fmt.Sprintf(`Host host
	HostName %s
	Port %s
Host *
	HostKeyAlias server
	IdentityFile %s
	IdentitiesOnly yes
	UserKnownHostsFile %s/known_hosts
	GlobalKnownHostsFile /dev/null
	StrictHostKeyChecking yes
	BatchMode yes
	KexAlgorithms curve25519-sha256
`, host, port, u.keyFile, dir))
	return u
}

// sshUser returns a user whose key the holder of a token has added.
func (s *site) sshUser(by *client.Client, options client.SSHKeyOptions) *sshUser {
	s.t.Helper()
	u := s.sshStranger()
	var err error
	u.key, err = by.AddSSHKey(s.ctx(), u.publicKey, options)
	must(s.t, err)
	return u
}

func (u *sshUser) write(name, text string) {
	u.t.Helper()
	must(u.t, os.MkdirAll(filepath.Dir(filepath.Join(u.dir, name)), 0o755))
	must(u.t, os.WriteFile(filepath.Join(u.dir, name), []byte(text), 0o600))
}

func (u *sshUser) read(name string) string {
	u.t.Helper()
	text, err := os.ReadFile(filepath.Join(u.dir, name))
	must(u.t, err)
	return string(text)
}

// program prepares any program, with no SSH agent. git and rsync get the user's config.
func (u *sshUser) program(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(u.ctx(), "nsenter", slices.Concat([]string{"--net=" + u.net.Namespace(), name}, args)...)
	cmd.Dir, cmd.WaitDelay = u.dir, patience
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + u.dir, "TERM=vt220", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_SSH_COMMAND=ssh -F " + u.config, "RSYNC_RSH=ssh -F " + u.config,
	}
	return cmd
}

// openSSH prepares ssh, scp or sftp.
func (u *sshUser) openSSH(name string, args ...string) *exec.Cmd {
	return u.program(name, append([]string{"-F", u.config}, args...)...)
}

func (u *sshUser) ssh(args ...string) *exec.Cmd { return u.openSSH("ssh", args...) }

// sshResult is how a program ended.
type sshResult struct {
	stdout, stderr string
	status         int
}

// run runs a program that may fail.
func (u *sshUser) run(cmd *exec.Cmd) sshResult {
	u.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		must(u.t, err)
	}
	return sshResult{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// output runs a program that must succeed, and returns its trimmed output.
func (u *sshUser) output(cmd *exec.Cmd) string {
	u.t.Helper()
	got := u.run(cmd)
	if got.status != 0 {
		u.t.Fatalf("%s: %+v", cmd.Args[2:], got)
	}
	return strings.TrimSpace(got.stdout)
}

func (u *sshUser) wantOutput(cmd *exec.Cmd, want string) {
	u.t.Helper()
	if got := u.output(cmd); got != want {
		u.t.Fatalf("%s: got %q, want %q", cmd.Args[2:], got, want)
	}
}

// wantFailure runs a program that must fail, with these words on stderr and nothing on stdout.
func (u *sshUser) wantFailure(cmd *exec.Cmd, words string) {
	u.t.Helper()
	if got := u.run(cmd); got.status == 0 || got.stdout != "" || !strings.Contains(got.stderr, words) {
		u.t.Fatalf("%s: got %+v, want a failure with %q", cmd.Args[2:], got, words)
	}
}

// sshProcess is a program in the background, which is killed when the test ends.
type sshProcess struct {
	*exec.Cmd
	u     *sshUser
	stdin io.WriteCloser
	ended chan struct{}

	mu     sync.Mutex
	output bytes.Buffer // stdout and stderr
}

func (u *sshUser) start(cmd *exec.Cmd) *sshProcess {
	u.t.Helper()
	p := &sshProcess{Cmd: cmd, u: u, ended: make(chan struct{})}
	if cmd.Stdin == nil {
		var err error
		p.stdin, err = cmd.StdinPipe()
		must(u.t, err)
	}
	cmd.Stdout, cmd.Stderr = p, p
	must(u.t, cmd.Start())
	go func() {
		defer close(p.ended)
		_ = cmd.Wait() // its state tells
	}()
	u.t.Cleanup(p.kill)
	return p
}

func (p *sshProcess) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

func (p *sshProcess) said() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

func (p *sshProcess) send(text string) {
	p.u.t.Helper()
	_, err := io.WriteString(p.stdin, text)
	must(p.u.t, err)
}

// await returns once the program has written these words.
func (p *sshProcess) await(words string) {
	p.u.t.Helper()
	for ended := false; !strings.Contains(p.said(), words); {
		if ended {
			p.u.t.Fatalf("%s ended without saying %q:\n%s", p.Args[2:], words, p.said())
		}
		select {
		case <-p.ended: // at the latest when its context does
			ended = true
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// wantEnd waits for the program to end with this status, having written these words.
func (p *sshProcess) wantEnd(status int, words string) {
	p.u.t.Helper()
	<-p.ended
	if got := p.ProcessState.ExitCode(); got != status || !strings.Contains(p.said(), words) {
		p.u.t.Fatalf("%s: got status %d, want %d and %q:\n%s", p.Args[2:], got, status, words, p.said())
	}
}

func (p *sshProcess) kill() {
	_ = p.Process.Kill() // it may have ended
	<-p.ended
}
