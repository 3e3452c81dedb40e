package traffic

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/wire"
)

// cellKeepalive is the silence after which an execution says that it goes on.
const cellKeepalive = 5 * time.Second

func (rt *Router) interpreterRoutes() []route {
	return []route{
		{pattern: "POST /execute", operation: "code.run", serve: rt.serveExecute},
		{pattern: "GET /contexts", operation: "code.list_contexts", serve: serveContexts},
		{pattern: "POST /contexts", operation: "code.create_context", serve: serveNewContext},
		{pattern: "POST /contexts/{id}/restart", operation: "code.restart_context", serve: changeContext((*guest.Client).RestartContext)},
		{pattern: "DELETE /contexts/{id}", operation: "code.delete_context", serve: changeContext((*guest.Client).DeleteContext)},
		{pattern: "GET /health", serve: func(w http.ResponseWriter, _ *http.Request, _ *visit) error {
			writeJSON(w, http.StatusOK, "OK")
			return nil
		}},
	}
}

// readInterpreterBody leaves v as it is for an empty body, and a field as it is for null.
func readInterpreterBody(w http.ResponseWriter, r *http.Request, v any) error {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, wire.MaxRequest))
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return err
	} else if err != nil {
		return fault.New(fault.Invalid, "the request's body was cut short")
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	err = json.Unmarshal(data, v)
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && e.Field != "" {
		return fault.New(fault.Invalid, "the field %.100q must hold a %s", e.Field, e.Type.Kind())
	} else if err != nil {
		return fault.New(fault.Invalid, "the body must be one JSON object")
	}
	return nil
}

func (rt *Router) serveExecute(w http.ResponseWriter, r *http.Request, v *visit) error {
	var body struct {
		Code     *string           `json:"code"`
		Context  string            `json:"context_id"`
		Language string            `json:"language"`
		Env      map[string]string `json:"env_vars"`
	}
	if err := readInterpreterBody(w, r, &body); err != nil {
		return err
	}
	execute, err := machine.Code{Text: body.Code, Language: body.Language, Context: body.Context, Env: body.Env}.Check()
	if err != nil {
		return err
	}
	v.About(execute.Context)
	if execute.Language != "" {
		v.Note("language", execute.Language)
	}
	if rt.Arguments {
		v.Note("arguments", execute.Code)
	}
	if err := v.stream(); err != nil {
		return err
	}
	cell, err := v.lease.Execute(r.Context(), execute)
	if err != nil {
		return err
	}
	defer cell.Close()

	// The SDK's timeout for the request ends with the header, and that for the code begins.
	w.Header().Set("Content-Type", "application/x-ndjson")
	out := newASCIILines(w)
	if err := out.control.Flush(); err != nil {
		return errCellUnread
	}
	err = cell.Follow(r.Context(), cellKeepalive,
		func(event wire.CellEvent) error { return out.send(toCellLine(event)) },
		func() { _ = out.send(typeLine{"keepalive"}) }) // a client that has gone ends the context
	if errors.Is(err, guest.ErrLost) {
		// A kill or a pause ends the request, but only after it has cut the link.
		if v.lease.Settle(r.Context()); r.Context().Err() == nil {
			err = out.write(lostLine)
		}
	}
	if err != nil {
		return err // the connection breaks, on which the SDK asks whether the sandbox is gone
	}
	return out.write(typeLine{"end_of_execution"}) // leaves with the end of the body
}

// codeContext is a context as the SDKs read it.
type codeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Dir      string `json:"cwd"`
}

func serveContexts(w http.ResponseWriter, r *http.Request, v *visit) error {
	return v.lease.Interpret(r.Context(), func(ctx context.Context, g *guest.Client) error {
		contexts, err := g.Contexts(ctx)
		if err != nil {
			return err
		}
		all := make([]codeContext, len(contexts))
		for i, c := range contexts {
			all[i] = codeContext(c)
		}
		writeJSON(w, http.StatusOK, all)
		return nil
	})
}

func serveNewContext(w http.ResponseWriter, r *http.Request, v *visit) error {
	var asked codeContext
	if err := readInterpreterBody(w, r, &asked); err != nil {
		return err
	}
	return v.lease.Interpret(r.Context(), func(ctx context.Context, g *guest.Client) error {
		made, err := g.CreateContext(ctx, asked.Language, asked.Dir)
		if err != nil {
			return err
		}
		v.About(made.ID)
		v.Note("language", made.Language)
		writeJSON(w, http.StatusOK, codeContext(made))
		return nil
	})
}

func changeContext(change func(*guest.Client, context.Context, string) error) func(http.ResponseWriter, *http.Request, *visit) error {
	return func(w http.ResponseWriter, r *http.Request, v *visit) error {
		v.About(r.PathValue("id"))
		err := v.lease.Interpret(r.Context(), func(ctx context.Context, g *guest.Client) error { return change(g, ctx, r.PathValue("id")) })
		if err == nil {
			writeJSON(w, http.StatusOK, nil)
		}
		return err
	}
}
