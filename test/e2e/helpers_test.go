package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/testnet"
)

// patience bounds every wait. It suits emulation on a busy host.
const patience = 2 * time.Minute

// site is a test's own server, in a network that leads only to its test hosts.
type site struct {
	*roosttest.Server
	t   *testing.T
	net *testnet.Net
	vm  bool
}

func newSite(t *testing.T, options roosttest.Options) *site {
	t.Helper()
	s := &site{t: t, net: testnet.New(t), vm: options.Isolation == "vm"}
	options.Namespace, options.HTTP = s.net.Namespace(), s.net.HTTPClient()
	s.Server = roosttest.Start(t, options)
	return s
}

// newPlainSite is in the host's network, where the command line reaches it directly, and
// its machines reach the package registries.
func newPlainSite(t *testing.T, options roosttest.Options) *site {
	t.Helper()
	return &site{Server: roosttest.Start(t, options), t: t, vm: options.Isolation == "vm"}
}

// within returns the site for a subtest.
func (s *site) within(t *testing.T) *site {
	inner := *s
	inner.t = t
	return &inner
}

// eachIsolation runs a test once for each boundary.
func eachIsolation(t *testing.T, test func(t *testing.T, isolation string)) {
	t.Parallel()
	for _, isolation := range []string{"gvisor", "vm"} {
		t.Run(isolation, func(t *testing.T) {
			t.Parallel()
			test(t, isolation)
		})
	}
}

// onBoth runs a test against a server of each boundary, started with args.
func onBoth(t *testing.T, test func(*testing.T, *site), args ...string) {
	eachIsolation(t, func(t *testing.T, isolation string) {
		test(t, newSite(t, roosttest.Options{Isolation: isolation, Args: args}))
	})
}

// soaking is set under the build tag soak.
var soaking bool

// onBothInASoak is onBoth for a test whose emulated half is too long for every change.
func onBothInASoak(t *testing.T, test func(*testing.T, *site), args ...string) {
	if soaking {
		onBoth(t, test, args...)
	} else {
		on(t, "gvisor", test, args...)
	}
}

// on is onBoth for one boundary.
func on(t *testing.T, isolation string, test func(*testing.T, *site), args ...string) {
	t.Parallel()
	test(t, newSite(t, roosttest.Options{Isolation: isolation, Args: args}))
}

func (s *site) ctx() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	s.t.Cleanup(cancel)
	return ctx
}

// box is a machine whose methods fail the test.
type box struct {
	*client.Machine
	*site
}

func (s *site) box(name string) box { return box{s.Client.Machine(name), s} }

func (s *site) create(name string) box { return s.createWith(name, client.MachineOptions{}) }

func (s *site) createWith(name string, options client.MachineOptions) box {
	s.t.Helper()
	if options.CPUs == 0 && s.vm {
		options.CPUs = 1 // an emulated second one only slows the first
	}
	if options.MemoryBytes == 0 {
		options.MemoryBytes = 512 << 20
	}
	_, err := s.Client.CreateMachine(s.ctx(), name, options)
	must(s.t, err)
	return s.box(name)
}

func (s *site) names() []string {
	s.t.Helper()
	machines, err := s.Client.ListMachines(s.ctx(), client.ListOptions{})
	must(s.t, err)
	var names []string
	for _, m := range machines {
		names = append(names, m.Name)
	}
	return names
}

func (s *site) wantNoLeaks() {
	s.t.Helper()
	must(s.t, s.CheckLeaks(s.ctx()))
}

func (b box) shell(script string) *client.Cmd { return b.Command(b.ctx(), "sh", "-c", script) }

