package template

import (
	"context"
	"regexp"
	"strings"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/machine"
)

var (
	// interpreterStart matches how E2B's interpreter image starts its own server.
	interpreterStart = regexp.MustCompile(`(sudo\s+(-\S+\s+)*)?(((ba)?sh\s+)?(/root/|~/|\./)?\.jupyter/start-up\.sh|systemctl start jupyter\b)`)
	// interpreterReady matches waitForPort and waitForURL of that server.
	interpreterReady = regexp.MustCompile(`^(\[ -n "\$\(ss -Htuln sport = :49999\)" \]|ss -tuln \| grep :49999|` +
		`curl [^|;&]*//(localhost|127\.0\.0\.1|0\.0\.0\.0):49999\b[^|;&]*(\| grep -q "?200"?)?)$`)
	interpreterPort = regexp.MustCompile(`\b49999\b`)
)

// withoutInterpreter takes E2B's interpreter server out of a template's commands. Here
// the agent runs the kernels, and nothing listens on that port.
func withoutInterpreter(start, ready string) (_, _ string, _ error) {
	if start = interpreterStart.ReplaceAllString(start, "true"); strings.TrimSpace(start) == "true" {
		start = ""
	}
	if interpreterReady.MatchString(strings.TrimSpace(ready)) {
		ready = ""
	}
	if interpreterPort.MatchString(ready) {
		return "", "", fault.New(fault.Invalid, "the ready command waits for port 49999, where nothing listens in a roost sandbox; "+
			"take that part out, since the build warms the interpreter by itself")
	}
	return start, ready, nil
}

// fitToInterpreter comes before the steps, so that a build that cannot end fails early.
func (r *run) fitToInterpreter() error {
	if r.draft.Base() != image.Interpreter {
		return nil
	}
	start, ready, err := withoutInterpreter(r.spec.Start, r.spec.Ready)
	if err != nil {
		r.log.begin(stepFinalize)
		return err
	}
	if start != r.spec.Start || ready != r.spec.Ready {
		r.log.say(levelInfo, "Leaving out the start of E2B's interpreter server and the wait for it: roost starts the kernels by itself")
	}
	r.spec.Start, r.spec.Ready = start, ready
	return nil
}

func warmKernel(ctx context.Context, b *machine.Builder) error {
	ctx, cancel := context.WithTimeout(ctx, warmLimit)
	defer cancel()
	return b.Guest().WarmKernel(ctx)
}
