package cli

import (
	"strings"
	"testing"
)

func TestCSVKeepsTextAsText(t *testing.T) {
	for cell, want := range map[string]string{
		"web":             "web",
		"12.5":            "12.5",
		"a-b=c":           "a-b=c",
		"=1+1":            "'=1+1",
		"+1":              "'+1",
		"-rf":             "'-rf",
		"@SUM(A1)":        "'@SUM(A1)",
		"\t=1":            "' =1",
		"\x00=1":          "'=1",
		"＝1":              "'＝1",
		"a;=1":            "a;'=1",
		"a\r\nb\x1b[2J":   "a  b[2J",
		`say "hi", twice`: `"say ""hi"", twice"`,
	} {
		var out strings.Builder
		if err := writeCSV(&out, [][]string{{"x", cell}}); err != nil || out.String() != "x,"+want+"\n" {
			t.Errorf("%q gave %q, %v; want %q", cell, out.String(), err, want)
		}
	}
}
