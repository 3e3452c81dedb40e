package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

// TestSSHKeys covers keys, ssh-config and "ssh roost@host" with OpenSSH, as a member of acme.
func TestSSHKeys(t *testing.T) {
	t.Parallel()
	home := newSite(t, roosttest.Options{Isolation: "gvisor"})
	_, err := home.Client.CreateOrganization(home.ctx(), "acme")
	must(t, err)
	acme := home.as(home.Token, client.WithOrg("acme"))
	defer clearOrganization(acme)
	dev := acme.invite("dev@example.com", client.RoleMember)
	dev.create("web")
	for _, c := range []struct {
		name string
		test func(home, acme, dev *site)
	}{
		{"Add", testSSHKeyAdd}, {"Config", testSSHConfig}, {"Commands", testCommandsOverSSH}, {"Terminal", testTerminalOverSSH},
		{"Organizations", testKeyInTwoOrganizations}, {"Child", testChildOverSSH},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.test(home.within(t), acme.within(t), dev.within(t))
		})
	}
}

// roost prepares the command line, with the user's home and the site's token.
func (u *sshUser) roost(args ...string) *exec.Cmd {
	cmd := u.program(u.Program, args...)
	cmd.Env = append(cmd.Env, "ROOST_URL="+u.URL, "ROOST_TOKEN="+u.Token, "ROOST_CONFIG="+os.DevNull)
	return cmd
}

func fed(cmd *exec.Cmd, input string) *exec.Cmd {
	cmd.Stdin = strings.NewReader(input)
	return cmd
}

func (u *sshUser) wantNote(cmd *exec.Cmd, words string) {
	u.t.Helper()
	if got := u.run(cmd); got.status != 0 || !strings.Contains(got.stderr, words) {
		u.t.Fatalf("%s: got %+v, want success and %q", cmd.Args[2:], got, words)
	}
}

func testSSHKeyAdd(_, _, dev *site) {
	u, other := dev.sshStranger(), dev.sshStranger()
	u.wantFailure(u.roost("ssh-key", "add"), "ssh-keygen -t ed25519")
	u.write("both", other.publicKey+"no-pty "+u.publicKey)
	u.wantFailure(u.roost("ssh-key", "add", "both"), "both: line 2: there are options")
	for _, private := range []string{"key", u.read("key")} {
		if got := u.run(u.roost("ssh-key", "add", private)); got.status == 0 || !strings.Contains(got.stderr, "private key") || strings.Contains(got.stderr, "b3Blbn") {
			u.t.Errorf("a private key gave %+v", got)
		}
	}
	u.wantOutput(u.roost("ssh-key", "list", "--json"), "[]")
	u.wantFailure(u.ssh("roost@host", "list"), "Permission denied")

	u.write(".ssh/id_ed25519.pub", "\ufeff"+strings.ReplaceAll(u.publicKey, "\n", "\r\n"))
	u.wantNote(u.roost("ssh-key", "add"), "NAME--acme@127.0.0.1")
	u.wantNote(u.roost("ssh-key", "add", u.publicKey), "There already is the key dev@example.com")
	u.wantNote(u.roost(append([]string{"ssh-key", "add"}, strings.Fields(u.publicKey)...)...), "There already is")
	u.wantNote(fed(u.roost("ssh-key", "add", "-"), u.output(u.program("ssh-keygen", "-e", "-f", "key.pub"))), "There already is")

	following := u.start(u.ssh("roost@host", "exec web --shell 'echo ready; sleep 1000'"))
	following.await("ready")
	var keys []client.SSHKey
	must(u.t, json.Unmarshal([]byte(u.output(u.roost("ssh-key", "list", "--json"))), &keys))
	fingerprint := strings.Fields(u.output(u.program("ssh-keygen", "-l", "-f", "key.pub")))[1]
	if len(keys) != 1 || keys[0].Fingerprint != fingerprint || keys[0].Email != "dev@example.com" || keys[0].LastUsed.IsZero() {
		u.t.Errorf("the keys are %+v", keys)
	}
	u.wantNote(u.roost("ssh-key", "delete", fingerprint), "Deleted key")
	if <-following.ended; following.ProcessState.Success() {
		u.t.Errorf("a command whose key was deleted ended well: %s", following.said())
	}
	u.wantFailure(u.ssh("roost@host", "list"), "Permission denied")
}

