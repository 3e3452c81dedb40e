package template

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/catalog/build"
	"github.com/roostvm/roost/internal/catalog/plan"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// startService runs the start command, so that it runs again at every boot.
	startService = "start-command"
	// readyLimit is how long the ready command may fail, and readyPause the most between tries.
	readyLimit = 10 * time.Minute
	readyPause = time.Second
	warmLimit  = 5 * time.Minute
	endedMark  = "roost: the start command ended with status "
)

// startScript runs the command in $ROOST_START once, and then sleeps. If it ended, the
// service would be started again, and what it has left in the background killed. It must
// not stop itself instead: gVisor then hangs up on its group whenever a member leaves.
const startScript = `set -- "$ROOST_START"; unset ROOST_START; (` + loginShell + `); echo "` + endedMark + `$?"; ` +
	`while sleep 86400 || [ $? -gt 128 ]; do :; done`

//go:embed ready.sh
var readyPrelude string

// netlinkWarning is what ss says under gVisor, before it finds its answer in /proc.
const netlinkWarning = "Cannot open netlink socket: Protocol not supported\n"

// noCurl matches what bash and sh say of waitForURL in an image without curl.
var noCurl = regexp.MustCompile(`\bcurl: (command )?not found`)

// startUp runs the start command, and waits until the ready command succeeds.
func (r *run) startUp(ctx context.Context, b *machine.Builder) error {
	start := plan.Origin{Place: stepFinalize, Text: "the start command"}
	ready := r.spec.Ready
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if r.spec.Start != "" {
		r.log.say(levelInfo, "[%s] Starting: %s", stepFinalize, brief(r.spec.Start))
		service := wire.ServiceDefinition{Cmd: "/bin/sh", Args: []string{"-c", startScript}, Env: map[string]string{"ROOST_START": r.spec.Start}}
		feed, err := b.Guest().PutService(ctx, startService, service, 2*readyLimit)
		if err != nil {
			return build.Blame(start, cmp.Or(b.Err(), err))
		}
		followed := make(chan struct{})
		go func() {
			defer close(followed)
			defer feed.Close()
			if err := followStart(ctx, feed, &r.log); err != nil {
				cancel(build.Blame(start, cmp.Or(b.Err(), err)))
			}
		}()
		defer func() {
			cancel(nil)
			<-followed
		}()
	}
	if ready == "" {
		return nil
	}
	r.log.say(levelInfo, "[%s] Waiting for: %s", stepFinalize, brief(ready))
	err := r.awaitReady(ctx, b.Guest(), ready)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return build.Blame(plan.Origin{Place: stepFinalize, Text: "the ready command"}, cmp.Or(b.Err(), err))
	}
	return nil
}

// followStart shows the start command's output, and returns an error if it fails.
func followStart(ctx context.Context, feed *guest.ServiceFeed, log io.Writer) error {
	for {
		events, err := feed.Next(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, e := range events {
			output, status, ended := strings.Cut(e.Data, endedMark)
			if e.Type == wire.ServiceEventError {
				return fault.New(fault.Invalid, "%.300s", plain(e.Data))
			}
			fmt.Fprint(log, output)
			if e.Type == wire.ServiceEventExit {
				status, ended = fmt.Sprint(e.ExitCode), true
			}
			if status = strings.TrimSpace(status); ended && status != "0" {
				return fault.New(fault.Invalid, "it ended with status %.10s", plain(status))
			}
		}
	}
}

func (r *run) awaitReady(ctx context.Context, g *guest.Client, command string) error {
	bounded, cancel := context.WithTimeout(ctx, readyLimit)
	defer cancel()
	// Among the arguments, a command with pgrep -f would find itself.
	cmd := wire.Command{Args: []string{"/bin/sh", "-c", loginShell, "sh", `eval "$ROOST_READY"`}, Env: []string{"ROOST_READY=" + readyPrelude + command}}
	last := ""
	for pause := 50 * time.Millisecond; bounded.Err() == nil; pause = min(2*pause, readyPause) {
		output, status, err := capture(bounded, g, cmd, maxLineBytes)
		if bounded.Err() != nil {
			break
		} else if err != nil || status == 0 {
			return err
		}
		if noCurl.MatchString(output) {
			return fault.New(fault.Invalid, "the image has no curl; install it in a step, or use waitForPort")
		}
		if output = strings.ReplaceAll(output, netlinkWarning, ""); output != last {
			last = output
			fmt.Fprintln(&r.log, output)
		}
		select {
		case <-time.After(pause):
		case <-bounded.Done():
		}
	}
	return fault.New(fault.Invalid, "it did not succeed within %v; check it in a sandbox, and that the image has the programs that it runs", readyLimit)
}

// capture runs a command, and returns the first bytes of its output and its status.
func capture(ctx context.Context, g *guest.Client, cmd wire.Command, limit int) (string, int, error) {
	session, err := g.Start(ctx, cmd, wire.Attach{})
	if err != nil {
		return "", 0, err
	}
	return collect(ctx, session, limit)
}

func collect(ctx context.Context, session *guest.Session, limit int) (string, int, error) {
	defer session.Close()
	for output := []byte{}; ; {
		event, err := session.Next(ctx)
		if err != nil || event.Kind == guest.Exit {
			return string(output), event.ExitCode, err
		}
		if len(event.Data) > 0 {
			output = append(output, event.Data[:min(len(event.Data), limit-len(output))]...)
			_ = session.Ack(event.Offset) // Next reports a lost link
		}
	}
}
