package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/client"
)

func (b box) wantDiff(from string, options client.DiffOptions, want ...string) {
	b.t.Helper()
	diff, err := b.DiffCheckpoint(b.ctx(), from, options)
	must(b.t, err)
	var got []string
	for _, c := range diff.Changes {
		got = append(got, string(c.Kind)+" "+c.Path+string(c.RawPath))
	}
	if diff.Truncated {
		got = append(got, "...")
	}
	if !slices.Equal(got, want) {
		b.t.Fatalf("from %s with %+v:\ngot  %q\nwant %q", from, options, got, want)
	}
}

// diskSums returns a digest of each disk in the pool.
func (s *site) diskSums() map[string]string {
	s.t.Helper()
	sums := map[string]string{}
	for _, path := range s.PoolFiles("disks") {
		file, err := os.Open(path)
		must(s.t, err)
		defer file.Close()
		sum := sha256.New()
		for end := int64(0); ; {
			start, err := file.Seek(end, unix.SEEK_DATA)
			if err != nil {
				break
			}
			end, err = file.Seek(start, unix.SEEK_HOLE)
			must(s.t, err)
			data := make([]byte, end-start)
			_, err = file.ReadAt(data, start)
			must(s.t, err)
			// Which zeros count as a hole depends on the page cache.
			for block := range slices.Chunk(data, 4096) {
				if start += 4096; slices.Max(block) != 0 {
					fmt.Fprint(sum, start)
					sum.Write(block)
				}
			}
		}
		sums[path] = fmt.Sprintf("%x", sum.Sum(nil))
	}
	return sums
}

// awaitLoops waits until so many loop devices are on files in the pool. A mount
// can linger in the namespace of any runtime on the host that is starting.
func (s *site) awaitLoops(n int) {
	s.t.Helper()
	await(s.t, fmt.Sprintf("%d loop devices", n), func() bool { return s.loopsInPool() == n })
}

func (s *site) loopsInPool() (n int) {
	tables, _ := filepath.Glob("/sys/block/loop*/loop/backing_file") // the pattern is well formed
	for _, table := range tables {
		if text, _ := os.ReadFile(table); strings.HasPrefix(string(text), s.Data.Pool()+"/") { // one may have gone since
			n++
		}
	}
	return n
}

// libcCall is a script in which root makes a call that must succeed.
func libcCall(call string) string {
	return "sudo python3 -c 'import ctypes; exit(ctypes.CDLL(None)." + call + ")'"
}

func TestCheckpointDiff(t *testing.T) {
	on(t, "gvisor", testCheckpointDiff)
}

func testCheckpointDiff(t *testing.T, s *site) {
	web := s.create("web")
	web.sh("echo abc >kept; echo abc >sly; echo x >old; touch -d @1000 sly; sudo true")
	first := web.checkpoint(client.CheckpointOptions{Memory: true}) // its journal needs replaying
	web.sh(`echo abd >sly; touch -d @1000 sly; touch kept; rm old; touch "$(printf 'odd\377')"; sudo rm /etc/issue`)
	changes := []string{
		"deleted /etc/issue", "added /home/sprite/odd\ufffd/home/sprite/odd\xff", "deleted /home/sprite/old", "modified /home/sprite/sly",
	}
	web.wantDiff(first, client.DiffOptions{}, changes...)

	undo := web.restore(first)
	web.hibernate()
	s.awaitLoops(0)
	before := s.diskSums()
	web.wantDiff(undo, client.DiffOptions{To: first, Path: "/home", Limit: 2},
		"deleted /home/sprite/odd\ufffd/home/sprite/odd\xff", "added /home/sprite/old", "...")
	for path, sum := range s.diskSums() {
		if before[path] != sum {
			t.Errorf("the comparison changed %s", path)
		}
	}
	s.wantNoLeaks()

	// The server dies with a comparison under way.
	done := make(chan struct{})
	go func() {
		defer close(done)
		for err := error(nil); err == nil; {
			_, err = web.DiffCheckpoint(t.Context(), first, client.DiffOptions{})
		}
	}()
	await(t, "a comparison to begin", func() bool {
		runs, _ := filepath.Glob(filepath.Join(s.Data.Run(), "machines", "*")) // the pattern is well formed
		return len(runs) > 0
	})
	s.Kill()
	<-done
	s.Restart()
	s.wantNoLeaks()
	s.awaitLoops(0)
	if state := web.info().State; state != client.Hibernated {
		t.Errorf("the machine is %s after comparisons, want it still hibernated", state)
	}
}

