package e2e

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/client"
)

func TestManyCommandsAtOnce(t *testing.T) {
	on(t, "gvisor", testManyCommandsAtOnce)
}

func testManyCommandsAtOnce(t *testing.T, s *site) {
	b := s.create("m")
	var runs errgroup.Group
	runs.SetLimit(20)
	for i := range 500 {
		runs.Go(func() error {
			if out, err := b.Machine.Command(b.ctx(), "echo", "ok").Output(); err != nil || string(out) != "ok\n" {
				return fmt.Errorf("run %d: %q, %v", i, out, err) //nolint:errorlint // err may be nil
			}
			return nil
		})
	}
	must(t, runs.Wait())
}

func TestCommandsRunAsSprite(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		b := s.createWith("m", client.MachineOptions{Env: map[string]string{"GREETING": "hello there"}})
		b.want(`echo "$(id -un) $(id -u) $(id -g) $PWD $GREETING"`, "sprite 1001 1001 /home/sprite hello there")
		b.want("sudo id -u 2>&1", "0")
		b.want(". /etc/os-release; echo $ID $VERSION_ID", "debian 13")
		b.want("for p in git curl python3 node npm; do command -v $p; done | wc -l", "5")
		if got := b.info().Isolation; (got == client.VM) != s.vm {
			t.Errorf("the isolation is %s", got)
		}
	})
}

func TestStatusesAndBytesArriveIntact(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		b := s.create("m")
		for script, want := range map[string]int{
			"true": 0, "exit 1": 1, "exit 42": 42, "exit 255": 255, "kill -TERM $$": 143, "kill -KILL $$": 137,
		} {
			if err := b.shell(script).Run(); status(err) != want {
				t.Errorf("%s: %v, want status %d", script, err, want)
			}
		}
		for program, want := range map[string]int{"no-such-program": 127, "/etc/passwd": 126} {
			if out, err := b.Machine.Command(b.ctx(), program).CombinedOutput(); status(err) != want || !bytes.Contains(out, []byte(program)) {
				t.Errorf("%s: %q, %v, want status %d and its name", program, out, err, want)
			}
		}

		random := make([]byte, 1<<20)
		rand.Read(random)
		for _, input := range [][]byte{random, bytes.Repeat([]byte("語"), 1<<20/3+1)} {
			var stdout, stderr bytes.Buffer
			cmd := b.shell("tee /dev/stderr")
			cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &stdout, &stderr
			must(t, cmd.Run())
			if !bytes.Equal(stdout.Bytes(), input) || !bytes.Equal(stderr.Bytes(), input) {
				t.Errorf("%d bytes came back changed, as %d and %d", len(input), stdout.Len(), stderr.Len())
			}
		}
	})
}

// follow starts a command and returns once it has printed its first line.
func follow(t *testing.T, cmd *client.Cmd) *bufio.Reader {
	t.Helper()
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	lines := bufio.NewReader(pipe)
	_, err = lines.ReadString('\n')
	must(t, err)
	return lines
}

func TestACutStreamIsAnError(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		b := s.create("m")
		v1 := b.checkpoint(client.CheckpointOptions{})
		for name, cut := range map[string]func(){
			"crash":   func() { signalRuntime(t, b.hostProcesses(), syscall.SIGKILL) },
			"restore": func() { b.restore(v1) },
		} {
			cmd := b.shell("echo started; sleep 300")
			follow(t, cmd)
			cut()
			if err := cmd.Wait(); status(err) != -1 {
				t.Errorf("after a %s: %v, want an error that is no exit status", name, err)
			}
		}
	})
}

