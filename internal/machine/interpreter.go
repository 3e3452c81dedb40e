package machine

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

// Code is a request to the interpreter, as a front end has read it.
type Code struct {
	// Text is nil if the request has none. Empty code is run like any other.
	Text              *string
	Language, Context string
	Env               map[string]string
}

// Check returns the call that runs the code.
func (c Code) Check() (wire.Execute, error) {
	switch {
	case c.Text == nil:
		return wire.Execute{}, fault.New(fault.Invalid, "the field code is required")
	case c.Language != "" && c.Context != "":
		return wire.Execute{}, fault.New(fault.Invalid, "give a context or a language, not both: a context has its language")
	}
	execute := wire.Execute{Code: *c.Text, Language: c.Language, Context: c.Context}
	for _, key := range slices.Sorted(maps.Keys(c.Env)) {
		execute.Env = append(execute.Env, key+"="+c.Env[key])
	}
	return execute, checkEnv(c.Env)
}

// Execute submits code to the interpreter. The caller must close the cell.
func (l *Lease) Execute(ctx context.Context, execute wire.Execute) (cell *guest.Cell, err error) {
	err = l.Interpret(ctx, func(ctx context.Context, g *guest.Client) (err error) {
		cell, err = g.Execute(ctx, execute)
		return err
	})
	return cell, err
}

// Interpret makes a call to the interpreter, which may wait for a kernel to start. It
// bounds the call's time, and turns the interpreter's refusals into faults.
func (l *Lease) Interpret(ctx context.Context, f func(context.Context, *guest.Client) error) error {
	err := call(ctx, memoryTimeout, func(ctx context.Context) error { return f(ctx, l.Guest()) })
	return explainInterpreter(err, l.m.ref.Name)
}

func explainInterpreter(err error, name string) error {
	e, ok := errors.AsType[*wire.Error](err)
	if !ok {
		return err
	}
	switch e.Code {
	case "ENOSYS":
		return fault.New(fault.Conflict, "%q has not booted since the server's upgrade, and so has no interpreter; run: roost restart %[1]s", name)
	case wire.CodeNoContext:
		return fault.New(fault.NotFound, "%.400s", e.Message)
	case wire.CodeKernelFailed, wire.CodeInterpreterFull:
		return fault.New(fault.Conflict, "%s", e.Message)
	case wire.CodeNoKernel, "EINVAL", "ENOENT", "ENOTDIR", "EACCES": // 404 would say that the machine or the context is missing
		return fault.New(fault.Invalid, "%.400s", e.Error())
	default:
		return err
	}
}

// Settle waits for the operation that is under way. A link is lost early in one, before
// the machine's watchers have heard what becomes of it.
func (l *Lease) Settle(ctx context.Context) {
	_ = l.m.inTurn(ctx, func(context.Context) error { return nil }) // a machine that is gone has settled too
}
