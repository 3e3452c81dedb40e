//go:build slow

package e2e

import (
	"bytes"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/image/imagetest"
)

// obstruct gives a gVisor machine something that keeps its memory from being saved.
func (b box) obstruct() { b.t.Helper(); b.sh(`sudo python3 -Sc '` + addBridge + `'`) }

// addBridge sends RTM_NEWLINK, since the base image has no ip.
const addBridge = `
import socket, struct
def attr(kind, data): return struct.pack("HH", 4 + len(data), kind) + data + bytes(-len(data) % 4)
body = bytes(16) + attr(3, b"lan\0") + attr(18, attr(1, b"bridge\0"))
s = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)
s.send(struct.pack("IHHII", 16 + len(body), 16, 0x605, 1, 0) + body)
assert s.recv(4096)[16:20] == bytes(4)
`

func TestSlowWhatASpentAllowanceHolds(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		timed, stuck := s.create("timed"), s.create("stuck")
		stuck.startWitness("kept")
		stuck.obstruct()
		timed.crontab(`* * * * * date +\%s >>ran`)
		await(t, "the entry to be known", func() bool { return !timed.info().NextWake.IsZero() })
		_, err := s.Client.BuildImage(s.ctx(), "built", []byte("FROM base\nRUN echo at' 'work; sleep 600\n"), client.BuildOptions{
			Progress: cue{text: "at work", f: func(string) { s.setLimits(client.LimitChange{RuntimeSeconds: limitOf(0)}) }},
		})
		wantLimitMet(t, client.CodeAllowanceSpent, "a build in progress", err)
		timed.awaitState(client.Hibernated)
		await(t, "the obstacle to be told", func() bool { return stuck.hasEvent("cannot_hibernate") })

		// Cron would start it a quarter of a minute ahead.
		time.Sleep(max(time.Until(timed.info().NextWake)-12*time.Second, 2*time.Second))
		if a, b := timed.info().State, stuck.info().State; a != client.Hibernated || b != client.Paused {
			t.Fatalf("the machines are %s and %s, want hibernated and paused", a, b)
		}
		s.liftLimits()
		timed.awaitState(client.Running)
		stuck.want(askWitness, "kept 1")
	})
}

func TestSlowLimitsHoldWritersImagesAndPeers(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		a, b := s.create("a"), s.create("b")
		must(t, errorOf(s.Client.CreateNetwork(s.ctx(), "lan")))
		must(t, errors.Join(errorOf(a.JoinNetwork(s.ctx(), "lan")), errorOf(b.JoinNetwork(s.ctx(), "lan"))))
		b.startPortEcho()
		const reach = `python3 -Sc 'import socket; socket.create_connection(("b", 7003))' 2>/dev/null && echo open || echo closed`
		await(t, "the peer to listen", func() bool { return a.sh(reach) == "open" })
		b.pause()
		s.setLimits(client.LimitChange{Running: limitOf(1)})
		a.want(reach, "closed")
		if state := b.info().State; state != client.Paused {
			t.Fatalf("a peer's connection left the machine %s, past the limit", state)
		}
		stored := s.liftLimits().Used.DiskBytes
		a.want(reach, "open")

		archive := imagetest.Busybox(t).Archive(t)
		s.setLimits(client.LimitChange{DiskBytes: limitOf(stored + 256<<10)})
		_, err := s.Client.ImportImage(s.ctx(), bytes.NewReader(archive), client.ImportOptions{Name: "busybox"})
		wantLimitMet(t, client.CodeDiskLimit, "an image that does not fit", err)

		const rounds = 48
		s.setLimits(client.LimitChange{DiskBytes: limitOf(stored / 2)})
		_, err = s.Client.ImportImage(s.ctx(), bytes.NewReader(archive), client.ImportOptions{Name: "busybox"})
		if e := wantLimitMet(t, client.CodeDiskLimit, "an image at the limit", err); !strings.Contains(e.Message, "cannot add an image") {
			t.Errorf("the image was unpacked before it was refused: %s", e.Message)
		}
		a.detach("for i in $(seq " + strconv.Itoa(rounds) + "); do head -c 8M /dev/zero >>big; sleep 0.1; done; touch done")
		a.awaitState(client.Paused)
		await(t, "the event that says why", func() bool { return a.hasEvent("disk_limit") })
		s.liftLimits()
		a.awaitState(client.Running)
		a.want("until test -e done; do sleep 0.1; done; wc -c <big", strconv.Itoa(rounds*8<<20))

		s.setLimits(client.LimitChange{DiskBytes: limitOf(stored + 64<<20)})
		checkpoint := func() error { return errorOf(a.CreateCheckpoint(s.ctx(), client.CheckpointOptions{})) }
		wantLimitMet(t, client.CodeDiskLimit, "checkpoint", checkpoint())
		a.sh("rm big; sync")
		await(t, "the deleted file to make room", func() bool { return checkpoint() == nil })
	})
}

// The machines' cgroup gets a limit, as in a container, so the host itself never runs short.
func TestSlowShortMemoryHibernatesTheLongestPausedFirst(t *testing.T) {
	const reserve = 1 << 30
	on(t, "gvisor", func(t *testing.T, s *site) {
		var paused []box
		for _, name := range []string{"stuck", "older", "newer"} {
			b := s.create(name)
			b.sh("head -c 128M /dev/urandom >/dev/shm/held")
			b.startWitness(name)
			paused = append(paused, b)
		}
		stuck, older, newer, busy := paused[0], paused[1], paused[2], s.create("busy")
		stuck.obstruct()
		for _, b := range paused {
			b.pause()
		}
		group, err := cgroup.New(s.Data.Cgroup())
		must(t, err)
		limit := func(bytes int64) {
			must(t, group.SetLimits(cgroup.Limits{CPUs: 8 * runtime.NumCPU(), MemoryBytes: bytes, Processes: 1 << 20}))
		}
		const ample = 2 * reserve
		limit(ample)
		room, err := group.MemoryRoom()
		must(t, err)

		limit(ample - room.AvailableBytes + reserve - 32<<20)
		older.awaitState(client.Hibernated)
		await(t, "the event that says why", func() bool { return older.hasEvent("memory_short") })
		time.Sleep(2 * time.Second) // which can only let a fault show
		if a, b := stuck.info().State, newer.info().State; a != client.Paused || b != client.Paused {
			t.Fatalf("one hibernation was enough, and the others are %s and %s", a, b)
		}
		// A start that needs more than there is makes its own room.
		older.want(askWitness, "older 1")
		if state := newer.info().State; state != client.Hibernated {
			t.Fatalf("the start left the paused machine %s", state)
		}

		limit(reserve - 1<<20)
		older.stop()
		for what, err := range map[string]error{
			"create": errorOf(s.Client.CreateMachine(s.ctx(), "more", client.MachineOptions{})),
			"fork":   errorOf(busy.Fork(s.ctx(), client.ForkOptions{Names: []string{"more"}})),
			"wake":   errorOf(newer.Wake(s.ctx())),
			"boot":   errorOf(older.Wake(s.ctx())),
		} {
			if !errors.Is(err, client.ErrUnavailable) || !strings.Contains(err.Error(), "short of memory") {
				t.Errorf("%s: got %v, want a refusal for memory", what, err)
			}
		}
		busy.want("echo alive", "alive")
		stuck.want(askWitness, "stuck 1") // which cannot hibernate, and keeps its processes

		limit(ample)
		newer.want(askWitness, "newer 1")
		s.wantNoLeaks()
	}, "--memory-reserve", strconv.Itoa(reserve))
}
