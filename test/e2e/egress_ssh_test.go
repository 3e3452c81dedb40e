package e2e

import (
	"crypto/ed25519"
	"io"
	"net"
	"os/exec"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/roostvm/roost/client"
)

// egressSSH has the guest's own git and OpenSSH use a test host's repository.
func egressSSH(s *egressSite, b box) {
	repo := s.t.TempDir()
	must(s.t, exec.Command("git", "init", "--quiet", "--bare", "--initial-branch=main", repo).Run())
	_, key, err := ed25519.GenerateKey(nil)
	must(s.t, err)
	signer, err := ssh.NewSignerFromKey(key)
	must(s.t, err)
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(signer)
	// Code hosts offer SSH on 443 too, and port 80 stands for that here.
	const host = "198.51.100.9"
	s.names.Set("code.test", host)
	for _, port := range []string{":22", ":80"} {
		listener := s.net.Listen(host + port)
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go serveGitOverSSH(conn, config, repo)
			}
		}()
	}

	must(s.t, b.NetworkPolicy().Set(b.ctx(), allowing("code.test")))
	const quietly = "export GIT_SSH_COMMAND='ssh -q -o StrictHostKeyChecking=no'; "
	b.want(quietly+`git init -q mine && head -c 300000 /dev/urandom >mine/data && git -C mine add data &&
		git -C mine -c user.name=Dev -c user.email=dev@example.com commit -qm first && git -C mine push -q git@code.test:app HEAD:main &&
		git clone -q ssh://git@code.test:80/app theirs && cmp mine/data theirs/data && echo same`, "same")
	must(s.t, b.NetworkPolicy().Set(b.ctx(), client.NetworkPolicy{Rules: []client.NetworkRule{{Domain: "code.test", Action: "allow", Ports: []client.PortRange{{First: 443}}}}}))
	b.want(quietly+"git ls-remote git@code.test:app 2>/dev/null || echo refused", "refused")
	b.wantEgress("code.test:22", "code.test:80", "code.test:22 port_not_allowed")
}

// serveGitOverSSH answers one command, whatever repository it names.
func serveGitOverSSH(conn net.Conn, config *ssh.ServerConfig, repo string) {
	defer conn.Close()
	_, sessions, global, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(global)
	for session := range sessions {
		channel, requests, err := session.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			if _ = request.Reply(request.Type == "exec", nil); request.Type != "exec" {
				continue
			}
			git := exec.Command("git", "upload-pack", repo)
			if strings.Contains(string(request.Payload), "receive-pack") {
				git = exec.Command("git", "receive-pack", repo)
			}
			git.Stdout = channel
			input, _ := git.StdinPipe() // the command has not started
			go func() {
				_, _ = io.Copy(input, channel)
				_ = input.Close()
			}()
			_ = git.Run()
			_, _ = channel.SendRequest("exit-status", false, []byte{0, 0, 0, byte(git.ProcessState.ExitCode())})
			_ = channel.Close()
		}
	}
}
