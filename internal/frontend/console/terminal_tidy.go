package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/client"
)

const (
	// consoleMark is in the environment of the console's shells.
	consoleMark = "TERM_PROGRAM=roost"
	// keptShells is how many terminals without a client are left alone, whatever they do.
	keptShells = 5
	// One new shell has up to maxTidied of the others looked at, within tidyLimit.
	maxTidied   = 16
	tidyLimit   = 10 * time.Second
	maxProcFile = 256 << 10
)

// hangUpAbandoned ends the console's shells that have no client and sit at their prompt,
// but for the latest. Only a new shell calls for that, so no machine is woken for it.
func (t terminal) hangUpAbandoned(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, tidyLimit)
	defer cancel()
	all, _ := t.api.Sessions(ctx) // the next new shell tries again
	left := slices.DeleteFunc(runningTerminals(all), func(s client.Session) bool {
		return s.Attached > 0 || !t.allows(shellID{s.ID, s.Created})
	})
	for _, s := range left[min(len(left), keptShells):min(len(left), keptShells+maxTidied)] {
		if t.isIdleShell(ctx, s) {
			// Unlike Kill, this spares daemons such as tmux, which have left the shell.
			_ = t.api.Signal(ctx, s.ID, "HUP")
		}
	}
}

// isIdleShell is false for a shell with a job, for one that has become another program,
// and wherever that cannot be told.
func (t terminal) isIdleShell(ctx context.Context, s client.Session) bool {
	has := func(file string, wanted func(string) bool) bool {
		file = fmt.Sprintf("/proc/%d/%s", s.PID, file)
		r, err := t.api.Files().Open(ctx, file)
		if errors.Is(err, fs.ErrPermission) { // gVisor shows the agent an environment only as root
			r, err = t.api.Files().AsRoot().Open(ctx, file)
		}
		if err != nil {
			return false
		}
		defer r.Close()
		text, err := io.ReadAll(io.LimitReader(r, maxProcFile))
		return err == nil && wanted(string(text))
	}
	return has("environ", func(env string) bool { return slices.Contains(strings.Split(env, "\x00"), consoleMark) }) &&
		has("cmdline", func(args string) bool { return args == strings.Join(s.Args, "\x00")+"\x00" && isBareShell(s.Args) }) &&
		has(fmt.Sprintf("task/%d/children", s.PID), func(pids string) bool { return strings.TrimSpace(pids) == "" })
}

func isBareShell(args []string) bool {
	return len(args) == 1 || len(args) == 2 && (args[1] == "--login" || args[1] == "-l")
}
