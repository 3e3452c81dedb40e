package e2e

import (
	"net/http"
	"testing"

	"github.com/roostvm/roost/client"
)

// abilities prints a word for each thing that a command can do.
const abilities = `
	exec 2>/dev/null
	sudo touch /etc/by-root && echo sudo
	sudo hostname "$(hostname)" && echo kernel
	(: <>/dev/fuse) && echo fuse
	echo >/dev/null && head -c1 /dev/urandom >/dev/null && script -qc true /dev/null </dev/null && echo basics`

// devtmpfsDevices lists the devices beyond the basic ones that a user finds by
// mounting a devtmpfs in a user namespace, which gVisor allows.
const devtmpfsDevices = `unshare -Urm python3 -c 'import ctypes, os
assert ctypes.CDLL(None).mount(b"none", b"/mnt", b"devtmpfs", 0, None) == 0
print(*[name for name in ("fuse", "net/tun") if os.path.exists("/mnt/" + name)])'`

// runAtBoot has a cron job and then a service run the script at each boot. The
// returned function checks what both printed.
func (b box) runAtBoot(script string) (want func(output string)) {
	b.t.Helper()
	b.sh("cat >at-boot <<'END'\n" + script + "\nEND")
	b.crontab("@reboot sh at-boot >/dev/shm/job")
	service := awaitLine("/dev/shm/job") + "; sh at-boot >/dev/shm/service; exec sleep 9999"
	must(b.t, b.CreateService(b.ctx(), "at-boot", client.ServiceDefinition{Cmd: "sh", Args: []string{"-c", service}}, client.ServiceWatch{}))
	return func(output string) {
		b.t.Helper()
		b.want(awaitLine("/dev/shm/job"), output)
		b.want(awaitLine("/dev/shm/service"), output)
	}
}

func (b box) restoreFromInside(id string) {
	b.t.Helper()
	if out, err := b.shell("sprite-env checkpoints restore " + id).CombinedOutput(); status(err) != -1 {
		b.t.Fatalf("the command that restored ended with %v\n%s", err, out)
	}
}

func TestPrivilegesPolicy(t *testing.T) {
	on(t, "gvisor", testPrivilegesPolicy)
}

func testPrivilegesPolicy(t *testing.T, s *site) {
	b := s.create("web")
	set := func(policy client.Privileges) {
		t.Helper()
		must(t, b.SetPrivileges(b.ctx(), policy))
	}
	const all = "sudo\nkernel\nfuse\nbasics"
	b.want(abilities, all)
	for _, bad := range []client.Privileges{{Profile: "strict"}, {Devices: []string{"../etc/passwd"}}, {Devices: []string{""}}} {
		wantStatus(t, b.SetPrivileges(b.ctx(), bad), http.StatusBadRequest)
	}

	set(client.Privileges{NoNewPrivileges: true})
	b.want(abilities, "fuse\nbasics")
	set(client.Privileges{Profile: client.Standard, Devices: []string{"fuse", "/dev/null", "/dev/absent", "net/tun"}})
	b.want(abilities, "sudo\nfuse\nbasics")
	b.sh(": <>/dev/net/tun") // in a VM, its driver is a module
	b.pause()
	set(client.Privileges{Profile: client.Standard})
	b.want(abilities, "sudo\nbasics")
	if s.vm {
		b.want(`sudo sh -c 'exec 2>/dev/null
				echo core >/proc/sys/kernel/core_pattern && echo sysctl
				echo max >/sys/fs/cgroup/roost/memory.max && echo cgroup
				head -c1 /dev/vda >/dev/null && echo disk
				ls /proc/1/root/ >/dev/null && echo agent
				echo "[$(cat /proc/sys/kernel/modprobe)]"'`, "[]")
	} else {
		b.want(devtmpfsDevices, "")
	}

	wantAtBoot := b.runAtBoot("grep CapBnd /proc/self/status")
	b.startWitness("secret")
	before := b.checkpoint(client.CheckpointOptions{Memory: true})
	b.want("cat /.sprite/checkpoints/"+before+"/etc/hostname", "web")
	set(client.Privileges{Profile: client.Minimal})
	b.want(abilities, "basics")
	b.hibernate()
	b.want(abilities, "basics")
	b.fork("copy").want(abilities, "basics")
	b.restore(before)
	b.want(abilities, "basics")
	b.want(askWitness, "secret 1")
	// That process has capabilities which the machine must not get back by itself.
	b.restoreFromInside(before)
	b.want(askWitness, "gone")
	b.want(abilities, "basics")
	wantAtBoot("CapBnd:\t0000000000000000")
	b.want("cat /.sprite/checkpoints/"+before+"/etc/hostname", "web")
	b.restart()
	b.want(abilities, "basics")
	if got, err := b.Privileges(b.ctx()); err != nil || got.Profile != client.Minimal {
		t.Fatalf("the policy is %+v, %v", got, err)
	}

	set(client.Privileges{})
	b.want(abilities, all)
	if !s.vm {
		b.want(devtmpfsDevices, "fuse net/tun")
	}
}

func TestResourcesPolicy(t *testing.T) {
	on(t, "gvisor", testResourcesPolicy)
}

func testResourcesPolicy(t *testing.T, s *site) {
	b := s.create("web")
	limit := func(mib int64) error {
		return b.SetResources(b.ctx(), client.Resources{Memory: client.MemoryLimit{LimitMB: mib}})
	}
	// dd fills a buffer of that size, and holds it while the pipe is full.
	const hog = "bash -o pipefail -c 'dd if=/dev/zero bs=150M count=1 status=none | { sleep 3; cat >/dev/null; }'"
	wantKilled := func() {
		t.Helper()
		if err := b.shell(hog).Run(); status(err) != 137 {
			t.Fatalf("over the limit, got %v", err)
		}
	}
	wantStatus(t, limit(-1), http.StatusBadRequest)
	wantStatus(t, limit(1<<30), http.StatusBadRequest)
	must(t, limit(64))
	wantKilled()
	if !s.vm {
		// No kill frees a file in memory, so one over the limit must leave a way in.
		_ = b.shell("dd if=/dev/zero of=/dev/shm/big bs=20M; sleep 1").Run() // one or the other is killed
		b.want("sleep 1; find /dev/shm/big -size +32M", "/dev/shm/big")
		wantKilled()
		b.sh("sleep 1; rm /dev/shm/big")
	}
	wantAtBoot := b.runAtBoot(hog + "; echo $?")
	b.restart()
	wantAtBoot("137")
	wantKilled()
	// Near the limit, Linux would leave one that grows by small steps to thrash.
	must(t, limit(140))
	for range 3 {
		if err := b.shell("exec " + gradualHog).Run(); status(err) != 137 {
			t.Fatalf("growing past the limit, got %v", err)
		}
	}
	must(t, limit(0))
	b.sh(hog)

	must(t, limit(1024))
	if info := b.info(); max(info.MemoryBytes, info.Pending.MemoryBytes) != 1<<30 {
		t.Fatalf("a limit above its memory left %+v", info)
	}
}
