//go:build linux

package cli

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

const patience = 90 * time.Second

// window is roost on a real terminal, with a user who reads and types.
type window struct {
	t        *testing.T
	cmd      *exec.Cmd
	keyboard *os.File // the pty's master
	tty      *os.File
	before   unix.Termios

	mu     sync.Mutex
	unread []byte
}

func open(t *testing.T, server *roosttest.Server, args ...string) *window {
	t.Helper()
	return openOn(t, server.Command(args...))
}

func openOn(t *testing.T, cmd *exec.Cmd) *window {
	t.Helper()
	w := &window{t: t, cmd: cmd}
	var err error
	w.keyboard, w.tty, err = pty.Open()
	w.must(err)
	w.resize(31, 97)
	w.before = w.modes()
	w.cmd.Stdin, w.cmd.Stdout, w.cmd.Stderr = w.tty, w.tty, w.tty
	w.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	w.must(w.cmd.Start())
	go w.watch()
	t.Cleanup(func() {
		if w.cmd.ProcessState == nil {
			_ = w.cmd.Process.Kill() // the test has failed already
			_ = w.cmd.Wait()
		}
		w.tty.Close()
		w.keyboard.Close()
	})
	return w
}

func (w *window) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *window) watch() {
	buf := make([]byte, 4096)
	for {
		n, err := w.keyboard.Read(buf)
		if err != nil {
			return
		}
		w.mu.Lock()
		w.unread = append(w.unread, buf[:n]...)
		w.mu.Unlock()
	}
}

func (w *window) modes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(w.tty.Fd()), unix.TCGETS)
	w.must(err)
	return *modes
}

func (w *window) resize(rows, cols uint16) {
	w.must(pty.Setsize(w.keyboard, &pty.Winsize{Rows: rows, Cols: cols}))
}

func (w *window) press(keys string) {
	_, err := w.keyboard.WriteString(keys)
	w.must(err)
}

// see waits for pattern on the screen, and returns its last group.
func (w *window) see(pattern string) string {
	w.t.Helper()
	re := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		w.mu.Lock()
		screen := string(w.unread)
		at := re.FindStringSubmatchIndex(screen)
		if at != nil {
			w.unread = w.unread[at[1]:]
		}
		w.mu.Unlock()
		if at != nil {
			return screen[at[len(at)-2]:at[len(at)-1]]
		}
		if time.Now().After(deadline) {
			w.t.Fatalf("%q never appeared in %q", pattern, screen)
		}
	}
}

// ends checks the exit status, and that the terminal is as roost found it.
func (w *window) ends(status int) {
	w.t.Helper()
	timer := time.AfterFunc(patience, func() { _ = w.cmd.Process.Kill() })
	defer timer.Stop()
	if err := w.cmd.Wait(); w.cmd.ProcessState.ExitCode() != status {
		w.t.Errorf("roost ended with %v, want status %d", err, status)
	}
	if w.modes() != w.before {
		w.t.Error("the terminal was not restored")
	}
}

func TestTerminal(t *testing.T) {
	server := roosttest.Start(t, roosttest.Options{})
	for name, test := range map[string]func(*testing.T, *roosttest.Server, string){
		"connector":      testConnectorPrompts,
		"login":          testLoginPrompt,
		"resize":         testResize,
		"interrupt":      testInterrupt,
		"detach":         testDetach,
		"lost-machine":   testLostMachine,
		"terminated":     testTerminated,
		"without-tty":    testWithoutTTY,
		"end-of-input":   testConsoleEndsWithItsInput,
		"destroy-prompt": testDestroyPrompt,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if _, err := server.Client.CreateMachine(t.Context(), name, client.MachineOptions{}); err != nil {
				t.Fatal(err)
			}
			test(t, server, name)
		})
	}
}

const prompt = `:~\$ `

func testResize(t *testing.T, server *roosttest.Server, name string) {
	w := open(t, server, "exec", name, "--tty", "--shell", "trap 'stty size; exit 4' WINCH; stty size; while :; do sleep 0.05; done")
	w.see("31 97")
	w.resize(50, 132)
	w.see("50 132")
	w.ends(4)
}

func testInterrupt(t *testing.T, server *roosttest.Server, name string) {
	w := open(t, server, "console", name)
	w.see(prompt)
	w.press("sh -c 'echo $((6*7)); exec sleep 600'\r")
	w.see(`42\r`)
	w.press("\x03")
	w.see(prompt)
	w.press("exit\r")
	w.ends(130)
}

func testDetach(t *testing.T, server *roosttest.Server, name string) {
	w := open(t, server, "console", name)
	w.see(prompt)
	w.press("kept=$((6*7))\r\x1c")
	id := w.see(`To come back: roost attach detach (\d+)\r`)
	w.ends(0)

	w = open(t, server, "attach", name, id)
	w.see("kept=")
	w.resize(40, 120)
	w.press(`until [ "$(stty size)" = '40 120' ]; do sleep 0.05; done; exit $kept` + "\r")
	w.ends(42)
}

func testLostMachine(t *testing.T, server *roosttest.Server, name string) {
	w := open(t, server, "console", name)
	w.see(prompt)
	w.must(server.Client.Machine(name).Destroy(t.Context()))
	w.see("roost: .*destroyed")
	w.ends(statusRoostFailed)
}

func testTerminated(t *testing.T, server *roosttest.Server, name string) {
	w := open(t, server, "console", name)
	w.see(prompt)
	w.must(w.cmd.Process.Signal(syscall.SIGTERM))
	w.see("Detached")
	w.ends(0)
}

func testWithoutTTY(t *testing.T, server *roosttest.Server, name string) {
	w := open(t, server, "exec", name, "--shell", "echo ready; exec sleep 600")
	w.see("ready")
	w.press("\x03")
	w.ends(130)

	w = open(t, server, "exec", name, "--shell", "echo ready; exec sleep 600")
	w.see("ready")
	w.press("\x1c")
	w.see("Detached")
	w.ends(statusRoostFailed)
}

func testConsoleEndsWithItsInput(t *testing.T, server *roosttest.Server, name string) {
	for input, status := range map[string]int{"": 0, "sleep 0.3\n(exit 7)": 7} {
		cmd := server.Command("console", name)
		cmd.Stdin = strings.NewReader(input)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		timer := time.AfterFunc(patience, func() { _ = cmd.Process.Kill() })
		if err := cmd.Wait(); !timer.Stop() || cmd.ProcessState.ExitCode() != status {
			t.Errorf("with the input %q, roost ended with %v, want status %d", input, err, status)
		}
	}
}

func testDestroyPrompt(t *testing.T, server *roosttest.Server, name string) {
	for _, try := range []struct {
		answer, then string
		status       int
	}{{"\r", "nothing was destroyed", statusFailed}, {"y\r", "Destroyed " + name, 0}} {
		w := open(t, server, "destroy", name)
		w.see(`\[y/N\] `)
		w.press(try.answer)
		w.see(try.then)
		w.ends(try.status)
	}
}
