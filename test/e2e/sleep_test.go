package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSleepKeepsEverything(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		b := s.create("m")
		b.startWitness("kept")
		before := b.sh(identityScript)
		all := ""
		for round := range 20 {
			b.sh(fmt.Sprintf("echo %d >disk-%02[1]d; echo %[1]d >/dev/shm/memory-%02[1]d", round))
			all += fmt.Sprintln(round)
			if round%2 == 0 {
				b.pause()
			} else if b.hibernate(); len(b.hostProcesses()) > 0 {
				t.Fatalf("a hibernated machine has the processes %v", b.hostProcesses())
			}
			b.want("cat disk-* /dev/shm/memory-*; "+askWitness, fmt.Sprintf("%s%skept %d", all, all, round+1))
		}
		b.want(identityScript, before)
		s.wantNoLeaks()
	})
}

func TestRequestsShareOneWake(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		b := s.create("m")
		for _, sleep := range []func(){b.pause, b.hibernate, b.stop} {
			sleep()
			var requests errgroup.Group
			for range 10 {
				requests.Go(b.shell("cat /proc/sys/kernel/random/boot_id >>/dev/shm/boots").Run)
			}
			must(t, requests.Wait())
			b.want("uniq -c /dev/shm/boots | wc -l; wc -l </dev/shm/boots; rm /dev/shm/boots", "1\n10")
		}
		s.wantNoLeaks()
	})
}

func TestTheDiskAloneIsEnough(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		b := s.create("m")
		for name, spoil := range map[string]func(snapshot string) error{
			"deleted": os.RemoveAll,
			"cut": func(snapshot string) error {
				return exec.Command("find", snapshot, "-type", "f", "-exec", "truncate", "-s", "100", "{}", "+").Run()
			},
		} {
			b.startWitness("lost")
			b.sh("echo " + name + " >note; echo " + name + " >/tmp/note")
			b.hibernate()
			snapshots := s.PoolFiles("snapshots")
			if len(snapshots) != 1 {
				t.Fatalf("the snapshots are %v, want one", snapshots)
			}
			must(t, spoil(snapshots[0]))
			b.want("cat note /tmp/note; "+askWitness, name+"\n"+name+"\ngone")
			if !b.hasEvent("snapshot_unusable") {
				t.Error("no event tells of the boot from the disk")
			}
			s.wantNoLeaks()
		}
	})
}

func TestOldMemoryNeverMeetsANewerDisk(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		b := s.create("m")
		for _, serverAway := range []bool{false, true} {
			b.startWitness("old")
			b.hibernate()
			b.want(askWitness, "old 1")
			b.sh(fmt.Sprintf("echo %v >note; sync note .", serverAway))
			pids := b.hostProcesses()
			if serverAway {
				s.Kill()
			}
			signalRuntime(t, pids, syscall.SIGKILL)
			if serverAway {
				s.Restart()
			}
			b.awaitState(client.Stopped)
			if !b.hasEvent("crashed") {
				t.Error("no event tells of the crash")
			}
			b.want("cat note; "+askWitness, fmt.Sprintf("%v\ngone", serverAway))
		}
	})
}

func TestAMachineSleepsThroughAnUpgradeOfTheAgent(t *testing.T) {
	on(t, "gvisor", testAMachineSleepsThroughAnUpgradeOfTheAgent)
}

func testAMachineSleepsThroughAnUpgradeOfTheAgent(t *testing.T, s *site) {
	// The same source with its functions elsewhere: memory of one build could not
	// run on the file of the other.
	parts, release := roosttest.Parts(t), t.TempDir()
	build := exec.Command("go", "build", "-ldflags=-s -randlayout=7", "-o", release, "./cmd/roost-agent")
	build.Dir, build.Env = parts.Checkout, append(os.Environ(), "CGO_ENABLED=0")
	for _, cmd := range []*exec.Cmd{build, exec.Command("cp", parts.Roost, parts.Runsc, release),
		exec.Command("mv", filepath.Join(release, filepath.Base(parts.Runsc)), filepath.Join(release, "runsc"))} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", cmd, err, out)
		}
	}
	const agentDigest = "sudo cksum /proc/1/exe"
	b := s.create("m")
	b.startWitness("intact")
	old := b.sh(agentDigest)
	b.hibernate()

	s.Program = filepath.Join(release, "roost")
	s.Restart()
	b.want(askWitness, "intact 1")
	b.want(agentDigest, old)
	copied := b.fork("copy")
	copied.want(askWitness, "intact 2")
	for _, want := range []bool{true, false} { // the second finds nothing to do
		if restarted, err := copied.Upgrade(b.ctx()); err != nil || restarted != want || copied.sh(agentDigest) == old {
			t.Errorf("an upgrade gave %v, %v, or kept the old agent; want %v", restarted, err, want)
		}
	}
	if b.restart(); b.sh(agentDigest) == old {
		t.Error("a new boot still has the old agent")
	}
}

