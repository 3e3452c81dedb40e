package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
)

const identityScript = "hostname; cat /etc/machine-id /proc/sys/kernel/random/boot_id"

func TestMachinesAndCopiesDiffer(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		boxes := []box{s.create("one"), s.create("two"), s.create("three")}
		_, err := boxes[0].Fork(s.ctx(), client.ForkOptions{Names: []string{"copy-a", "copy-b"}})
		must(t, err)
		boxes = append(boxes, s.box("copy-a"), s.box("copy-b"), s.box("copy-a").fork("grandchild"))
		seen := map[string]string{}
		for _, b := range boxes {
			facts := strings.Split(b.sh("od -An -N16 -tx8 /dev/urandom; "+identityScript), "\n")
			if len(facts) != 4 || facts[1] != b.Name() {
				t.Fatalf("%s says %q", b.Name(), facts)
			}
			for _, fact := range facts {
				if other, dup := seen[fact]; dup {
					t.Errorf("%s and %s share %q", other, b.Name(), fact)
				}
				seen[fact] = b.Name()
			}
		}
	})
}

// wantRightClock allows a second on either side of the time that the question took.
func wantRightClock(t *testing.T, b box, after string) {
	t.Helper()
	b.sh("date") // so that the next one is quick
	earliest := time.Now().Add(-time.Second)
	nanoseconds, err := strconv.ParseInt(b.sh("date +%s%N"), 10, 64)
	must(t, err)
	if guest := time.Unix(0, nanoseconds); guest.Before(earliest) || guest.After(time.Now().Add(time.Second)) {
		t.Errorf("after %s, the clock of %s is off by %v", after, b.Name(), time.Until(guest))
	}
}

func TestTheClockIsRight(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		const gap = 3 * time.Second
		b := s.create("m")
		withMemory := b.checkpoint(client.CheckpointOptions{Memory: true})
		b.pause()
		time.Sleep(gap)
		wantRightClock(t, b.fork("copy"), "a fork")
		wantRightClock(t, b, "a pause")
		b.hibernate()
		time.Sleep(gap)
		wantRightClock(t, b, "a hibernation")
		undo := b.restore(withMemory)
		wantRightClock(t, b, "a restore with memory")
		b.restore(undo)
		wantRightClock(t, b, "a restore")
		wantRightClock(t, s.create("later"), "a create")
	})
}

func TestCopiesDiverge(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		source := s.create("source")
		source.startWitness("shared")
		source.sh("echo before >note")
		for i, c := range []struct {
			sleep func()
			state client.State
		}{{func() {}, client.Running}, {source.pause, client.Paused}, {source.hibernate, client.Hibernated}} {
			c.sleep()
			child := source.fork(string(c.state))
			if got := source.info().State; got != c.state || child.info().Parent != "source" {
				t.Errorf("a fork left a %s source %s, and made %+v", c.state, got, child.info())
			}
			child.want("cat note; echo child >note; "+askWitness+"; "+askWitness, fmt.Sprintf("before\nshared %d\nshared %d", i+1, i+2))
			source.want("cat note; "+askWitness, fmt.Sprintf("before\nshared %d", i+1))
		}

		// Several saves in one pause, with a new server in between.
		source.pause()
		source.checkpoint(client.CheckpointOptions{Memory: true})
		s.Restart()
		source.fork("again").want(askWitness, "shared 4")
		source.hibernate()
		source.want(askWitness, "shared 4")

		source.sh("echo unsynced >note")
		_, err := source.Fork(s.ctx(), client.ForkOptions{Names: []string{"disk"}, DiskOnly: true})
		must(t, err)
		s.box("disk").want("cat note; "+askWitness, "unsynced\ngone")
		source.stop()
		source.fork("stopped").want("cat note; "+askWitness, "unsynced\ngone")

		must(t, source.Destroy(s.ctx()))
		s.box("running").hibernate()
		s.box("running").want("cat note; "+askWitness, "child\nshared 3")
		s.wantNoLeaks()
	})
}

// The writer keeps its files open, and syncs nothing.
func TestACheckpointHoldsEveryKindOfWrite(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		b := s.create("m")
		b.sh("for f in mapped read-first write-only; do echo old >$f; done")
		follow(t, b.Command(b.ctx(), "python3", "-uSc", `
import mmap, os, time
mmap.mmap(os.open("mapped", os.O_RDWR), 3).write(b"new")
kept = mmap.mmap(os.open("mapped", os.O_RDWR), 3)
kept[:1] = b"N"
os.read(os.open("read-first", os.O_RDONLY), 3)
for name in "read-first", "write-only":
    os.write(os.open(name, os.O_WRONLY), b"new")
print("written")
time.sleep(300)`))
		b.restore(b.checkpoint(client.CheckpointOptions{}))
		b.want("cat mapped read-first write-only", "New\nnew\nnew")
	})
}

