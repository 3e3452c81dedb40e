//go:build slow

package e2e

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/roosttest"
)

const (
	// busyboxImage is in a registry that cannot exist, so no slip pulls anything.
	busyboxImage = "roost.invalid/busybox"
	dockerRun    = "docker run --pull never "
	// serveEtc is a container's command. Its shell ends at once on SIGTERM.
	serveEtc = ` sh -c 'trap exit TERM; httpd -p 8000 -h /etc; sleep 9999 & wait'`
	// serveEtcLate listens well after Docker has opened its port.
	serveEtcLate = ` sh -c 'trap exit TERM; sleep 3 & wait; httpd -p 8000 -h /etc; sleep 9999 & wait'`

	outsideName, outsideHost = "outside.test", "198.51.100.7"
	// outsideBytes is enough for the host to join segments into large packets.
	outsideBytes = 4 << 20
)

// onDev runs a test against a server that has the dev image.
func onDev(t *testing.T, isolation string, test func(*testing.T, *site), args ...string) {
	t.Parallel()
	test(t, newSite(t, roosttest.Options{Isolation: isolation, Dev: devserver.DevBuilt, Args: args}))
}

// serveOutside answers on a test host with outsideBytes, or the size of an upload.
func (s *site) serveOutside() {
	server := &http.Server{ReadHeaderTimeout: patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if n, _ := io.Copy(io.Discard, r.Body); n > 0 {
			fmt.Fprintln(w, n)
		} else {
			_, _ = w.Write(make([]byte, outsideBytes))
		}
	})}
	listener := s.net.Listen(outsideHost + ":80")
	go func() { _ = server.Serve(listener) }()
	s.t.Cleanup(func() { server.Close() })
	s.serveOutsideName()
}

// serveOutsideName puts a name server where, in the closed network, roost looks for
// the host's.
func (s *site) serveOutsideName() {
	config, err := dns.ClientConfigFromFile("/etc/resolv.conf")
	must(s.t, err)
	servers := append(slices.DeleteFunc(config.Servers, func(a string) bool { return strings.Contains(a, ":") }), "127.0.0.1")
	record, err := dns.NewRR(outsideName + ". 0 A " + outsideHost)
	must(s.t, err)
	conn := s.net.ListenPacket(servers[0] + ":53")
	go func() {
		_ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
			reply := new(dns.Msg).SetRcode(query, dns.RcodeNameError)
			if query.Question[0].Name == record.Header().Name {
				reply.Rcode, reply.Answer = dns.RcodeSuccess, []dns.RR{record}
			}
			_ = w.WriteMsg(reply)
		}))
	}()
}

// loadBusybox loads an image that has a file capability, as many real ones do.
func (b box) loadBusybox() {
	b.t.Helper()
	const netRaw = 13
	image := imagetest.Busybox(b.t, []imagetest.Entry{imagetest.File("bin/capable", "").WithCapability(netRaw)})
	for i, entry := range image.Layers[0] {
		if entry.Typeflag == tar.TypeLink {
			image.Layers[0][i] = entry.WithMode(0o755) // Docker applies a hard link's mode to its file
		}
	}
	cmd := b.shell("docker load")
	cmd.Stdin = bytes.NewReader(imagetest.DockerArchive(b.t, map[string]imagetest.Image{busyboxImage + ":latest": image}))
	if out, err := cmd.CombinedOutput(); err != nil {
		b.t.Fatalf("docker load: %v\n%s", err, out)
	}
}

func (s *site) createForDocker(name string, options client.MachineOptions) box {
	s.t.Helper()
	options.Image, options.MemoryBytes = "dev", 768<<20
	b := s.createWith(name, options)
	b.want(countDaemons, "0")
	b.loadBusybox()
	return b
}

const countDaemons = "pgrep -cx dockerd || true"

// wantContainerWorks has a user other than root, in a running container, look up a
// name and send and fetch data.
func (b box) wantContainerWorks(name string) {
	b.t.Helper()
	b.want(`docker exec `+name+` sh -ec 'id -un
		wget -qO- `+outsideName+` | wc -c; seq 99999 >/tmp/up; wget -qO- --post-file /tmp/up `+outsideName+`'`,
		fmt.Sprintf("app\n%d\n588888", outsideBytes))
}

// wantRefusal runs a script that must fail with the words in its output.
func (b box) wantRefusal(script, words string) {
	b.t.Helper()
	if out, err := b.shell(script).CombinedOutput(); status(err) <= 0 || !strings.Contains(string(out), words) {
		b.t.Fatalf("%s: %v, %q; want a failure with %q", script, err, out, words)
	}
}

