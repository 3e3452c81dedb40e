package interpreter

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/roostvm/roost/internal/wire"
)

// bundle is a value by MIME type, as Jupyter has it.
type bundle map[string]json.RawMessage

func (b bundle) event(main bool) wire.CellEvent {
	r := &wire.Result{Main: main}
	texts := map[string]*string{
		"text/plain": &r.Text, "text/html": &r.HTML, "text/markdown": &r.Markdown, "text/latex": &r.LaTeX,
		"image/svg+xml": &r.SVG, "application/javascript": &r.JavaScript,
		"image/png": &r.PNG, "image/jpeg": &r.JPEG, "application/pdf": &r.PDF,
	}
	values := map[string]*json.RawMessage{"application/json": &r.JSON, "e2b/data": &r.Data, "e2b/chart": &r.Chart}
	for mime, value := range b {
		if !utf8.Valid(value) {
			value = bytes.ToValidUTF8(value, []byte("\uFFFD"))
		}
		if field := values[mime]; field != nil {
			*field = value
		} else if field := texts[mime]; field == nil || !decodeText(value, field) {
			if r.Extra == nil {
				r.Extra = map[string]json.RawMessage{}
			}
			r.Extra[mime] = value
		}
	}
	for _, base64 := range []*string{&r.PNG, &r.JPEG, &r.PDF} {
		*base64 = strings.ReplaceAll(strings.ReplaceAll(*base64, "\n", ""), "\r", "")
	}
	return wire.CellEvent{Type: wire.CellResult, Result: r}
}

// decodeText takes a string, or the list of lines that some kernels send.
func decodeText(value json.RawMessage, text *string) bool {
	if json.Unmarshal(value, text) == nil {
		return true
	}
	var lines []string
	if json.Unmarshal(value, &lines) != nil {
		return false
	}
	*text = strings.Join(lines, "")
	return true
}

// exception is an error as Jupyter has it.
type exception struct {
	Name      string   `json:"ename"`
	Value     string   `json:"evalue"`
	Traceback []string `json:"traceback"`
}

var colours = regexp.MustCompile("\x1b\\[[0-9;]*m")

func (e exception) event() wire.CellEvent {
	traceback := colours.ReplaceAllString(strings.Join(e.Traceback, "\n"), "")
	if traceback == "" {
		traceback = e.Name + ": " + e.Value
	}
	return wire.CellEvent{Type: wire.CellFailed, Error: &wire.CellError{Name: e.Name, Value: e.Value, Traceback: traceback}}
}
