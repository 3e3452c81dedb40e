package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/roostvm/roost/client"
)

// ssh times a whole connection of OpenSSH's client, beside the CLI as a program too.
func (b *bench) ssh() ([]row, error) {
	key := filepath.Join(b.dir, "ssh-key")
	if err := exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).Run(); err != nil {
		return nil, fmt.Errorf("ssh-keygen: %w", err)
	}
	public, err := os.ReadFile(key + ".pub")
	if err != nil {
		return nil, err
	}
	if _, err := b.server.Client.AddSSHKey(b.ctx, string(public), client.SSHKeyOptions{}); err != nil {
		return nil, err
	}
	if _, err := b.newMachine("idle", client.MachineOptions{}); err != nil {
		return nil, err
	}
	times, err := interleave(b.runs,
		only(func() error {
			return exec.Command("ssh", "-F", os.DevNull, "-i", key, "-o", "IdentityAgent=none", "-o", "StrictHostKeyChecking=accept-new",
				"-o", "UserKnownHostsFile="+key+".hosts", "ssh://idle@"+b.server.SSH, "true").Run()
		}),
		only(func() error { return b.server.Command("exec", "idle", "--", "bash", "-c", "true").Run() }))
	if err != nil {
		return nil, err
	}
	return []row{compare("`ssh NAME true` in a running machine", times[0], "`roost exec NAME -- bash -c true`", times[1], 2)}, nil
}