// wantNoSave tries all that would save the memory, and each must name the cause.
func (b box) wantNoSave(cause string) {
	b.t.Helper()
	before := b.info().State
	_, hibernateErr := b.Hibernate(b.ctx())
	_, forkErr := b.Fork(b.ctx(), client.ForkOptions{Names: []string{"refused"}})
	_, checkpointErr := b.CreateCheckpoint(b.ctx(), client.CheckpointOptions{Memory: true})
	for wayForward, err := range map[string]error{"pause or stop": hibernateErr, "--disk-only": forkErr, "--memory": checkpointErr} {
		if !errors.Is(err, client.ErrConflict) || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), wayForward) {
			b.t.Fatalf("got %v; want a conflict with %q and %q", err, cause, wayForward)
		}
	}
	if after := b.info().State; after != before {
		b.t.Fatalf("refusals took the machine from %s to %s", before, after)
	}
}

func TestSlowDockerSurvivesSleepAndForks(t *testing.T) {
	onDev(t, "gvisor", testDockerSurvivesSleepAndForks)
}

func testDockerSurvivesSleepAndForks(t *testing.T, s *site) {
	s.serveOutside()
	b := s.createForDocker("m", client.MachineOptions{})
	b.startWitness("alive")
	b.sh(dockerRun + "-d --name web --user app --restart unless-stopped -p 8080:8000 " + busyboxImage + serveEtcLate)
	b.wantContainerWorks("web")
	b.pause()
	if !s.vm {
		b.wantNoSave("containers are running")
	}
	b.wantContainerWorks("web")

	// Under gVisor the daemon goes along only without containers.
	across := func(move func() box) {
		t.Helper()
		if !s.vm {
			b.sh("docker stop web")
		}
		after := move()
		for _, each := range map[string]box{b.Name(): b, after.Name(): after} {
			if !s.vm {
				each.sh("docker start web")
			}
			each.wantContainerWorks("web")
		}
	}
	across(func() box { b.pause(); b.hibernate(); return b })
	across(func() box { return b.fork("copy") })
	s.box("copy").want(askWitness, "alive 1")
	must(t, s.box("copy").Destroy(s.ctx()))

	saved := b.checkpoint(client.CheckpointOptions{})
	b.sh("docker tag " + busyboxImage + " roost.invalid/later")
	b.stop()
	// Nobody uses Docker's socket. An emulated boot may outlast a request's patience.
	if s.vm {
		b.sh("until pgrep -x httpd; do sleep 1; done")
	}
	if page := s.visitor(t, nil).withToken(s.Token).get(b.info().URL+"/group", http.StatusOK).text(); !strings.Contains(page, "app:x:1000") {
		t.Errorf("the container's page is %q", page)
	}
	const images = "docker images --format '{{.Repository}}' | sort"
	b.want(images, busyboxImage+"\nroost.invalid/later")
	b.restore(saved)
	b.want(images, busyboxImage)
	b.wantContainerWorks("web")
	b.want("docker info --format '{{.Driver}}'", map[bool]string{true: "overlay2", false: "vfs"}[s.vm])
}

