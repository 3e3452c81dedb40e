package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/backup"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/roosttest"
)

// onHost prepares the CLI for a data directory, in the server's network.
func (s *site) onHost(data datadir.Dir, args ...string) *exec.Cmd {
	cli := s.Command(args...)
	if s.net != nil {
		cli.Args = append([]string{"nsenter", "--net=" + s.net.Namespace()}, cli.Args...)
	}
	cmd := exec.CommandContext(s.ctx(), cli.Args[0], cli.Args[1:]...)
	cmd.Env = slices.Concat(cli.Env, []string{"ROOST_DATA=" + string(data), "ROOST_ISOLATION=gvisor", "ROOST_ACCEL=tcg"})
	return cmd
}

// hostRun runs the CLI, which must exit with the status and say the words. It returns stdout.
func (s *site) hostRun(data datadir.Dir, status int, words string, args ...string) string {
	s.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := s.onHost(data, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run() // the status tells
	if said := stdout.String() + stderr.String(); cmd.ProcessState.ExitCode() != status || !strings.Contains(said, words) {
		s.t.Fatalf("roost %s: %v, want %d and %q in:\n%s", args[0], cmd.ProcessState, status, words, said)
	}
	return stdout.String()
}

// rescue is what an operator keeps off the host: the arguments of "roost recover".
type rescue struct {
	*site
	args []string
}

func (s *site) keepKey(url string) rescue {
	s.t.Helper()
	file := filepath.Join(s.t.TempDir(), "backup.key")
	must(s.t, os.WriteFile(file, []byte(s.hostRun(s.Data, 0, "", "backup", "key")), 0o600))
	return rescue{s, []string{"recover", "--object-store", url, "--key", file}}
}

func (r rescue) with(args ...string) []string { return slices.Concat(r.args, args) }

// into recovers without the wait for a server.
func (r rescue) into(data datadir.Dir, status int, args ...string) (done backup.Recovered) {
	r.t.Helper()
	out := r.hostRun(data, status, "recovery_point", r.with(append(args, "--json", "--wait", "0")...)...)
	must(r.t, json.Unmarshal([]byte(out), &done))
	return done
}

// loseHost leaves of the data directory only what setup would take minutes to make.
func (s *site) loseHost() {
	s.t.Helper()
	s.Kill()
	must(s.t, roosttest.Parts(s.t).Remove(s.Data))
	must(s.t, roosttest.Parts(s.t).Seed(s.Data))
}

func (s *site) emptyHost() datadir.Dir {
	s.t.Helper()
	data := roosttest.DataDir(s.t)
	must(s.t, roosttest.Parts(s.t).Seed(data))
	return data
}

// hashes describes every file that a machine on the small image has, and its volume at /data.
func (b box) hashes() string {
	b.t.Helper()
	return b.sh(`for top in /bin /home /root /data; do test ! -d $top || { find $top -exec stat -c '%N %f %u:%g' {} +
		find $top -type f ! -links +9 -exec sha256sum {} +; }; done | sort; sha256sum /bin/busybox`)
}

func (b box) wantHashes(want string) {
	b.t.Helper()
	if got := b.hashes(); got != want {
		b.t.Fatalf("%s has:\n%s\nwant:\n%s", b.Name(), got, want)
	}
}

func (s *site) verify(deep bool) client.Verification {
	s.t.Helper()
	v, err := s.Client.VerifyBackups(s.ctx(), client.VerifyOptions{Deep: deep})
	must(s.t, err)
	return v
}

func (s *site) wantSound() {
	s.t.Helper()
	if v := s.verify(true); len(v.Damage) > 0 || v.Chunks == 0 {
		s.t.Fatalf("the verification found %+v", v)
	}
}

func (s *site) backups() client.Backups {
	s.t.Helper()
	b, err := s.Client.Backups(s.ctx())
	must(s.t, err)
	return b
}

// objects returns the size of each object by its name.
func (v vault) objects() map[string]int64 {
	v.t.Helper()
	sizes := map[string]int64{}
	must(v.t, v.bucket().List(v.ctx(), "", func(o objects.Info) bool {
		sizes[o.Name] = o.Size
		return true
	}))
	return sizes
}