func TestCheckpointsAreReadableInside(t *testing.T) {
	on(t, "gvisor", testCheckpointsAreReadableInside)
}

func testCheckpointsAreReadableInside(t *testing.T, s *site) {
	const list = "echo $(ls /.sprite/checkpoints)"
	read := func(id string) string { return "cat /.sprite/checkpoints/" + id + "/home/sprite/n" }
	web := s.create("web")
	web.want(list, "")
	web.sh("echo 1 >n; cp /bin/echo program; sudo rm /etc/issue")
	web.checkpoint(client.CheckpointOptions{})

	// The agent itself is the first to enter the view, as it starts a program there.
	cmd := web.Command(web.ctx(), "./program", "ran")
	cmd.Dir = "/.sprite/checkpoints/v1/home/sprite"
	if out, err := cmd.Output(); err != nil || string(out) != "ran\n" {
		t.Fatalf("a program in the view gave %q, %v", out, err)
	}
	web.want("cd /.sprite/checkpoints/v1; cmp etc/passwd /etc/passwd; test -e etc/issue || echo hidden", "hidden")
	web.want(`cd /.sprite/checkpoints; sudo sh -c 'touch x; touch v1/x; rm v1/home/sprite/n' 2>&1 | grep -c Read-only`, "3")
	if !s.vm {
		// The host's side holds too, whatever root makes of the guest's mounts.
		web.sh(libcCall(fmt.Sprintf(`mount(None, b"/.sprite/checkpoints", None, %d, None)`, unix.MS_REMOUNT|unix.MS_BIND)))
		web.want(`cd /.sprite/checkpoints; sudo sh -c 'ln -s / v2; touch v1/x' 2>&1 | grep -c Read-only`, "2")
	}

	for n := 2; n <= 6; n++ {
		web.sh(fmt.Sprintf("echo %d >n", n))
		web.checkpoint(client.CheckpointOptions{Memory: n == 6})
	}
	web.want(read("v6")+"; "+list, "6\nv2 v3 v4 v5 v6")

	// One is made and one deleted while the machine is paused.
	web.sh("echo 7 >n")
	web.pause()
	web.checkpoint(client.CheckpointOptions{})
	must(t, web.DeleteCheckpoint(web.ctx(), "v6"))
	web.want(read("v7")+"; "+list, "7\nv2 v3 v4 v5 v7")
	if !s.vm {
		s.awaitLoops(1 + 5) // the deleted one has been let go
	}

	// A process that works in a view and has a file open there survives all that
	// a process does, even after its checkpoint has gone.
	web.startResponder("echo $$ >/dev/shm/pid; cd /.sprite/checkpoints/v7/home/sprite; exec 3<n", "cat n")
	web.want(askWitness, "7")
	web.hibernate()
	web.want(askWitness, "7")
	s.Restart()
	web.want(read("v3"), "3")
	saved := web.checkpoint(client.CheckpointOptions{Memory: true})
	must(t, web.DeleteCheckpoint(web.ctx(), "v7"))
	twin := web.fork("twin")
	twin.want(askWitness, "7")
	twin.want("ls /.sprite/checkpoints | grep -v v7 || true", "")

	// Under a policy, a VM's commands have mount namespaces of their own.
	must(t, twin.SetPrivileges(twin.ctx(), client.Privileges{Profile: client.Standard}))
	twin.want("echo twin >n; sprite-env checkpoints create >/dev/null; sudo touch /.sprite/checkpoints/x 2>&1 | grep -c Read-only; "+read("v1"), "1\ntwin")
	must(t, twin.Destroy(twin.ctx()))
	web.restore(saved)
	web.want(askWitness, "7")

	web.sh("kill $(cat /dev/shm/pid)")
	await(t, "the view to go with its last user", func() bool { return web.sh(list) == "v2 v3 v4 v5 v8" })

	web.restart()
	web.want(read("v2")+"; "+list, "2\nv2 v3 v4 v5 v8")
	web.stop()
	s.awaitLoops(0)
	s.wantNoLeaks()
}

func TestViewsNeverCostABoot(t *testing.T) {
	on(t, "gvisor", testViewsNeverCostABoot)
}

func testViewsNeverCostABoot(_ *testing.T, s *site) {
	web := s.create("web")
	if !s.vm {
		web.sh(libcCall(`umount(b"/.sprite/checkpoints")`))
	}
	web.sh("sudo rmdir /.sprite/checkpoints && sudo ln -s /usr /.sprite/checkpoints")
	id := web.checkpoint(client.CheckpointOptions{})
	web.restore(id)
	web.want("readlink /.sprite/checkpoints", "/usr")
}
