package build

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/roostvm/roost/internal/catalog/plan"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

const (
	cacheDir = wire.BuildDir + "/caches"
	// killed is the exit status after SIGKILL.
	killed = 128 + 9
)

// stepDir holds what the present step's command needs.
func (b *Build) stepDir() string { return wire.BuildDir + "/" + strconv.Itoa(b.begun) }

func (b *Build) run(ctx context.Context, g *guest.Client, r *plan.Run) error {
	cmd := wire.Command{Args: r.Args, Env: r.Env, Dir: r.Dir, User: cmp.Or(r.User, "0")}
	if r.Script != "" {
		script := b.stepDir() + "/script"
		write := wire.Write{Path: wire.Path{Path: script, AsRoot: true}, Mode: new(uint32(0o755)), MkdirParents: true}
		if _, err := g.WriteFile(ctx, write, strings.NewReader(r.Script)); err != nil {
			return err
		}
		cmd.Args = append(slices.Clip(cmd.Args), script)
	}
	// An image may name a directory that it lacks, and a step may have removed it.
	if err := makeDir(ctx, g, wire.WriteTree{Dest: r.Dir}); err != nil {
		return err
	}
	for i, m := range r.Mounts {
		if err := b.mount(ctx, g, m, b.stepDir()+"/"+strconv.Itoa(i)); err != nil {
			return err
		}
	}
	switch status, err := b.follow(ctx, g, cmd); {
	case err != nil:
		return err
	case status == killed:
		return fault.New(fault.Invalid, "the command was killed (status %d); if it ran out of memory, give the build more with %s", status, cmp.Or(b.MemoryOption, "--memory"))
	case status != 0:
		return fault.New(fault.Invalid, "the command ended with status %d", status)
	}
	return g.EndStep(ctx)
}

// mount fills source, unless the mount is a cache, and shows it at the target.
func (b *Build) mount(ctx context.Context, g *guest.Client, m plan.Mount, source string) (err error) {
	if m.Cache != "" {
		source = fmt.Sprintf("%s/%x", cacheDir, sha256.Sum256([]byte(m.Cache)))
	}
	if m.Files != nil {
		err = b.copy(ctx, g, &plan.Copy{Files: *m.Files, Dest: source})
	} else {
		err = makeDir(ctx, g, wire.WriteTree{Dest: source, Owner: m.Owner, Mode: m.Mode})
	}
	if err != nil {
		return err
	}
	return g.Bind(ctx, wire.Bind{Source: source, Target: m.Target})
}

// follow runs a command, shows its output, and returns its exit status.
func (b *Build) follow(ctx context.Context, g *guest.Client, cmd wire.Command) (int, error) {
	session, err := g.Start(ctx, cmd, wire.Attach{})
	if err != nil {
		return 0, err
	}
	defer session.Close()
	for lineEnded := true; ; {
		event, err := session.Next(ctx)
		if err != nil {
			return 0, err
		}
		if event.Kind == guest.Exit {
			if !lineEnded {
				fmt.Fprintln(b.Progress)
			}
			return event.ExitCode, nil
		}
		if len(event.Data) > 0 {
			_, _ = b.Progress.Write(event.Data) // a client that has left ends ctx
			lineEnded = event.Data[len(event.Data)-1] == '\n'
			_ = session.Ack(event.Offset) // Next reports a lost link
		}
	}
}