func TestDescendants(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		b := s.create("m")
		sleepers := func(seconds int) int { return b.number(fmt.Sprintf("pgrep -cfx 'sleep %d' || true", seconds)) }

		// The child holds the pipe for far longer than the test waits.
		b.want("sleep 300 & echo hi", "hi")
		await(t, "the child", func() bool { return sleepers(300) == 1 })

		const family = "sleep %[1]d & (setsid sleep %[1]d &); sudo sleep %[1]d & trap '' TERM; sleep %[1]d"
		id := b.detach(fmt.Sprintf(family, 301))
		await(t, "four descendants", func() bool { return sleepers(301) == 4 })
		result, err := b.Kill(b.ctx(), id, client.KillOptions{Grace: 200 * time.Millisecond})
		if err != nil || !result.Forced || sleepers(301) != 0 {
			t.Errorf("after a kill: %+v, %v, and %d descendants", result, err, sleepers(301))
		}

		cmd := b.shell(fmt.Sprintf(family, 302))
		cmd.Timeout = 3 * time.Second
		err = cmd.Run()
		if exit, ok := err.(*client.ExitError); !ok || !exit.TimedOut || sleepers(302) != 0 { //nolint:errorlint // it is not wrapped
			t.Errorf("after a timeout: %v, and %d descendants", err, sleepers(302))
		}
		if sleepers(300) != 1 {
			t.Error("the first command's child did not live on")
		}
	})
}

// The numbers go in through stdin and come back on stdout, so a loss or a repeat
// in either direction shows.
func TestAnAttachedCommandLosesNoLine(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		b := s.create("m")
		cmd := b.shell("echo started; cat")
		input, err := cmd.StdinPipe()
		must(t, err)
		output := follow(t, cmd)

		const batch = 200
		padding := strings.Repeat("x", 50)
		enough, sent := make(chan struct{}), make(chan int, 1)
		go func() {
			defer input.Close()
			for n := 0; ; time.Sleep(5 * time.Millisecond) {
				var lines bytes.Buffer
				for range batch {
					fmt.Fprintln(&lines, n, padding)
					n++
				}
				_, err := lines.WriteTo(input)
				select {
				case <-enough:
					err = io.EOF
				default:
				}
				if err != nil {
					sent <- n
					return
				}
			}
		}()
		progress, received := make(chan struct{}), make(chan error, 1)
		go func() {
			for n := 0; ; n++ {
				line, err := output.ReadString('\n')
				if err != nil {
					if total := <-sent; n != total {
						received <- fmt.Errorf("%d of %d lines came back: %w", n, total, err)
					}
					close(received)
					return
				}
				if line != fmt.Sprintln(n, padding) {
					received <- fmt.Errorf("line %d is %q", n, line)
					return
				}
				select {
				case progress <- struct{}{}:
				default:
				}
			}
		}()

		for _, disturb := range []func(){
			func() { b.checkpoint(client.CheckpointOptions{}) },
			func() { b.checkpoint(client.CheckpointOptions{Memory: true}) },
			func() { b.fork("copy") },
			s.Restart,
			func() { must(t, s.Stop()); s.Restart() },
			func() { _, err := b.Hibernate(b.ctx()); must(t, err) }, // the input wakes it
		} {
			disturb()
			select {
			case <-progress:
			case err := <-received:
				t.Fatalf("the output ended early: %v, %v", err, cmd.Wait())
			}
		}
		close(enough)
		must(t, <-received)
		must(t, cmd.Wait())

		sessions, err := s.box("copy").Sessions(s.ctx())
		must(t, err)
		if len(sessions) != 1 || sessions[0].Attached != 0 || sessions[0].ExitCode != nil {
			t.Errorf("the copy has %+v, want the command running with nobody attached", sessions)
		}
	})
}

// While the server is away the command could write far more than the agent keeps
// for nobody, so it has to be held back.
func TestFastOutputWaitsForTheServer(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		const total = 2_000_000
		cmd := s.create("m").shell(fmt.Sprintf("seq 0 %d", total))
		output := follow(t, cmd)
		for n := 1; n <= total; n++ {
			if line, err := output.ReadString('\n'); line != fmt.Sprintln(n) {
				t.Fatalf("line %d is %q: %v", n, line, err)
			}
			if n == 1000 {
				s.Kill()
				time.Sleep(2 * time.Second)
				s.Restart()
			}
		}
		must(t, cmd.Wait())
	})
}
