package mcp

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T any](t *testing.T, got, wanted T) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Errorf("got %+v, want %+v", got, wanted)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

func decoded[T any](text string) (T, error) { return decode[T]([]byte(text), inputSchema[T]()) }

func TestLooseArguments(t *testing.T) {
	for text, wanted := range map[string]execArguments{
		`"cmd":["a",1],"env":"A=b","wait":1.5,"dir":null`: {Argv: []string{"a", "1"}, Env: []string{"A=b"}, Wait: "1.5"},
		`"argv":"[\"a\",\"b\"]","env":{"B":true,"A":"="}`: {Argv: []string{"a", "b"}, Env: []string{"A==", "B=true"}},
		`"cmd":"[ -e a ]","stdin":"true"`:                 {Cmd: "[ -e a ]", Stdin: true},
		`"cmd":"cat","stdin":"text"`:                      {Cmd: "cat", Input: "text"},
		`"argv":"null"`:                                   {Argv: []string{"null"}},
	} {
		got, err := decoded[execArguments](`{"sprite":"s",` + text + `}`)
		check(t, err)
		wanted.Sprite = "s"
		want(t, got, wanted)
	}
	for _, text := range []string{``, `null`, `{}`, `{"max_results":"0"}`} {
		got, err := decoded[listArguments](text)
		check(t, err)
		want(t, got, listArguments{})
	}
}

func TestBadArguments(t *testing.T) {
	for text, wanted := range map[string]string{
		`[]`:                                 "must be an object with sprite, rules",
		`null`:                               "sprite is required",
		`{"sprite":"","rules":[]}`:           "sprite is required",
		`{"sprite":"s"}`:                     "rules is required",
		`{"sprite":"s","rules":"null"}`:      "rules[0] must be an object",
		`{"Sprite":"s"}`:                     `no parameter "Sprite"; use sprite, rules, allow_ech`,
		`{"sprite":["s"]}`:                   "sprite must be a string",
		`{"allow_ech":1}`:                    "allow_ech must be true or false",
		`{"rules":[{"host":"example.com"}]}`: `no parameter "rules[0].host"`,
		`{"rules":[{"ports":[null]}]}`:       "rules[0].ports[0] must be a string",
	} {
		_, err := decoded[policyArguments](text)
		wantError(t, err, wanted)
	}
	for _, number := range []string{`-1`, `1.5`, `1e30`, `"NaN"`, `true`} {
		_, err := decoded[listArguments](`{"max_results":` + number + `}`)
		wantError(t, err, "max_results must be a whole number")
	}
	for wanted, in := range map[string]execArguments{
		"not both":       {Cmd: "a", Argv: []string{"a"}},
		"give cmd":       {Cmd: " "},
		"start with the": {Argv: []string{""}},
		"no shell reads": {Cmd: "a | b", Path: "/bin/a"},
		"file_write":     {Cmd: strings.Repeat("a", maxCommandBytes+1)},
	} {
		_, err := in.words()
		wantError(t, err, wanted)
	}
}

func TestSpans(t *testing.T) {
	for text, wanted := range map[span]time.Duration{"": time.Second, "0": 0, "90": 90 * time.Second, "1m30s": 90 * time.Second, "0.25": 250 * time.Millisecond, "2d": 48 * time.Hour} {
		got, err := text.parse("wait", time.Second, 48*time.Hour)
		check(t, err)
		want(t, got, wanted)
	}
	for text, wanted := range map[span]string{"-1": "such as 10s", "soon": "such as 10s", "NaN": "such as 10s", "30000": "at most 10m0s"} {
		_, err := text.parse("wait", 0, maxWait)
		wantError(t, err, wanted)
	}
}

func TestReading(t *testing.T) {
	const file = "one\ntwo €\nthree"
	for _, test := range []struct {
		file   string
		in     readArguments
		wanted string
	}{
		{file, readArguments{Length: 99}, file},
		{"", readArguments{Length: 99}, "[roost: bytes 0 to 0 of 0]\n"},
		{file, readArguments{Length: 10}, "[roost: bytes 0 to 8 of 17. To go on, call file_read with offset 8]\none\ntwo "},
		{file, readArguments{Offset: 8, Length: 1}, "[roost: bytes 8 to 9 of 17, in base64; encoding text shows what is readable. To go on, call file_read with offset 9]\n4g=="},
		{file, readArguments{StartLine: 2, Lines: 1, Length: 99}, "[roost: bytes 4 to 12 of 17. To go on, call file_read with offset 12]\ntwo €\n"},
		{file, readArguments{StartLine: 3, Lines: 9, Length: 99}, "[roost: bytes 12 to 17 of 17]\nthree"},
		{file, readArguments{StartLine: 4, Length: 99}, "start_line 4 is past the end of the file, which ends in line 3"},
		{strings.Repeat("a", 1<<17) + "\nb", readArguments{StartLine: 2, Length: 99}, "[roost: bytes 131073 to 131074 of 131074]\nb"},
		{"a\x00", readArguments{Length: 99}, "[roost: bytes 0 to 2 of 2, in base64; encoding text shows what is readable]\nYQA="},
		{"caf\xe9", readArguments{Length: 99, Encoding: asText}, "caf\uFFFD"},
	} {
		content, err := test.in.read(strings.NewReader(test.file[test.in.Offset:]), int64(len(test.file)))
		got := content.text()
		if err != nil {
			got = err.Error()
		}
		want(t, got, test.wanted)
	}
}

func TestEditing(t *testing.T) {
	edited, count, err := editArguments{OldText: "a", NewText: "aa", ReplaceAll: true}.apply([]byte("\xffa\r\na"))
	check(t, err)
	want(t, fmt.Sprint(count, " ", string(edited)), "2 \xffaa\r\naa")
	for _, test := range []struct{ file, old, wanted string }{
		{"a b a", "a", "occurs 2 times"},
		{"aaa", "aa", "occurs 2 times"},
		{"a", "b", "not in the file; call file_read"},
		{"a\r\nb", "a\nb", `lines end in \r\n`},
		{"a\x00b\x00", "ab", "UTF-16"},
	} {
		_, _, err := editArguments{OldText: test.old}.apply([]byte(test.file))
		wantError(t, err, test.wanted)
	}
	_, _, err = editArguments{OldText: "a", NewText: strings.Repeat("b", 1<<20), ReplaceAll: true}.apply([]byte(strings.Repeat("a", 1<<20)))
	wantError(t, err, "files of up to")
}