// sh runs a script that must succeed, and returns its trimmed output.
func (b box) sh(script string) string {
	b.t.Helper()
	var stderr bytes.Buffer
	cmd := b.shell(script)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		b.t.Fatalf("%s: %s: %v\n%s%s", b.Name(), script, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (b box) want(script, output string) {
	b.t.Helper()
	if got := b.sh(script); got != output {
		b.t.Fatalf("%s: %s: got %q, want %q", b.Name(), script, got, output)
	}
}

func (b box) number(script string) int {
	b.t.Helper()
	n, err := strconv.Atoi(b.sh(script))
	must(b.t, err)
	return n
}

func (b box) detach(script string) string {
	b.t.Helper()
	session, err := b.shell(script).StartDetached()
	must(b.t, err)
	return session.ID
}

func (b box) info() client.MachineInfo {
	b.t.Helper()
	info, err := b.Info(b.ctx())
	must(b.t, err)
	return info
}

// do runs a lifecycle operation that must leave the machine in the given state.
func (b box) do(operation func(context.Context) (client.MachineInfo, error), state client.State) {
	b.t.Helper()
	info, err := operation(b.ctx())
	must(b.t, err)
	if info.State != state {
		b.t.Fatalf("%s is %s, want %s", b.Name(), info.State, state)
	}
}

func (b box) pause()     { b.t.Helper(); b.do(b.Pause, client.Paused) }
func (b box) hibernate() { b.t.Helper(); b.do(b.Hibernate, client.Hibernated) }
func (b box) stop()      { b.t.Helper(); b.do(b.Stop, client.Stopped) }
func (b box) restart()   { b.t.Helper(); b.do(b.Restart, client.Running) }

func (b box) destroy() { b.t.Helper(); must(b.t, b.Destroy(b.ctx())) }

func (b box) checkpoint(options client.CheckpointOptions) string {
	b.t.Helper()
	c, err := b.CreateCheckpoint(b.ctx(), options)
	must(b.t, err)
	return c.ID
}

// restore returns the id of the checkpoint that undoes it.
func (b box) restore(id string) string {
	b.t.Helper()
	undo, err := b.Restore(b.ctx(), id)
	must(b.t, err)
	return undo.ID
}

func (b box) fork(name string) box {
	b.t.Helper()
	_, err := b.Fork(b.ctx(), client.ForkOptions{Names: []string{name}})
	must(b.t, err)
	return b.box(name)
}

func (b box) awaitState(state client.State) {
	b.t.Helper()
	await(b.t, fmt.Sprintf("%s to be %s", b.Name(), state), func() bool { return b.info().State == state })
}

func (b box) hasEvent(kind string) bool {
	b.t.Helper()
	events, err := b.Events(b.ctx())
	must(b.t, err)
	return slices.ContainsFunc(events, func(e client.Event) bool { return e.Type == kind })
}

func (b box) hostProcesses() []int {
	b.t.Helper()
	pids, err := devserver.Processes(b.Data, b.info().ID)
	must(b.t, err)
	return pids
}

// signalRuntime sends a signal to every host process of the machine.
func signalRuntime(t *testing.T, pids []int, signal syscall.Signal) {
	t.Helper()
	if len(pids) == 0 {
		t.Fatal("the machine has no process on the host")
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // one may end because another has
	}
}

// startResponder starts a process that runs prelude, and then reply for each $line that it
// is sent. A reply is one line. It keeps both FIFOs open, since under gVisor an open can
// wait for ever if the other end closes just then.
func (b box) startResponder(prelude, reply string) {
	b.t.Helper()
	b.sh("mkfifo /dev/shm/ask /dev/shm/answer")
	b.detach(prelude + "; while read -r line; do " + reply + "; done <>/dev/shm/ask 1<>/dev/shm/answer")
}

// startWitness starts a process whose only state is in its memory: a secret and
// a count of the questions that it has answered.
func (b box) startWitness(secret string) {
	b.t.Helper()
	b.startResponder("n=0", `n=$((n+1)); echo "`+secret+` $n"`)
}

const askWitness = "if test -p /dev/shm/ask; then echo >/dev/shm/ask; head -n 1 /dev/shm/answer; else echo gone; fi"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func wantRefusal(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(err.Error(), w) }) {
		t.Errorf("got the error %v, want %q with %q", err, kind, words)
	}
}

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// status is a command's exit status, or -1 if it has none.
func status(err error) int {
	if exit, ok := errors.AsType[*client.ExitError](err); ok {
		return exit.Code
	} else if err != nil {
		return -1
	}
	return 0
}