func testSSHConfig(home, _, dev *site) {
	u := dev.sshUser(dev.Client, client.SSHKeyOptions{})
	// Without an organization's name, the key would now mean default.
	_, err := home.Client.AddSSHKey(u.ctx(), u.publicKey, client.SSHKeyOptions{})
	must(u.t, err)
	u.write(".ssh/work", u.read("key"))
	u.write(".ssh/work.pub", u.publicKey)
	ssh := func(config string, args ...string) *exec.Cmd {
		const alone = "-oBatchMode=yes -oGlobalKnownHostsFile=/dev/null -oKexAlgorithms=curve25519-sha256 -F"
		return u.program("ssh", slices.Concat(strings.Fields(alone), []string{config}, args)...)
	}
	const noKnownHosts = "-oUserKnownHostsFile=/dev/null"
	u.wantFailure(u.roost("ssh-config", "wbe"), `no machine "wbe"`)
	printed := u.output(u.roost("ssh-config"))
	u.write("printed", printed)
	u.wantOutput(ssh("printed", noKnownHosts, "web.acme.roost", "hostname"), "web")
	server, err := u.Client.SSHServer(u.ctx())
	must(u.t, err)
	u.write("wrong", strings.ReplaceAll(printed, server.HostKey, strings.Join(strings.Fields(u.publicKey)[:2], " ")))
	u.wantFailure(ssh("wrong", noKnownHosts, "web.acme.roost", "hostname"), "Host key verification failed")
	if entries, _ := os.ReadDir(filepath.Join(u.dir, ".ssh")); len(entries) != 2 {
		u.t.Errorf("printing left %v in ~/.ssh", entries)
	}

	const own = "User me\nHost *\n  Port 1"
	u.write(".ssh/config", own+"\nHost roost.acme\n  HostName example.com")
	u.wantFailure(u.roost("ssh-config", "--write"), "a Host roost.acme of your own")
	u.write(".ssh/config", own)
	u.write(".ssh/roost", "a key")
	u.output(u.roost("ssh-config", "--write"))
	u.output(u.roost("ssh-config", "--write"))
	if _, rest, _ := strings.Cut(u.read(".ssh/config"), "\n"); rest != own {
		u.t.Errorf("~/.ssh/config became %q", u.read(".ssh/config"))
	}
	u.wantOutput(ssh(".ssh/config", "web.acme.roost", "hostname"), "web")
	u.wantOutput(ssh(".ssh/config", "roost.acme", "exec web -- hostname"), "web")
	wantAll(u.t, u.output(ssh(".ssh/config", "-G", "example.com")), "user me\n", "port 1\n")
	u.write(".ssh/roost.d/acme.roost.known_hosts", "another "+u.publicKey)
	u.wantFailure(u.roost("ssh-config", "--write"), "--suffix")
}

func testKeyInTwoOrganizations(home, acme, dev *site) {
	u := dev.sshUser(dev.Client, client.SSHKeyOptions{})
	_, err := home.invite("stranger@example.com", client.RoleMember).Client.AddSSHKey(u.ctx(), u.publicKey, client.SSHKeyOptions{})
	must(u.t, err)
	u.wantFailure(u.ssh("roost@host", "list"), "(acme, default)")
	u.wantFailure(u.ssh("web@host", "true"), "(acme, default)")
	u.wantNote(u.ssh("roost@host", "info web --org acme"), "acts as dev@example.com in the organization acme")
	u.wantNote(u.ssh("roost@host", "info web"), "also been added to default")
	u.wantOutput(u.ssh("web@host", "hostname"), "web")
	u.wantFailure(u.ssh("roost@host", "list --org rival"), "not in \"rival\"")
	u.wantNote(u.ssh("roost@host", "ssh-key delete", u.key.Fingerprint, "--org default"), "Deleted key")
	if got := u.run(u.ssh("roost@host", "exec web -- true")); got != (sshResult{}) {
		u.t.Errorf("with the stranger's entry gone, the key gives %+v", got)
	}

	limited := acme.sshUser(acme.limited(client.TokenLimits{Prefix: "ci-"}).Client, client.SSHKeyOptions{})
	limited.wantOutput(limited.ssh("roost@host", "list --json"), "[]")
	limited.wantFailure(limited.ssh("roost@host", "create prod"), `"ci-"`)
}