func TestCheckpointsRewind(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		b := s.create("m")
		b.startWitness("kept")
		b.sh("echo one >note")
		v1 := b.checkpoint(client.CheckpointOptions{Comment: "first"})
		b.want("echo two >note; "+askWitness, "kept 1")
		v2 := b.checkpoint(client.CheckpointOptions{Memory: true})
		b.want("echo three >note; touch stray; sudo rm /usr/bin/git; "+askWitness, "kept 2")

		const look = "cat note; ls stray /usr/bin/git 2>/dev/null; " + askWitness
		undo := b.restore(v1)
		b.want(look, "one\n/usr/bin/git\ngone")
		for range 2 { // a checkpoint is not used up
			b.restore(v2)
			b.want(look, "two\n/usr/bin/git\nkept 2")
		}
		b.hibernate()
		v3 := b.checkpoint(client.CheckpointOptions{Memory: true})
		b.restore(undo)
		b.want(look, "three\nstray\ngone")
		must(t, b.DeleteCheckpoint(b.ctx(), v2))
		b.restore(v3)
		must(t, b.DeleteCheckpoint(b.ctx(), v3))
		b.want(look, "two\n/usr/bin/git\nkept 3")

		b.checkpoint(client.CheckpointOptions{})
		checkpoints, err := b.Checkpoints(b.ctx())
		must(t, err)
		var ids []string
		for _, c := range checkpoints {
			ids = append(ids, c.ID)
		}
		// One for each restore, and auto-4 for the hibernation.
		if want := []string{"v1", "auto-1", "auto-2", "auto-3", "auto-4", "auto-5", "auto-6", "v4"}; !slices.Equal(ids, want) || checkpoints[0].Comment != "first" {
			t.Errorf("the checkpoints are %+v, want %v", checkpoints, want)
		}
		s.wantNoLeaks()
	})
}

func TestAFailureLeavesNothingAndTouchesNothing(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		b := s.create("m")
		b.startWitness("alive")
		before := s.PoolFiles("disks")
		v1 := b.checkpoint(client.CheckpointOptions{})
		b.sh("echo present >note")
		asked := 0
		wantUntouched := func(what string, err error) {
			t.Helper()
			if err == nil {
				t.Fatalf("%s succeeded", what)
			}
			if strings.Contains(err.Error(), string(s.Data)) {
				t.Errorf("%s: the error shows a host path: %v", what, err)
			}
			asked++
			b.want("cat note; "+askWitness, fmt.Sprintf("present\nalive %d", asked))
			checkpoints, listErr := b.Checkpoints(b.ctx())
			if names := s.names(); !slices.Equal(names, []string{"m"}) || len(checkpoints) != 1 || listErr != nil {
				t.Errorf("%s left the machines %v and the checkpoints %v (%v)", what, names, checkpoints, listErr)
			}
			s.wantNoLeaks()
		}

		_, err := b.Fork(b.ctx(), client.ForkOptions{Names: []string{"fine", "m"}})
		if wantUntouched("a fork onto a name in use", err); !errors.Is(err, client.ErrConflict) {
			t.Errorf("a fork onto a name in use: %v, want a conflict", err)
		}

		for _, path := range s.PoolFiles("disks") {
			if !slices.Contains(before, path) {
				must(t, os.WriteFile(path, make([]byte, 1<<20), 0o600))
			}
		}
		_, err = b.Restore(b.ctx(), v1)
		wantUntouched("a restore of a ruined checkpoint", err)

		// With the programs out of reach, no new runtime can start.
		blobs := s.Data.Blobs()
		must(t, os.Rename(blobs, blobs+".away"))
		_, createErr := s.Client.CreateMachine(s.ctx(), "new", client.MachineOptions{})
		_, forkErr := b.Fork(b.ctx(), client.ForkOptions{Names: []string{"a", "b", "c"}})
		must(t, os.Rename(blobs+".away", blobs))
		wantUntouched("a create", createErr)
		wantUntouched("a fork", forkErr)
	})
}
