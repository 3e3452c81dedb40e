package template

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/catalog/build"
	"github.com/roostvm/roost/internal/catalog/plan"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/wire"
)

// defaultUser runs the steps and the sandbox's commands, unless a step names another.
const defaultUser = machine.SandboxUser

// state is what the steps so far have set. It is the note of a cached step, as JSON.
type state struct {
	// Env holds KEY=VALUE pairs.
	Env  []string `json:"env,omitempty"`
	User string   `json:"user"`
	// Dir is empty for the home of whoever runs a command.
	Dir string `json:"dir,omitempty"`
}

func (s *state) set(key, value string) {
	s.Env = append(slices.DeleteFunc(s.Env, func(pair string) bool { return strings.HasPrefix(pair, key+"=") }), key+"="+value)
}

// quiet stops the services and cron jobs of a builder that has just booted. The start
// command of the template that it comes from goes for good.
func quiet(ctx context.Context, b *machine.Builder) error {
	err := b.Guest().DeleteService(ctx, startService)
	if reported, ok := errors.AsType[*wire.Error](err); err != nil && (!ok || reported.Code != wire.CodeNoService) {
		return err
	}
	return b.Guest().Shutdown(ctx)
}

// allowPip lets Debian's pip install outside a virtual environment, under sudo too.
const allowPip = `[ -e /etc/pip.conf ] || printf '[global]\nbreak-system-packages = true\nroot-user-action = ignore\n' >/etc/pip.conf`

// prepare is the first step. Only an E2B template passes on its user and its directory.
func (r *run) prepare(ctx context.Context, b *machine.Builder, inherit bool) error {
	config := r.draft.Config()
	r.state = state{Env: config.Env, User: defaultUser}
	if inherit {
		r.state.User, r.state.Dir = cmp.Or(config.User, defaultUser), config.WorkDir
	}
	if _, err := b.Guest().EnsureAccount(ctx, wire.Account{Name: defaultUser, Sudo: true}); err != nil {
		return err
	}
	script := ":"
	if r.draft.Base() == image.Base {
		script = allowPip
	}
	// The first login that is started in this way has the agent write what loginShell needs.
	session, err := b.Guest().StartProcess(ctx, wire.Command{Args: []string{"/bin/bash", "-l", "-c", script}, User: "0", Dir: "/"}, "")
	if err == nil {
		_, _, err = collect(ctx, session, 0)
	}
	return err
}

func (r *run) apply(ctx context.Context, b *machine.Builder, step Step) error {
	switch step.Type {
	case stepRun:
		return r.runCommand(ctx, b, step.Args[0], cmp.Or(step.arg(1), r.state.User))
	case stepCopy:
		return r.copy(ctx, b, step)
	case stepEnv:
		return r.setEnv(ctx, b, step.Args)
	case stepWorkDir:
		dir, err := r.absolute(ctx, b, r.state.User, step.Args[0])
		if err != nil {
			return err
		}
		r.state.Dir = path.Clean(dir)
		return r.do(ctx, b, nil, plan.Step{MakeDir: &plan.MakeDir{Path: r.state.Dir, Owner: r.state.User}})
	default:
		return r.setUser(ctx, b, step.Args[0])
	}
}

func (r *run) do(ctx context.Context, b *machine.Builder, files *build.Context, step plan.Step) error {
	steps := build.Build{Context: files, MaxBytes: r.cfg.Catalog.MaxBytes, Progress: &r.log, MemoryOption: "memoryMB"}
	return steps.Step(ctx, b, step)
}

// loginShell is a script for sh that runs the command in $1 as the SDKs' commands are run.
// A script in /etc/profile.d takes PATH back from ROOST_PATH, once /etc/profile has replaced it.
const loginShell = `export ROOST_PATH="$PATH"; if command -v bash >/dev/null; then exec bash -l -c "$1"; else exec sh -l -c "$1"; fi`

func (r *run) runCommand(ctx context.Context, b *machine.Builder, command, user string) error {
	dir, err := r.absolute(ctx, b, user, ".")
	if err != nil {
		return err
	}
	args := []string{"/bin/sh", "-c", loginShell, "sh", command}
	return r.do(ctx, b, nil, plan.Step{Run: &plan.Run{Args: args, Env: r.state.Env, User: user, Dir: dir}})
}

// absolute resolves a path from the present directory, or else from the user's home.
// A final slash stays, and "." gets one.
func (r *run) absolute(ctx context.Context, b *machine.Builder, user, name string) (string, error) {
	from, slash := r.state.Dir, ""
	if strings.HasSuffix(name, "/") || path.Base(name) == "." {
		slash = "/"
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		from, name = "", "."+name[1:]
	}
	if path.IsAbs(name) {
		from = "/"
	} else if from == "" {
		values, err := r.variables(ctx, b, user, "HOME")
		if err != nil {
			return "", err
		}
		from = values["HOME"]
	}
	return strings.TrimSuffix(path.Join("/", from, name), slash) + slash, nil
}

// setUser makes a user that is named and missing. A number needs no account.
func (r *run) setUser(ctx context.Context, b *machine.Builder, user string) error {
	r.state.User = user
	name, _, _ := strings.Cut(user, ":")
	if name == "root" || strings.Trim(name, "0123456789") == "" {
		return nil
	}
	_, err := b.Guest().EnsureAccount(ctx, wire.Account{Name: name})
	return err
}
