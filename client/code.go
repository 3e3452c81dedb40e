package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"
)

// CodeOptions adjusts [Machine.RunCode] and [Machine.StreamCode].
type CodeOptions struct {
	// Language selects that language's default context. Without it or Context, the
	// code is Python.
	Language string `json:"language,omitempty"`
	// Context is the id of a [CodeContext]. It cannot be given with Language.
	Context string `json:"context,omitempty"`
	// Env holds variables that last for this run.
	Env map[string]string `json:"env,omitempty"`
}

// CodeResult is a value or a display, in each format that it has.
type CodeResult struct {
	// Main is set on the value of the code's last expression.
	Main bool `json:"main"`

	Text       string `json:"text,omitempty"`
	HTML       string `json:"html,omitempty"`
	Markdown   string `json:"markdown,omitempty"`
	LaTeX      string `json:"latex,omitempty"`
	SVG        string `json:"svg,omitempty"`
	JavaScript string `json:"javascript,omitempty"`

	PNG  []byte `json:"png,omitempty"`
	JPEG []byte `json:"jpeg,omitempty"`
	PDF  []byte `json:"pdf,omitempty"`

	JSON json.RawMessage `json:"json,omitempty"`
	// Data is a data frame, as a list of values for each column.
	Data json.RawMessage `json:"data,omitempty"`
	// Chart is what a matplotlib figure shows, as numbers and labels.
	Chart json.RawMessage `json:"chart,omitempty"`
	// Extra has the other formats, by MIME type.
	Extra map[string]json.RawMessage `json:"extra,omitempty"`
}

// Readable returns the form that suits a reader of text. That is Text, unless it would only
// name the class of a display such as HTML(…).
func (r CodeResult) Readable() string {
	if r.Text != "" && !strings.HasPrefix(r.Text, "<IPython.") {
		return r.Text
	}
	return cmp.Or(r.Markdown, r.LaTeX, r.HTML, string(r.JSON), r.SVG, r.Text)
}

// CodeException is what the code raised, or why its kernel could not finish it.
type CodeException struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}

// CodeEvent is one thing that happens in a run. One of its fields is set.
type CodeEvent struct {
	// Count is the run's number in its context, and comes when the run begins.
	Count          int
	Stdout, Stderr string
	Result         *CodeResult
	Exception      *CodeException
}

// Execution is all that a run gave.
type Execution struct {
	Count     int            `json:"count"`
	Stdout    string         `json:"stdout"`
	Stderr    string         `json:"stderr"`
	Results   []CodeResult   `json:"results"`
	Exception *CodeException `json:"exception,omitempty"`
}

// Text returns the value of the code's last expression, or "" if it has none.
func (e Execution) Text() string {
	for _, result := range e.Results {
		if result.Main {
			return result.Text
		}
	}
	return ""
}

// RunCode runs code in the machine's interpreter, which keeps variables from one
// run to the next. What the code raises is in the Execution, and is no error. The end
// of ctx interrupts the code, and the Execution then has what came before.
//
// It holds all the output in memory. For code that you do not trust, use
// [Machine.StreamCode].
func (m *Machine) RunCode(ctx context.Context, code string, options CodeOptions) (Execution, error) {
	e := Execution{Results: []CodeResult{}}
	var stdout, stderr strings.Builder
	err := m.StreamCode(ctx, code, options, func(event CodeEvent) error {
		stdout.WriteString(event.Stdout)
		stderr.WriteString(event.Stderr)
		switch {
		case event.Count != 0:
			e.Count = event.Count
		case event.Result != nil:
			e.Results = append(e.Results, *event.Result)
		case event.Exception != nil:
			e.Exception = event.Exception
		}
		return nil
	})
	e.Stdout, e.Stderr = stdout.String(), stderr.String()
	return e, err
}

// StreamCode is [Machine.RunCode], but passes on each event as it comes. An error
// from each interrupts the code, and is returned.
func (m *Machine) StreamCode(ctx context.Context, code string, options CodeOptions, each func(CodeEvent) error) error {
	if !utf8.ValidString(code) { // JSON would change it
		return fmt.Errorf("%w: the code is not valid UTF-8; convert it, as with iconv", ErrInvalid)
	}
	body, err := m.client.open(ctx, request{method: http.MethodPost, path: m.path("/code/run"), json: struct {
		Code string `json:"code"`
		CodeOptions
	}{code, options}})
	if err != nil {
		return err
	}
	defer body.Close()
	for lines := json.NewDecoder(body); ; {
		var line struct {
			Type, Text, Error, Message string
			Count, Status              int
			Result                     *CodeResult
			Exception                  *CodeException
		}
		if err := nextLine(lines, &line); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return err
		}
		event := CodeEvent{Count: line.Count, Result: line.Result, Exception: line.Exception}
		switch line.Type {
		case "complete":
			_, _ = io.Copy(io.Discard, body) // lets the connection be reused
			return nil
		case "error":
			return &Error{StatusCode: line.Status, Code: line.Error, Message: line.Message}
		case "stdout":
			event.Stdout = line.Text
		case "stderr":
			event.Stderr = line.Text
		}
		if event == (CodeEvent{}) {
			continue
		}
		if err := each(event); err != nil {
			return err
		}
	}
}

// CodeContext is a kernel with variables of its own.
type CodeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	// Dir is the working directory that it starts in.
	Dir string `json:"dir"`
}

// CodeContextOptions describes a new context.
type CodeContextOptions struct {
	// Language defaults to Python.
	Language string `json:"language,omitempty"`
	// Dir defaults to that of commands.
	Dir string `json:"dir,omitempty"`
}

// CodeContexts returns the machine's contexts.
func (m *Machine) CodeContexts(ctx context.Context) ([]CodeContext, error) {
	return fetch[[]CodeContext](ctx, m.client, request{method: http.MethodGet, path: m.path("/code/contexts")})
}

// CreateCodeContext makes a context, whose runs share nothing but files with the others'.
func (m *Machine) CreateCodeContext(ctx context.Context, options CodeContextOptions) (CodeContext, error) {
	return fetch[CodeContext](ctx, m.client, request{method: http.MethodPost, path: m.path("/code/contexts"), json: options})
}

// RestartCodeContext ends what a context runs, and clears its variables. It keeps its id.
func (m *Machine) RestartCodeContext(ctx context.Context, id string) error {
	return m.client.call(ctx, request{method: http.MethodPost, path: m.path("/code/contexts/" + url.PathEscape(id) + "/restart")})
}

// DeleteCodeContext ends a context, and what it runs.
func (m *Machine) DeleteCodeContext(ctx context.Context, id string) error {
	return m.client.call(ctx, request{method: http.MethodDelete, path: m.path("/code/contexts/" + url.PathEscape(id))})
}