func testDockerBuildsAndComposes(t *testing.T, s *site) {
	s.serveOutside()
	b := s.createForDocker("m", client.MachineOptions{})
	b.sh(`mkdir shop; cd shop; echo from the host >shared
cat >Dockerfile <<END
FROM ` + busyboxImage + `
RUN wget -qO- ` + outsideName + ` | wc -c >/etc/fetched
USER app
END
cat >compose.yaml <<END
services:
  back:
    image: roost.invalid/shop
    pull_policy: never
    init: true
    command: httpd -f -p 8000 -h /etc
    ports: ["3000:8000"]
    volumes: ["./shared:/etc/shared:ro"]
  front:
    image: roost.invalid/shop
    pull_policy: never
    init: true
    container_name: front
    command: sleep 9999
END
docker build --quiet --tag roost.invalid/shop .`)
	b.sh("cd shop; docker compose up --detach")
	const byName = "docker exec front wget -qO- back:8000/fetched back:8000/shared"
	both := fmt.Sprintf("%d\nfrom the host", outsideBytes)
	b.want(byName, both)
	b.sh("docker exec front sh -ec 'for i in $(seq 100); do wget -qO /dev/null back:8000/shared; done'") // none may be reset
	b.wantContainerWorks("front")
	b.want("docker exec -t front sh -c 'test -t 0 && id -un >/dev/tty'", "app")
	b.want(dockerRun+"--rm -t "+busyboxImage+" sh -c 'tty >/dev/tty'", "/dev/pts/0")

	b.want("curl -fsS localhost:3000/shared", "from the host")
	address := strings.Replace(b.info().URL, "://", "://3000-", 1)
	if got := s.visitor(t, nil).withToken(s.Token).get(address+"/shared", http.StatusOK).text(); got != "from the host\n" {
		t.Errorf("the port's URL gave %q", got)
	}
	for _, conn := range []*portConn{b.dialProxy(3000), s.dialHost(b.publish(3000, client.PublishOptions{}).Host())} {
		fmt.Fprint(conn, "GET /shared HTTP/1.0\r\n\r\n")
		if got, err := io.ReadAll(conn); err != nil || !bytes.HasSuffix(got, []byte("from the host\n")) {
			t.Errorf("a connection to the port gave %q, %v", got, err)
		}
		conn.Close()
	}

	b.sh("cd shop; docker compose stop")
	b.hibernate()
	b.sh("cd shop; docker compose start")
	b.want(byName, both)
	b.wantContainerWorks("front")
	b.sh("cd shop; docker compose down")
}

func TestSlowDockerStaysWithinBounds(t *testing.T) { onDev(t, "gvisor", testDockerStaysWithinBounds) }

func testDockerStaysWithinBounds(t *testing.T, s *site) {
	b := s.createForDocker("m", client.MachineOptions{Processes: 200})
	b.startWitness("alive")
	b.sh(dockerRun + "-d --name web --restart always " + busyboxImage + serveEtc)
	must(t, b.SetResources(b.ctx(), client.Resources{Memory: client.MemoryLimit{LimitMB: 448}}))
	// Each would succeed without the limit.
	for _, offence := range []string{"dd if=/dev/zero of=/dev/null bs=480M count=40", "sh -c 'for i in $(seq 300); do sleep 60 & done; sleep 20'"} {
		if out, err := b.shell(dockerRun + "--rm " + busyboxImage + " " + offence).CombinedOutput(); status(err) != 137 && !bytes.Contains(out, []byte("can't fork")) {
			t.Errorf("%s: %v, %q; want it killed or refused", offence, err, out)
		}
	}
	b.want(askWitness+"; docker inspect --format '{{.State.Status}} {{.RestartCount}}' web", "alive 1\nrunning 0")

	crashed := b.sh("pgrep -x httpd")
	b.sh("sudo kill -9 $(cat /run/docker.pid)")
	await(t, "a new daemon to restart the container", func() bool {
		now := b.sh("pgrep -x httpd || true")
		return now != "" && now != crashed
	})
	b.want("docker exec web echo in", "in")

	const leftovers = "pgrep -c 'dockerd|containerd|httpd' || true"
	for i, policy := range []client.Privileges{{NoNewPrivileges: true}, {Profile: client.Standard}, {Devices: []string{"fuse"}}} {
		must(t, b.SetPrivileges(b.ctx(), policy))
		if i == 1 {
			b.restart()
		}
		b.wantRefusal("docker ps", "privileges policy")
		b.want(leftovers, "0")
	}
	must(t, b.SetPrivileges(b.ctx(), client.Privileges{}))
	b.want("docker exec web echo in", "in")
	b.wantRefusal("sudo -u nobody docker ps", "permission denied")
}

func TestSlowDockerRespectsTheUsersOwnSetUp(t *testing.T) {
	onDev(t, "gvisor", func(_ *testing.T, s *site) {
		b := s.createWith("m", client.MachineOptions{Image: "dev"})
		settle := func(settings string) {
			b.sh("sudo mkdir -p /etc/docker; echo '" + settings + "' | sudo tee /etc/docker/daemon.json")
		}
		settle("{\n\"debug\": true,\n}")
		b.wantRefusal("docker ps", "/etc/docker/daemon.json is not valid JSON at line 3")
		settle(`{"no-such-key": 1}`)
		b.wantRefusal("docker ps", "no-such-key")
		settle(`{"data-root": "/srv/docker", "mtu": 1300, "hosts": ["unix:///var/run/docker.sock", "tcp://127.0.0.1:2375"]}`)
		b.want("docker info --format '{{.DockerRootDir}}'; curl -fsS 127.0.0.1:2375/_ping", "/srv/docker\nOK")

		const endDaemon = "sudo kill $(cat /run/docker.pid); while pgrep -x dockerd; do sleep 0.1; done"
		b.sh(endDaemon + "; sudo rm /etc/docker/daemon.json")
		b.detach("sudo dockerd --iptables=false --bridge=none --storage-driver vfs --data-root /srv/own")
		b.want("until pgrep -x containerd >/dev/null; do sleep 0.1; done; docker info --format '{{.DockerRootDir}}'", "/srv/own")
		b.sh(endDaemon)
		b.want("until test -S /run/docker.sock; do sleep 0.1; done; docker info --format '{{.DockerRootDir}}'", "/var/lib/docker")
	})
}