func TestAnIdleMachinePausesAndThenHibernates(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		b := s.create("m")
		b.startWitness("idle")
		b.awaitState(client.Paused) // and asking for its state does not keep it awake
		b.awaitState(client.Hibernated)
		await(t, "its processes to end", func() bool { return len(b.hostProcesses()) == 0 })
		b.want(askWitness, "idle 1")
		// An attached command keeps it awake, however quiet it is.
		b.want("sleep 4; "+askWitness, "idle 2")
	}, "--idle", "1s", "--hibernate-after", "2s")
}

func TestASilentJobKeepsItsMachineAwake(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		b := s.create("m")
		b.detach(`bash -c 'while ((SECONDS < 15)); do :; done'; date +%s >finished`)
		b.awaitState(client.Paused)
		paused := time.Now().Unix()
		finished, err := strconv.ParseInt(b.sh("cat finished 2>/dev/null || echo never"), 10, 64)
		if err != nil || finished > paused {
			t.Errorf("the machine paused at %d and the job ended at %d (%v)", paused, finished, err)
		}
	}, "--idle", "5s")
}

func TestAReplyResumesAWaitingJob(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		listener := s.net.Listen("198.51.100.7:8000")
		b := s.create("m")
		b.detach(`bash -c 'exec 3<>/dev/tcp/198.51.100.7/8000; read -r reply <&3; echo "got $reply" >&3'`)
		conn, err := listener.Accept()
		must(t, err)
		defer conn.Close()
		answerAt := time.Now().Add(15 * time.Second)
		b.awaitState(client.Paused)
		time.Sleep(max(time.Until(answerAt), 3*time.Second))
		if state := b.info().State; state != client.Paused {
			t.Fatalf("with a connection open the machine is %s, want paused", state)
		}
		fmt.Fprintln(conn, "the answer")
		must(t, conn.SetReadDeadline(time.Now().Add(patience)))
		if line, err := bufio.NewReader(conn).ReadString('\n'); line != "got the answer\n" {
			t.Fatalf("the job said %q: %v", line, err)
		}
		conn.Close()
		b.awaitState(client.Hibernated)
	}, "--idle", "5s", "--hibernate-after", "1s")
}

func TestARuntimeThatDiesAtOnceCostsNoMemory(t *testing.T) {
	eachIsolation(t, func(t *testing.T, isolation string) {
		tools, err := os.MkdirTemp("", "roost-tools-") // QEMU's user cannot enter a t.TempDir
		must(t, err)
		t.Cleanup(func() { must(t, os.RemoveAll(tools)) })
		must(t, os.Chmod(tools, 0o755))
		s := newSite(t, roosttest.Options{Isolation: isolation, Env: []string{"PATH=" + tools + ":" + os.Getenv("PATH")}})
		b := s.create("m")
		b.startWitness("kept")
		b.hibernate()

		program := filepath.Join(tools, "qemu-system-x86_64")
		mend := func() error { return os.Remove(program) }
		if isolation == "gvisor" {
			blobs := blob.Open(s.Data.Blobs())
			digest, err := blobs.Add(roosttest.Parts(t).Runsc)
			must(t, err)
			program = blobs.Path(digest)
			must(t, os.Rename(program, program+".away"))
			mend = func() error { return os.Rename(program+".away", program) }
		}
		must(t, os.Symlink("/bin/false", program))
		_, err = b.Wake(b.ctx())
		must(t, mend())
		if state := b.info().State; err == nil || state != client.Hibernated {
			t.Fatalf("a wake with a runtime that dies: %v, and the machine is %s", err, state)
		}
		b.want(askWitness, "kept 1")
		s.wantNoLeaks()
	})
}

func TestAFaultOfTheHostCostsNoMemory(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		b := s.create("m")
		b.startWitness("kept")
		b.hibernate()
		blobs := s.Data.Blobs()
		must(t, os.Rename(blobs, blobs+".away"))
		_, err := b.Wake(b.ctx())
		must(t, os.Rename(blobs+".away", blobs))
		if state := b.info().State; err == nil || state != client.Hibernated {
			t.Fatalf("a wake without the programs: %v, and the machine is %s", err, state)
		}
		b.want(askWitness, "kept 1")

		// A server that cannot take the machine over leaves it to one that can.
		s.Kill()
		namespaces, _ := filepath.Glob(filepath.Join(s.Data.Run(), "machines", "*", "gateway*"))
		if len(namespaces) != 1 {
			t.Fatalf("the gateway namespaces are %v, want one", namespaces)
		}
		must(t, syscall.Mount(os.DevNull, namespaces[0], "", syscall.MS_BIND, ""))
		err = s.Server.Server.Restart()
		must(t, syscall.Unmount(namespaces[0], 0))
		if err == nil || !strings.Contains(err.Error(), "left running") {
			t.Errorf("a start with the namespace hidden: %v", err)
		}
		s.Restart()
		b.want(askWitness, "kept 2")
	})
}
