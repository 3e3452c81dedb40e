package template

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

// What a build's log keeps of what its commands print.
const (
	maxOutputLines = 10_000
	maxOutputBytes = 1 << 20
	maxLineBytes   = 4 << 10
	// tailLines, within tailBytes, are kept of each step even beyond that, if it fails.
	tailLines = 20
	tailBytes = 16 << 10
)

// The levels of an Entry.
const (
	levelInfo  = "info"
	levelWarn  = "warn"
	levelError = "error"
)

// Entry is a line of a build's log. It is stored as JSON.
type Entry struct {
	Time    time.Time `json:"time"`
	Level   string    `json:"level"`
	Message string    `json:"message"`
	// Step is "base", a number from 1, or "finalize".
	Step string `json:"step,omitempty"`
}

// buildLog only grows, since clients follow it by offset.
type buildLog struct {
	mu      sync.Mutex
	entries []Entry
	step    string
	// partial is a line of output that has not ended.
	partial []byte
	// lines and bytes count the output that is kept.
	lines, bytes int
	// unkept is the end of what the present step has printed beyond the bounds. It
	// stays as it came, since a guest must not keep the host busy with lines that go unread.
	unkept []byte
}

var escapeSequence = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\))`)

// plain makes text fit for one line of a terminal.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n':
			return ' '
		case r != '\t' && unicode.IsControl(r):
			return -1
		}
		return r
	}, escapeSequence.ReplaceAllString(text, ""))
}

// begin says which step the next entries belong to.
func (l *buildLog) begin(step string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endLineLocked()
	l.step, l.unkept = step, nil
}

// say adds a line of roost's own.
func (l *buildLog) say(level, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endLineLocked()
	l.entries = append(l.entries, l.entryLocked(level, fmt.Sprintf(format, args...)))
}

func (l *buildLog) entryLocked(level, message string) Entry {
	return Entry{Time: time.Now().UTC(), Level: level, Message: plain(message), Step: l.step}
}

// Write takes a command's output.
func (l *buildLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for rest := p; len(rest) > 0; {
		if l.fullLocked() {
			l.unkept = append(l.unkept, rest...)
			l.unkept = l.unkept[max(0, len(l.unkept)-tailBytes):]
			break
		}
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			end = len(rest)
		}
		l.partial = append(l.partial, rest[:min(end, maxLineBytes-len(l.partial))]...)
		if end == len(rest) {
			break
		}
		l.endLineLocked()
		rest = rest[end+1:]
	}
	return len(p), nil
}

func (l *buildLog) fullLocked() bool { return l.lines >= maxOutputLines || l.bytes >= maxOutputBytes }

func (l *buildLog) endLineLocked() {
	if len(l.partial) == 0 {
		return
	}
	entry := l.entryLocked(levelInfo, string(l.partial))
	l.entries = append(l.entries, entry)
	l.lines, l.bytes, l.partial = l.lines+1, l.bytes+len(entry.Message), l.partial[:0]
	if l.fullLocked() {
		l.entries = append(l.entries, l.entryLocked(levelWarn, "The log is full. The build goes on, and shows only the last lines of a step that fails"))
	}
}

// fail ends the log with the cause, and returns the step that it came in.
func (l *buildLog) fail(reason string) (step string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endLineLocked()
	tail := bytes.FieldsFunc(l.unkept, func(r rune) bool { return r == '\r' || r == '\n' })
	for _, line := range tail[max(0, len(tail)-tailLines):] {
		l.entries = append(l.entries, l.entryLocked(levelInfo, string(line[:min(len(line), maxLineBytes)])))
	}
	l.entries = append(l.entries, l.entryLocked(levelError, reason))
	return l.step
}

func (l *buildLog) all() []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.entries)
}
