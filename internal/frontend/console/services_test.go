package console

import (
	"maps"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
)

func TestAFloodOfLinesKeepsItsEnd(t *testing.T) {
	var b logBatch
	for i := range 2500 {
		b.add(client.ServiceEvent{Type: "stdout", Data: strconv.Itoa(i) + "\n"})
	}
	if lines := b.take(); len(lines) != 1001 || !strings.HasPrefix(lines[0].Text, "1,500 lines left out") || lines[1000].Text != "2499" {
		t.Errorf("got %d lines, from %v", len(lines), lines[0])
	}
	for range 100 {
		b.add(client.ServiceEvent{Type: "stdout", Data: strings.Repeat("x", 8<<10)})
	}
	if lines := b.take(); len(lines) != 33 || len(b.take()) != 0 {
		t.Errorf("got %d long lines", len(lines))
	}
}

func TestLogLinesAreHarmless(t *testing.T) {
	for data, want := range map[string]string{
		"\x1b[1;31mred\x1b(B\x1b[m\r\n":          "red",
		"\x1b]8;;http://a\x1b\\link\x1b]8;;\a\n": "link",
		"10%\r20%\n":                             "10%\n20%",
		"a\tb\x1bc\u009b\u202e\n":                "a\tb" + `\x1bc\u009b\u202e`,
	} {
		if got := lineOf(client.ServiceEvent{Type: "stdout", Data: data}).Text; got != want {
			t.Errorf("%q: got %q, want %q", data, got, want)
		}
	}
}

func TestVariables(t *testing.T) {
	for text, want := range map[string]map[string]string{
		"":                                  {},
		`A=1  B="two words" C='$x&y' D=a=b`: {"A": "1", "B": "two words", "C": "$x&y", "D": "a=b"},
		"A=a&b":                             nil,
		"A=1; B=2":                          nil,
		"A = 1":                             nil,
		`A="open`:                           nil,
	} {
		f := &form{values: url.Values{"env": {text}}}
		if got := f.variables("env"); (f.err != nil) != (want == nil) || want != nil && !maps.Equal(got, want) {
			t.Errorf("%q: got %v, %v", text, got, f.err)
		}
	}
}
