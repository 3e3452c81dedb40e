package traffic

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/wire"
)

var errCellUnread = fault.New(interrupted, "the client has gone")

// The lines that answer /execute. The Python SDK needs each key that lacks omitempty.
type (
	typeLine struct {
		Type string `json:"type"`
	}
	countLine struct {
		Type  string `json:"type"`
		Count int    `json:"execution_count"`
	}
	outputLine struct {
		Type string `json:"type"`
		Text string `json:"text"`
		Time string `json:"timestamp"`
	}
	resultLine struct {
		Type string `json:"type"`
		Main bool   `json:"is_main_result"`
		// Text takes the place of the result's, so that an empty string can be told from none.
		Text *string `json:"text,omitempty"`
		wire.Result
	}
	errorLine struct {
		Type string `json:"type"`
		wire.CellError
	}
)

const lostText = "the sandbox's machine was stopped or restarted, or crashed, and its variables are gone; run the code again"

// lostLine ends a cell whose sandbox outlives its memory. The name is E2B's.
var lostLine = errorLine{"error", wire.CellError{Name: "UnexpectedEndOfExecution", Value: lostText, Traceback: lostText}}

func toCellLine(event wire.CellEvent) any {
	switch event.Type {
	case wire.CellStarted:
		return countLine{"number_of_executions", event.Count}
	case wire.CellResult:
		line := resultLine{Type: "result", Main: event.Result.Main, Result: *event.Result}
		if line.Result.Main = false; event.Result.Text != "" {
			line.Text = new(unquoted(event.Result.Text))
		}
		return line
	case wire.CellFailed:
		return errorLine{"error", *event.Error}
	default:
		return outputLine{string(event.Type), event.Text, event.Time.UTC().Format(isoMicroseconds)}
	}
}

// isoMicroseconds is a form that every version of Python's datetime reads.
const isoMicroseconds = "2006-01-02T15:04:05.000000-07:00"

// unquoted drops the quotes in which a kernel shows a string, as programs for E2B expect.
func unquoted(text string) string {
	if n := len(text); n >= 2 && text[0] == text[n-1] && (text[0] == '\'' || text[0] == '"') {
		return text[1 : n-1]
	}
	return text
}

// asciiLines writes lines of JSON in ASCII alone. The JavaScript SDK decodes each chunk
// from the network by itself, and would spoil a character that is split between two.
type asciiLines struct {
	encoder *json.Encoder
	control *http.ResponseController
}

func newASCIILines(w http.ResponseWriter) asciiLines {
	encoder := json.NewEncoder(asciiWriter{w})
	encoder.SetEscapeHTML(false)
	return asciiLines{encoder, http.NewResponseController(w)}
}

func (l asciiLines) write(line any) error {
	if l.encoder.Encode(line) != nil {
		return errCellUnread
	}
	return nil
}

func (l asciiLines) send(line any) error {
	if l.write(line) != nil || l.control.Flush() != nil {
		return errCellUnread
	}
	return nil
}

// asciiWriter takes whole values of JSON, in which all that is not ASCII is within a string.
type asciiWriter struct{ w io.Writer }

func (a asciiWriter) Write(p []byte) (int, error) {
	const piece = 32 << 10
	buf := make([]byte, 0, min(len(p), piece))
	for rest := p; len(rest) > 0; {
		if rest[0] < utf8.RuneSelf {
			buf, rest = append(buf, rest[0]), rest[1:]
		} else {
			r, size := utf8.DecodeRune(rest)
			for _, unit := range utf16.AppendRune(make([]uint16, 0, 2), r) {
				buf = fmt.Appendf(buf, `\u%04x`, unit)
			}
			rest = rest[size:]
		}
		if len(buf) >= piece || len(rest) == 0 {
			if _, err := a.w.Write(buf); err != nil {
				return 0, err
			}
			buf = buf[:0]
		}
	}
	return len(p), nil
}
