package interpreter

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

func TestContextsAreSeparateAndCanBeEnded(t *testing.T) {
	b := newBench(t, time.Hour)
	made, err := b.Create(t.Context(), wire.Context{Language: " Bash", Dir: "run/.."})
	check(t, err)
	list, err := b.List()
	check(t, err)
	if made.Language != bash || made.Dir != b.home || list[len(list)-1] != made || list[len(list)-2].Language != javascript {
		t.Errorf("made %+v, and the list is %+v", made, list)
	}
	b.want(bash, "n=default", "")
	for i, end := range []func() error{
		func() error { return b.Restart(t.Context(), made.ID) },
		func() error { return b.Delete(made.ID) },
	} {
		wait := b.begin(wire.Execute{Context: made.ID, Code: "sleep 9999 & echo $!$n; n=own; wait"})
		b.want(bash, "echo $n", "default\n")
		check(t, end())
		o := wait()
		child, err := strconv.Atoi(strings.TrimSpace(o.stdout))
		if want := []string{wire.ErrorContextRestarting, wire.ErrorAborted}[i]; err != nil || o.count != 1 || o.failure.Name != want {
			t.Errorf("got %+v, want %s", o, want)
		} else if !proc.Poll(time.Minute, func() bool { return syscall.Kill(child, 0) != nil }) {
			t.Error("the kernel's child is left")
		}
	}
	wantCode(t, b.Delete(made.ID), wire.CodeNoContext, made.ID)
	wantCode(t, b.Restart(t.Context(), ""), wire.CodeNoContext, "")
}

func TestBadRequestsAreRefused(t *testing.T) {
	b := newBench(t, time.Hour)
	for _, c := range []struct {
		cell       wire.Execute
		code, text string
	}{
		{wire.Execute{Context: "none"}, wire.CodeNoContext, `"none"`},
		{wire.Execute{Context: "a", Language: "b"}, "EINVAL", "not both"},
		{wire.Execute{Language: "../cobol"}, wire.CodeNoKernel, "choose one of python"},
		{wire.Execute{Env: []string{"A=\x00"}}, "EINVAL", "variable A "},
		{wire.Execute{Env: []string{"secret"}}, "EINVAL", "variable number 1 "},
		{wire.Execute{Language: bash, Env: []string{"a;b=1"}}, "EINVAL", `"a;b"`},
		{wire.Execute{Language: bash, Code: "\x00"}, "EINVAL", "NUL"},
	} {
		wantCode(t, b.Execute(t.Context(), c.cell, nil), c.code, c.text)
	}
	before, err := b.List()
	check(t, err)
	_, err = b.Create(t.Context(), wire.Context{Language: bash, Dir: "/none"})
	wantCode(t, err, "ENOENT", "/none")
	if after, _ := b.List(); !slices.Equal(before, after) {
		t.Errorf("the contexts are now %+v", after)
	}
	for len(b.contexts) < wire.MaxContexts {
		b.contexts = append(b.contexts, newContext(b.Interpreter, bash, "", false))
	}
	_, err = b.Create(t.Context(), wire.Context{Language: bash})
	wantCode(t, err, wire.CodeInterpreterFull, "delete one")
}

func TestCellsTakeTurns(t *testing.T) {
	b := newBench(t, time.Hour)
	wait := b.begin(wire.Execute{Language: bash, Code: "echo; until [ -e go ]; do sleep 0.01; done; n=0"})
	c, _, err := b.find("", bash)
	check(t, err)
	gone, leave := context.WithCancel(t.Context())
	var all sync.WaitGroup
	for i := range maxCells - 1 {
		ctx := []context.Context{t.Context(), gone}[min(i/5, 1)]
		all.Go(func() {
			if err := b.Execute(ctx, wire.Execute{Language: bash, Code: "m=$n; n=$((m + 1))"}, &outcome{}); err != nil {
				t.Error(err)
			}
		})
	}
	proc.Poll(time.Minute, func() bool { return c.cells.Load() == maxCells })
	wantCode(t, b.Execute(t.Context(), wire.Execute{Language: bash}, nil), wire.CodeInterpreterFull, "waiting")
	leave()
	proc.Poll(time.Minute, func() bool { return c.cells.Load() == 6 })
	check(t, os.WriteFile(b.home+"/go", nil, 0o644))
	wait()
	all.Wait()
	if o := b.want(bash, "echo $n", "5\n"); o.count != 7 {
		t.Errorf("the count is %d", o.count)
	}
}