func TestSlowAMachineWithContainersStaysPaused(t *testing.T) {
	onDev(t, "gvisor", func(t *testing.T, s *site) {
		b := s.createForDocker("m", client.MachineOptions{})
		b.awaitState(client.Hibernated) // with an idle daemon
		b.sh(dockerRun + `-d --name db -v "$HOME:/out" ` + busyboxImage + ` sh -c 'trap "echo clean >/out/end; exit" TERM; sleep 9999 & wait'`)
		refusals := func() (messages []string) {
			events, err := b.Events(b.ctx())
			must(t, err)
			for _, e := range events {
				if e.Type == "cannot_hibernate" {
					messages = append(messages, e.Message)
				}
			}
			return messages
		}
		await(t, "the event", func() bool { return len(refusals()) > 0 })
		b.want("docker exec db echo in", "in")
		b.awaitState(client.Paused)
		time.Sleep(2 * time.Second) // for another attempt
		if got := refusals(); len(got) != 1 || !strings.Contains(got[0], "containers are running") || b.info().State != client.Paused {
			t.Fatalf("the machine is %s, with the events %q", b.info().State, got)
		}
		_, err := b.Fork(b.ctx(), client.ForkOptions{Names: []string{"copy"}, DiskOnly: true})
		must(t, err)
		s.box("copy").want(dockerRun+"--rm "+busyboxImage+" echo in", "in")
		must(t, s.box("copy").Destroy(s.ctx()))

		must(t, s.Stop())
		out, err := s.Command("down").CombinedOutput()
		if err != nil || !bytes.Contains(out, []byte("containers are running")) || !bytes.Contains(out, []byte("m is stopped")) {
			t.Errorf("roost down: %v\n%s", err, out)
		}
		s.Restart()
		b.want("cat end; "+countDaemons, "clean\n0")
	}, "--idle", "2s", "--hibernate-after", "500ms")
}

func TestSlowABridgeMadeByHandIsNeverSaved(t *testing.T) {
	on(t, "gvisor", func(_ *testing.T, s *site) {
		b := s.create("m")
		b.sh(`sudo sh -e <<END
ip link add lan type bridge; ip address add 10.7.0.1/24 dev lan; ip link set lan up
ip netns add far; ip link add near type veth peer name wire netns far; ip link set near master lan up
ip netns exec far sh -ec 'ip address add 10.7.0.2/24 dev wire; ip link set wire up'
END`)
		b.detach("exec python3 -m http.server --bind 10.7.0.1 8000")
		const cross = "sudo ip netns exec far curl -fsS -o /dev/null --retry 30 --retry-connrefused --retry-delay 1 10.7.0.1:8000"
		b.sh(cross)
		b.wantNoSave(`"lan"`)
		b.pause()
		s.Restart() // the next server knows nothing of the guest
		b.wantNoSave(`"lan"`)
		b.sh(cross)

		b.sh("sudo sh -ec 'ip link delete near; ip link delete lan; ip netns exec far ip link add inner type bridge'")
		b.wantNoSave(`"inner"`)
		b.sh("sudo ip netns delete far")
		b.hibernate()
		b.want("pgrep -c python3", "1")
	})
}

func testDockerFromApt(t *testing.T, isolation string) {
	t.Parallel()
	s := newPlainSite(t, roosttest.Options{Isolation: isolation})
	b := s.create("m")
	b.want("curl -s --unix-socket /var/run/docker.sock http://docker/info | grep -o 'apt-get install docker.io'", "apt-get install docker.io")
	// One shell does both, so it has no group that the package made.
	script := "sudo apt-get install --yes docker.io >&2 && docker ps --quiet"
	if out, err := b.Machine.Command(t.Context(), "sh", "-c", script).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	b.loadBusybox()
	b.want(dockerRun+"--rm --user app "+busyboxImage+" id -un", "app")
}
