package mcp

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/wire"
)

func TestAClipAndWhatItLeavesOutMakeTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var c clip
		var all strings.Builder
		for range rapid.IntRange(0, 6).Draw(t, "runs") {
			all.WriteString(strings.Repeat(rapid.SampledFrom([]string{"a", "€", "😀", "line\n"}).Draw(t, "unit"), rapid.IntRange(0, 40000).Draw(t, "count")))
		}
		whole, step := all.String(), rapid.IntRange(1000, wire.MaxChunk).Draw(t, "step")
		for rest := whole; rest != ""; rest = rest[min(step, len(rest)):] {
			if _, _ = c.Write([]byte(rest[:min(step, len(rest))])); len(c.head)+len(c.rest) > 8*pageBytes+headBytes {
				t.Fatalf("it holds %d bytes", len(c.rest))
			}
		}
		wanted := whole
		got := c.text(func(offset, length int64) string {
			head, tail := whole[:offset], whole[offset+length:]
			if len(whole) <= wire.CommandLogAfter || len(head) < headBytes-lineSlack || len(tail) < tailBytes-lineSlack {
				t.Fatalf("of %d bytes it shows %d and %d", len(whole), len(head), len(tail))
			}
			wanted = strings.TrimSuffix(head, "\n") + "\n[roost: gap]\n" + tail
			return "gap"
		})
		if got != wanted || !utf8.ValidString(got) || len(got) > pageBytes+20 || c.size() != int64(len(whole)) {
			t.Fatalf("it shows %d bytes in place of %d, and counts %d of %d", len(got), len(wanted), c.size(), len(whole))
		}
	})
}

// As with an agent that keeps no log, and has lost the start.
func TestOutputWithoutALogComesInPages(t *testing.T) {
	const dropped = 1000
	whole := strings.Repeat("€", 20000)
	api, _ := client.New("http://roost", "")
	var got string
	var pages []commandResult
	for from, more := (cursor{}), true; more; {
		out, offset := newTranscript(), max(dropped, from.offset())
		joined := client.Joined{Offset: offset, Written: int64(dropped + len(whole)), Exited: true}
		check(t, out.begin(t.Context(), visit{machine: api.Machine("a"), session: "1", from: from}, joined))
		close(out.begun)
		_, _ = out.stderr.Write([]byte(whole[offset-dropped:]))
		page := out.result(t.Context(), "1", &client.ExitError{Code: 3})
		next, err := parseCursor(page.Cursor)
		check(t, err)
		pages, got, from, more = append(pages, page), got+page.Stderr, next, page.More
	}
	if got != whole || len(pages) != 4 {
		t.Fatalf("%d pages have %d of %d bytes", len(pages), len(got), len(whole))
	}
	want(t, pages[0].Note, "1000 bytes before this output are gone: the sprite keeps the last 4 MiB of this command.\n"+
		`More output is ready: call exec_output with session_id "1" and cursor "1000:16383".`)
	want(t, pages[3].Note, "")
}

func TestAResultInWords(t *testing.T) {
	r := commandResult{standing: newStanding("1", new(137)), TimedOut: true, Stdout: "no newline", Stderr: "bad\n"}
	want(t, r.text(), "exit code 137, killed at its timeout\n--- stdout ---\nno newline\n--- stderr ---\nbad\n")
	want(t, commandResult{standing: newStanding("1", nil)}.text(), "still running, no output")
	want(t, fileEntry{Name: "a\nfile 0644 0 b", Type: "file", Mode: "0644"}.text(), `file 0644 0 "a\nfile 0644 0 b"`)
}
