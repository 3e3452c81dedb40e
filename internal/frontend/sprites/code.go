package sprites

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/wire"
)

// codeKeepalive keeps a proxy from cutting a run that is silent.
const codeKeepalive = 15 * time.Second

func (a *api) codeRoutes() []route {
	return []route{
		{http.MethodPost, one + "/code/run", auth.Exec, a.runCode},
		{http.MethodGet, one + "/code/contexts", auth.Exec, a.listCodeContexts},
		{http.MethodPost, one + "/code/contexts", auth.Exec, a.createCodeContext},
		{http.MethodPost, one + "/code/contexts/{id}/restart", auth.Exec, a.changeCodeContext((*guest.Client).RestartContext)},
		{http.MethodDelete, one + "/code/contexts/{id}", auth.Exec, a.changeCodeContext((*guest.Client).DeleteContext)},
	}
}

// codeLine is a line of the stream that answers a run.
type codeLine struct {
	Type      string          `json:"type"`
	Context   string          `json:"context,omitempty"`
	Count     int             `json:"count,omitempty"`
	Text      string          `json:"text,omitempty"`
	Result    *wire.Result    `json:"result,omitempty"`
	Exception *wire.CellError `json:"exception,omitempty"`
}

func toCodeLine(event wire.CellEvent, in wire.Context) codeLine {
	switch event.Type {
	case wire.CellStarted:
		return codeLine{Type: "started", Context: in.ID, Count: event.Count}
	case wire.CellResult:
		return codeLine{Type: "result", Result: event.Result}
	case wire.CellFailed: // "error" is the API's own failure, in every stream
		return codeLine{Type: "exception", Exception: event.Error}
	default:
		return codeLine{Type: string(event.Type), Text: event.Text}
	}
}

func (a *api) runCode(w http.ResponseWriter, r request) error {
	var body struct {
		Code     *string           `json:"code"`
		Language string            `json:"language"`
		Context  string            `json:"context"`
		Env      map[string]string `json:"env"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	execute, err := machine.Code{Text: body.Code, Language: body.Language, Context: body.Context, Env: body.Env}.Check()
	if err != nil {
		return err
	}
	lease, err := a.Machines.Use(r.Context(), r.ref())
	if err != nil {
		return err
	}
	defer lease.Release()
	cell, err := lease.Execute(r.Context(), execute)
	if err != nil {
		return err
	}
	defer cell.Close()
	lease.Attach()

	w.Header().Set("Content-Type", ndjson)
	out := lineWriter{w: w, control: http.NewResponseController(w)}
	_ = out.control.Flush() // a client that has left ends the context
	started := false
	err = cell.Follow(r.Context(), codeKeepalive, func(event wire.CellEvent) error {
		if !started && event.Type == wire.CellFailed && event.Error.Name == wire.ErrorKernelFailed { // no fault of the code's
			return fault.New(fault.Conflict, "%.1000s", event.Error.Value)
		}
		started = true
		if out.line(toCodeLine(event, cell.Context)) != nil {
			return errClientGone
		}
		return nil
	}, func() { _ = out.line(codeLine{Type: "keepalive"}) })
	if err == nil {
		_ = out.line(codeLine{Type: "complete"}) // nothing is left to do for a client that has gone
	} else if !errors.Is(err, errClientGone) {
		out.lost(a.explain(r.Request, err))
	}
	return nil
}

// onInterpreter wakes the machine for a call about its contexts.
func (a *api) onInterpreter(r request, call func(context.Context, *guest.Client) error) error {
	lease, err := a.Machines.Use(r.Context(), r.ref())
	if err != nil {
		return err
	}
	defer lease.Release()
	return lease.Interpret(r.Context(), call)
}

func (a *api) listCodeContexts(w http.ResponseWriter, r request) error {
	return a.onInterpreter(r, func(ctx context.Context, g *guest.Client) error {
		contexts, err := g.Contexts(ctx)
		if err == nil {
			jsonapi.Write(w, http.StatusOK, orEmpty(contexts))
		}
		return err
	})
}

func (a *api) createCodeContext(w http.ResponseWriter, r request) error {
	var body struct {
		Language string `json:"language"`
		Dir      string `json:"dir"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	return a.onInterpreter(r, func(ctx context.Context, g *guest.Client) error {
		made, err := g.CreateContext(ctx, body.Language, body.Dir)
		if err == nil {
			r.about(made.ID)
			jsonapi.Write(w, http.StatusCreated, made)
		}
		return err
	})
}

func (a *api) changeCodeContext(change func(*guest.Client, context.Context, string) error) handler {
	return func(w http.ResponseWriter, r request) error {
		return a.onInterpreter(r, func(ctx context.Context, g *guest.Client) error {
			err := change(g, ctx, r.PathValue("id"))
			if err == nil {
				w.WriteHeader(http.StatusNoContent)
			}
			return err
		})
	}
}
