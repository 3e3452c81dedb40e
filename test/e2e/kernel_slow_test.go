//go:build slow

package e2e

import (
	_ "embed"
	"net/http"
	"testing"

	"github.com/roostvm/roost/client"
)

//go:embed testdata/hellofs.py
var helloFS []byte

func TestSlowFUSEAndAFirewall(t *testing.T) {
	t.Parallel()
	for _, isolation := range []string{"gvisor", "vm"} {
		t.Run(isolation, func(t *testing.T) { onDev(t, isolation, testFUSEAndAFirewall) })
	}
}

func testFUSEAndAFirewall(t *testing.T, s *site) {
	s.serveOutside()
	b := s.createWith("m", client.MachineOptions{Image: "dev"})
	// Under gVisor, fusermount lets no user mount on the disk, and there is no nftables.
	dir, iptables := "/dev/shm/hello", "sudo iptables-legacy"
	if s.vm {
		dir, iptables = "hello", "sudo iptables-nft"
	}
	must(t, b.Files().WriteFile(b.ctx(), "hellofs.py", helloFS, 0o644))
	b.detach("mkdir " + dir + "; exec python3 -S hellofs.py " + dir)
	b.sh("until grep -q 'hello fuse' /proc/mounts; do sleep 0.1; done")

	b.detach("exec python3 -Sm http.server 8080")
	b.sh("until curl -fso /dev/null localhost:8080; do sleep 0.1; done")
	b.sh(iptables + " -A OUTPUT -p tcp --dport 80 -j DROP")
	const fetch = "curl -fso /dev/null --connect-timeout 2 " + outsideHost + "; echo $?"
	const open, timedOut = "0", "28"
	b.want(fetch, timedOut)
	s.visitor(t, nil).withToken(s.Token).get(b.info().URL, http.StatusOK)

	b.sh(iptables + " -F; for chain in INPUT OUTPUT FORWARD; do " + iptables + " -P $chain DROP; done")
	b.pause()
	b.want("cat "+dir+"/file; "+fetch, "hello\n"+timedOut)
	loaded := timedOut
	if !s.vm {
		loaded = open // a load drops the rules
	}
	b.fork("copy").want("cat "+dir+"/file; "+fetch, "hello\n"+loaded)
	b.want(fetch, timedOut)
	b.hibernate()
	b.want("cat "+dir+"/file; "+fetch, "hello\n"+loaded)
}
