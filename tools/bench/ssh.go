package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/bench"
)

// ssh times a whole connection of OpenSSH's client, beside the CLI as a program too.
func (b *benchmark) ssh() ([]row, error) {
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
	m, err := b.lab.New(b.ctx, 0)
	if err != nil {
		return nil, err
	}
	r, err := b.interleave(b.runs.Quick(),
		bench.Only(func() error {
			return exec.Command("ssh", "-F", os.DevNull, "-i", key, "-o", "IdentityAgent=none", "-o", "StrictHostKeyChecking=accept-new",
				"-o", "UserKnownHostsFile="+key+".hosts", "ssh://"+m.Name()+"@"+b.server.SSH, "true").Run()
		}),
		bench.Only(func() error { return b.server.Command("exec", m.Name(), "--", "bash", "-c", "true").Run() }))
	if err != nil {
		return nil, err
	}
	return []row{compare("`ssh NAME true` in a running machine", r[0].Took, "`roost exec NAME -- bash -c true`", r[1].Took, 2)}, nil
}
