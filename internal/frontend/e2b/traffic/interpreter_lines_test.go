package traffic

import (
	"encoding/json"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

func cellLine(t *testing.T, event wire.CellEvent) string {
	t.Helper()
	w := httptest.NewRecorder()
	if err := newASCIILines(w).send(toCellLine(event)); err != nil || !w.Flushed {
		t.Fatalf("%v, flushed: %v", err, w.Flushed)
	}
	return w.Body.String()
}

func TestCellLinesAreWhatTheSDKsRead(t *testing.T) {
	result := func(r wire.Result) wire.CellEvent { return wire.CellEvent{Type: wire.CellResult, Result: &r} }
	for _, c := range []struct {
		event wire.CellEvent
		want  string
	}{
		{wire.CellEvent{Type: wire.CellStarted, Count: 3}, `{"type":"number_of_executions","execution_count":3}`},
		{wire.CellEvent{Type: wire.CellStderr, Text: "é<😀\n\n", Time: time.Unix(1, 5000)},
			`{"type":"stderr","text":"\u00e9<\ud83d\ude00\n\n","timestamp":"1970-01-01T00:00:01.000005+00:00"}`},
		{wire.CellEvent{Type: wire.CellFailed, Error: &wire.CellError{Name: "E"}}, `{"type":"error","name":"E","value":"","traceback":""}`},
		{result(wire.Result{Main: true, Text: `'"a"'`}), `{"type":"result","is_main_result":true,"text":"\"a\""}`},
		{result(wire.Result{Text: `''`}), `{"type":"result","is_main_result":false,"text":""}`},
		{result(wire.Result{Text: `'`}), `{"type":"result","is_main_result":false,"text":"'"}`},
		// A guest chooses the bytes of raw JSON.
		{result(wire.Result{Data: json.RawMessage("{\n\n\"ż\xff\": [1]\n}"), Extra: map[string]json.RawMessage{"é": json.RawMessage("1")}}),
			`{"type":"result","is_main_result":false,"data":{"\u017c\ufffd":[1]},"extra":{"\u00e9":1}}`},
	} {
		if got := cellLine(t, c.event); got != c.want+"\n" {
			t.Errorf("got  %swant %s", got, c.want)
		}
	}
}

func TestALongLineKeepsEveryCharacter(t *testing.T) {
	text := strings.Repeat("a😀é漢", 30_000)
	line := cellLine(t, wire.CellEvent{Type: wire.CellStdout, Text: text})
	var got outputLine
	if err := json.Unmarshal([]byte(line), &got); err != nil || got.Text != text || strings.ContainsFunc(line, func(r rune) bool { return r > 127 }) {
		t.Errorf("%v: %.200s", err, line)
	}
}