func TestALostKernelIsReportedOnceAndReplaced(t *testing.T) {
	b := newBench(t, 30*time.Millisecond)
	wantNew := func(notice string) {
		t.Helper()
		if o := b.want(bash, "echo [$n]; n=1", "[]\n"); o.count != 1 || !strings.Contains(o.stderr, notice) || notice == "" && o.stderr != "" {
			t.Errorf("got %+v, want the notice %q", o, notice)
		}
	}
	wantNew("")
	b.want(bash, "echo last; kill -SEGV $$", "last\n!KernelDied: the kernel was killed by signal 11…")
	wantNew("")
	b.want(bash, "exec sh -c 'exit 3'", "!KernelDied: the kernel ended with status 3…")
	wantNew("")
	b.abandon(bash, "trap '' INT; echo; sleep 9999")
	wantNew("did not stop")

	c, _, err := b.find("", bash)
	check(t, err, syscall.Kill(c.kernel.process.PID, syscall.SIGKILL))
	<-c.kernel.ended
	wantNew("signal 9")
}

func TestNoCellRunsInAKernelThatIsOlderThanThePolicy(t *testing.T) {
	b := newBench(t, time.Hour)
	b.want(bash, "n=before", "")
	contained := wire.Confinement{Root: wire.RootContained}
	b.Arrive(contained, false)
	if o := b.want(bash, "echo [$n]; n=under", "[]\n"); !strings.Contains(o.stderr, "policy changed") {
		t.Errorf("stderr is %q", o.stderr)
	}
	for _, noStricter := range []wire.Confinement{contained, {}} {
		b.Arrive(noStricter, false)
		b.want(bash, "echo $n", "under\n")
	}
}

func TestAKernelspecThatDoesNotStartSaysWhy(t *testing.T) {
	b := newBench(t, time.Hour)
	for name, spec := range map[string]string{
		"broken": `{"argv": ["sh", "-c", "echo $WHY >&2; exit 9"], "language": "Odd", "env": {"WHY": "${MACHINE} fault"}}`,
		"absent": `{"argv": ["none-such"]}`,
		"torn":   `{"argv": [`,
	} {
		dir := b.home + "/.local/share/jupyter/kernels/" + name
		check(t, os.MkdirAll(dir, 0o755), os.WriteFile(dir+"/kernel.json", []byte(spec), 0o644))
	}
	b.want("odd", "1", "!KernelFailed: the kernel ended with status 9 while it started: first fault")
	b.want("absent", "1", "!KernelFailed: none-such: command not found")
	wantCode(t, b.Execute(t.Context(), wire.Execute{Language: "torn"}, nil), wire.CodeNoKernel, "odd")
}

func TestTextSurvivesAnySplit(t *testing.T) {
	const text = "aé€🐢z"
	for size := 1; size <= len(text); size++ {
		var o outcome
		f := newFeed(&o, wire.Context{})
		for part := range slices.Chunk([]byte(text+"\xf0\x9f"), size) {
			f.text(wire.CellStdout, part)
			f.text(wire.CellStderr, part)
			f.flush()
		}
		f.close()
		if want := text + "\ufffd\ufffd"; o.stdout != want || o.stderr != want {
			t.Errorf("in parts of %d: %q and %q", size, o.stdout, o.stderr)
		}
	}
}

func TestOnlyWhatIsReadAtTheStartReplacesAWarmKernel(t *testing.T) {
	warm := &settings{env: map[string]string{"PATH": "/bin"}}
	for name, same := range map[string]bool{"API_KEY": true, "TZ": true, "PYTHONPATH": false, "PATH": false, "TMPDIR": false, "OMP_NUM_THREADS": false} {
		now := &settings{env: map[string]string{"PATH": "/bin"}}
		if now.env[name] = "x"; warm.sameStart(now) != same {
			t.Errorf("with %s, the start is the same: %t", name, !same)
		}
	}
	if warm.sameStart(&settings{env: warm.env, confinement: wire.Confinement{Root: wire.RootContained}}) {
		t.Error("a kernel that was started without the policy is kept")
	}
}
