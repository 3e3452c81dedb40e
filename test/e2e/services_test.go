package e2e

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/roostvm/roost/client"
)

// defineNoter makes a service that notes its start in memory, after some work,
// and its stop on the disk.
func (b box) defineNoter(name string, work int, needs ...string) {
	b.t.Helper()
	script := fmt.Sprintf(`trap 'echo %s >>down; exit' TERM; i=0; while [ $i -lt %d ]; do i=$((i+1)); done
		echo "%[1]s on $(cat /etc/hostname)"; echo %[1]s >>/dev/shm/up; sleep 9999 & wait`, name, work)
	d := client.ServiceDefinition{Cmd: "sh", Args: []string{"-c", script}, Needs: needs}
	must(b.t, b.CreateService(b.ctx(), name, d, client.ServiceWatch{}))
}

// wantStarts checks which of those services have started since the boot, in order.
func (b box) wantStarts(names ...string) {
	b.t.Helper()
	b.want(fmt.Sprintf(`until [ $(cat /dev/shm/up 2>/dev/null | wc -l) -ge %d ]; do sleep 0.1; done; cat /dev/shm/up`, len(names)), strings.Join(names, "\n"))
}

func (b box) wantServices(want string) {
	b.t.Helper()
	services, err := b.Services(b.ctx())
	must(b.t, err)
	var got []string
	for _, s := range services {
		got = append(got, fmt.Sprintf("%s %s %d", s.Name, s.State.Status, s.State.Restarts))
	}
	if strings.Join(got, ", ") != want {
		b.t.Fatalf("%s has the services %q, want %q", b.Name(), got, want)
	}
}

func TestServicesComeBack(t *testing.T) {
	on(t, "gvisor", testServicesComeBack)
}

func testServicesComeBack(t *testing.T, s *site) {
	const asDefined = "app running 0, db running 0, off stopped 0"
	b := s.create("m")
	b.defineNoter("off", 0)
	b.wantStarts("off")
	must(t, b.StopService(b.ctx(), "off", client.StopServiceOptions{}))
	// By name or by speed, app would come first.
	b.defineNoter("db", 3000)
	b.defineNoter("app", 0, "db")
	b.wantStarts("off", "db", "app")
	saved := b.checkpoint(client.CheckpointOptions{})

	t.Log("a crash, in a fork")
	twin := b.fork("twin")
	twin.wantServices(asDefined)
	must(t, twin.SignalService(b.ctx(), "app", "KILL"))
	twin.wantStarts("off", "db", "app", "app")
	twin.wantServices("app running 1, db running 0, off stopped 0")
	await(t, "the new run to log, with the old one's child gone", func() bool {
		return twin.sh("pgrep -c sleep; grep -o 'app on.*' /.sprite/logs/services/app.log") == "2\napp on m\napp on twin"
	})
	must(t, twin.Destroy(b.ctx()))
	b.wantServices(asDefined)

	t.Log("a stop, which a follower of the log is told of")
	var end error
	for event, err := range b.ServiceLogs(b.ctx(), "app", client.ServiceLogOptions{Follow: true}) {
		if end = err; event.Data == "app on m\n" {
			b.stop()
		}
	}
	if !errors.Is(end, client.ErrGone) {
		t.Errorf("the log ended with %v", end)
	}
	b.wantStarts("db", "app")
	b.want("cat down", "off\napp\ndb")
	b.wantServices(asDefined)

	t.Log("a restore")
	must(t, b.DeleteService(b.ctx(), "app"))
	b.defineNoter("later", 0)
	b.restore(saved)
	b.wantStarts("db", "app")
	b.wantServices(asDefined)

	t.Log("a host reboot, right after changes that nothing else has synced")
	must(t, b.StopService(b.ctx(), "db", client.StopServiceOptions{}))
	b.defineNoter("last", 0, "off")
	pids := b.hostProcesses()
	s.Kill()
	signalRuntime(t, pids, syscall.SIGKILL)
	s.Restart()
	b.awaitState(client.Stopped)
	b.want(`until [ $(cat /dev/shm/up 2>/dev/null | wc -l) = 3 ]; do sleep 0.1; done; grep -v app /dev/shm/up`, "off\nlast")
	b.wantServices("app running 0, db stopped 0, last running 0, off running 0")
}

func TestAQuietServiceSleepsWithItsMachine(t *testing.T) {
	on(t, "gvisor", testAQuietServiceSleepsWithItsMachine, "--idle", "1s", "--hibernate-after", "500ms")
}

func testAQuietServiceSleepsWithItsMachine(t *testing.T, s *site) {
	b := s.create("m")
	// Its child leaves the session and ignores SIGTERM.
	d := client.ServiceDefinition{Cmd: "sh", Args: []string{"-c", `(setsid sh -c 'trap "" TERM; echo child >/dev/shm/up; exec sleep 9999' &); exec sleep 9999`}}
	must(t, b.CreateService(b.ctx(), "quiet", d, client.ServiceWatch{}))
	b.wantStarts("child")
	b.awaitState(client.Hibernated)
	b.wantServices("quiet running 0")
	b.want("pgrep -c sleep", "2")
	must(t, b.StopService(b.ctx(), "quiet", client.StopServiceOptions{Grace: 1}))
	b.want("pgrep -c sleep || true", "0")
}
