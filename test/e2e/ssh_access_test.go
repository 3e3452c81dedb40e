package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/roostvm/roost/client"
)

// sshAccess leaves the machine web without labels.
func sshAccess(u *sshUser, b box) {
	b.hibernate()
	stranger := u.sshStranger()
	if got := stranger.run(stranger.ssh("web@host", "true")); got.status != 255 || !strings.HasSuffix(strings.TrimSpace(got.stderr), "Permission denied (publickey).") ||
		strings.Contains(got.stderr, "roost:") {
		u.t.Errorf("a stranger got %+v", got)
	}
	u.wantFailure(u.ssh("missing@host", "true"), `roost: there is no machine "missing"`)
	u.wantFailure(u.ssh("web--acme@host", "true"), `not in "acme"`)
	narrow := u.sshUser(u.Client, client.SSHKeyOptions{Prefix: "ci-"})
	hidden, missing := narrow.run(narrow.ssh("web@host", "true")), narrow.run(narrow.ssh("wob@host", "true"))
	if missing.stderr = strings.ReplaceAll(missing.stderr, "wob", "web"); hidden != missing || hidden.status != 255 {
		u.t.Errorf("a hidden machine gives %+v, and a missing one %+v", hidden, missing)
	}
	viewer := u.sshUser(u.invite("viewer@example.com", "viewer").Client, client.SSHKeyOptions{})
	viewer.wantFailure(viewer.ssh("web@host", "true"), `needs the action "exec"`)
	if state := b.info().State; state != client.Hibernated {
		u.t.Errorf("refusals left the machine %s", state)
	}
	// A key that is known and does not fit is not the last word.
	u.wantOutput(narrow.ssh("-i", narrow.keyFile, "-i", u.keyFile, "web--default@host", "PASSWORD=hunter2 hostname"), "web")

	enter := func(who *sshUser) *sshProcess {
		p := who.start(who.ssh("web@host", "echo ready; cat"))
		p.await("ready")
		return p
	}
	leaving := u.sshUser(u.Client, client.SSHKeyOptions{})
	p, idle := enter(leaving), leaving.master("web@host")
	must(u.t, u.Client.DeleteSSHKey(u.ctx(), leaving.key.ID))
	p.wantEnd(255, "roost: the SSH key has been deleted")
	idle.wantEnd(255, "")

	label := func(labels ...string) {
		_, err := b.SetLabels(u.ctx(), labels)
		must(u.t, err)
	}
	label("ci")
	p = enter(u.sshUser(u.limited(client.TokenLimits{Labels: []string{"ci"}}).Client, client.SSHKeyOptions{}))
	label()
	p.wantEnd(255, `roost: there is no machine "web"`)

	u.wantSSHAudit(narrow.key, "ssh.connect web  refused not_found", "ssh.connect wob  failed not_found", "ssh.connect web  refused not_found")
	u.wantSSHAudit(viewer.key, "ssh.connect web  refused forbidden")
	u.wantSSHAudit(leaving.key, "command.run web echo started ", "command.run web echo failed unauthorized")
	page, err := u.Client.Audit(u.ctx(), client.AuditOptions{Limit: 1000})
	must(u.t, err)
	if all := fmt.Sprint(page); strings.Contains(all, "hunter2") || !strings.Contains(all, "PASSWORD…") {
		u.t.Errorf("the audit log should have a variable's name, and not its value: %s", all)
	}
}

// wantSSHAudit waits for all of a key's entries, oldest first.
func (s *site) wantSSHAudit(key client.SSHKey, want ...string) {
	s.t.Helper()
	var got []string
	await(s.t, fmt.Sprintf("the audit entries %q", want), func() bool {
		page, err := s.Client.Audit(s.ctx(), client.AuditOptions{Token: key.ID})
		must(s.t, err)
		got = nil
		for _, e := range slices.Backward(page.Entries) {
			if e.Via != "ssh" || e.Source != "127.0.0.1" || e.Detail["fingerprint"] != key.Fingerprint {
				s.t.Fatalf("an entry does not say how its key came: %+v", e)
			}
			got = append(got, strings.Join([]string{e.Operation, e.Machine, e.Target, e.Outcome, e.Error}, " "))
		}
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		s.t.Errorf("the audit log has %q, want %q", got, want)
	}
}

// dial connects with Go's client, for what OpenSSH's does not send or show.
func (u *sshUser) dial(user string) *ssh.Client {
	u.t.Helper()
	key, err := ssh.ParsePrivateKey([]byte(u.read("key")))
	must(u.t, err)
	_, _, hostKey, _, _, err := ssh.ParseKnownHosts([]byte(u.read("known_hosts")))
	must(u.t, err)
	conn, err := u.net.DialContext(u.ctx(), "tcp", u.SSH)
	must(u.t, err)
	u.t.Cleanup(func() { conn.Close() })
	secure, channels, requests, err := ssh.NewClientConn(conn, u.SSH, &ssh.ClientConfig{
		User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.FixedHostKey(hostKey),
	})
	must(u.t, err)
	return ssh.NewClient(secure, channels, requests)
}

func sshExitsAndSignals(u *sshUser, _ box) {
	c := u.dial("web")
	for line, want := range map[string]string{"exit 143": "", "exec sleep 1000": "TERM"} {
		session, err := c.NewSession()
		must(u.t, err)
		must(u.t, session.Start(line))
		if want != "" {
			must(u.t, session.Signal(ssh.SIGTERM))
		}
		err = session.Wait()
		if exit, ok := errors.AsType[*ssh.ExitError](err); !ok || exit.Signal() != want || exit.ExitStatus() != 143 {
			u.t.Errorf("%s: got %v, want the signal %q", line, err, want)
		}
	}
}
