//go:build slow

package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/roostvm/roost/internal/roosttest"
)

const version = "v1.2.3-rc.1"

// TestSlowPackages runs its parts one after another, since loop devices show
// the same paths for them all.
func TestSlowPackages(t *testing.T) {
	dist := t.TempDir()
	output(t, exec.Command("make", "-C", roosttest.Parts(t).Checkout, "package", "VERSION="+version, "DIST="+dist))
	deb := filepath.Join(dist, "roost_1.2.3-rc.1_"+runtime.GOARCH+".deb")
	tarball := filepath.Join(dist, "roost_1.2.3-rc.1_linux_"+runtime.GOARCH+".tar.gz")

	t.Run("Contents", func(t *testing.T) { testContents(t, deb) })
	t.Run("Deb", func(t *testing.T) { testDeb(t, deb) })
	t.Run("DebUnderSystemd", func(t *testing.T) { testSystemd(t, deb) })
	t.Run("Tarball", func(t *testing.T) { testTarball(t, tarball) })
}

func testContents(t *testing.T, deb string) {
	tree := t.TempDir()
	output(t, exec.Command("dpkg-deb", "--extract", deb, tree))
	for file, want := range map[string]string{
		"bash-completion/completions/roost":    "complete -o",
		"zsh/vendor-completions/_roost":        "#compdef roost",
		"fish/vendor_completions.d/roost.fish": "complete -c roost",
		"doc/roost/copyright":                  "Apache License",
		"doc/roost/third-party-licences.txt":   "==> gvisor.dev/gvisor@",
		"doc/roost/docs/install.md":            "roost.service",
	} {
		if text, err := os.ReadFile(tree + "/usr/share/" + file); !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %q (%v)", file, want, err)
		}
	}
	// A release must sort after its candidates.
	if got := output(t, exec.Command("dpkg-deb", "--field", deb, "Version")); got != "1.2.3~rc.1" {
		t.Errorf("the package's version is %s", got)
	}
}

func testDeb(t *testing.T, deb string) {
	h := newHost(t)
	h.boot(syscall.CLONE_NEWNET, "sh", "-c", reaper)
	install := "dpkg --install " + h.give(deb)
	h.want("ip link set lo up; "+install, "sudo roost up")
	h.tour()
	h.want("roost version", "client  "+version, "server  "+version)
	h.want("roost exec first -- cat /.sprite/version.txt", version)

	h.want("dpkg --purge roost", "first is hibernated", "its data is in "+data)
	h.wantReleased()
	h.sh(install + "; roost up")
	h.wantMemory("copy", "hibernated")

	h.uninstall("apt-get purge")
	h.sh("dpkg --purge roost; test ! -e /usr/lib/roost; test ! -L /etc/systemd/system/multi-user.target.wants/roost.service")
}

func testTarball(t *testing.T, tarball string) {
	h := newHost(t)
	h.bootSystemd()
	h.sh("tar -C /usr/local --strip-components=1 --no-overwrite-dir -xf " + h.give(tarball))
	h.sh("systemctl enable roost")
	h.want(`printf 'domain = "a.localhost"\ntls_cert = "/none"\ntls_key = "/none"\n' >>/etc/roost/config.toml; ! roost up`, "read --tls-cert /none")
	h.sh("sed -i '/^domain\\|^tls/d' /etc/roost/config.toml; systemctl restart roost")
	h.want("roost version", "server  "+version)
	h.want("roost up --json", `"unit": "roost.service"`)
	h.uninstall("/usr/local/bin/roost")
}

func (h *host) bootSystemd() {
	h.t.Helper()
	h.boot(syscall.CLONE_NEWNET, "/lib/systemd/systemd", "--unit=multi-user.target")
	h.await("systemctl is-active multi-user.target")
}

func testSystemd(t *testing.T, deb string) {
	const server = "systemctl show --property=MainPID --value roost"
	h := newHost(t)
	h.bootSystemd()
	install := "dpkg --install " + h.give(deb)
	h.sh(install)
	if said := h.sh("systemd-analyze verify roost.service"); strings.Contains(said, "roost") {
		t.Errorf("systemd finds fault with the unit:\n%s", said)
	}
	h.tour()
	h.sh("roost create --isolation vm --memory 256M --cpus 1 guest")
	h.sh(`roost exec guest --shell 'sleep 1d & echo $! >/dev/shm/pid'`)
	wantAll := func(state string) {
		t.Helper()
		h.wantMemory("first", state)
		h.wantMemory("guest", state)
	}

	pid := h.sh(server)
	if h.sh("roost up"); h.sh(server) != pid || pid == "0" {
		t.Errorf("the unit's server was %s before a second up, and is %s", pid, h.sh(server))
	}
	h.want("! roost up --idle 1h", "put these there: --idle=1h")
	h.want("cp /usr/bin/roost /tmp; ! /tmp/roost up", "run: /usr/bin/roost up")
	for _, replace := range []string{
		"systemctl daemon-reload; systemctl restart roost",
		`echo 'hibernate_after = "1h"' >>/etc/roost/config.toml; roost up`,
		install, // as an upgrade does
		"kill -9 $(" + server + ")",
	} {
		h.sh(replace)
		h.await("[[ $(" + server + ") != " + pid + " ]] && systemctl is-active roost")
		pid = h.sh(server)
		wantAll("running")
	}

	h.want("roost down", "first is hibernated", "guest is hibernated")
	h.want("systemctl is-active roost || true", "inactive")
	h.wantReleased()
	h.sh("systemctl start roost")
	h.wantMemory("first", "hibernated")
	h.sh("systemctl stop roost")
	h.wantReleased()
	h.sh("roost up")
	wantAll("hibernated")

	h.sh("systemctl --no-block exit") // a container's shutdown
	<-h.exited
	h.halt()
	h.bootSystemd()
	h.await("systemctl is-active roost")
	wantAll("hibernated")

	h.uninstall()
	h.want("systemctl is-enabled roost || systemctl is-active roost || true", "disabled\ninactive")
}
