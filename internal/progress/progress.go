// Package progress shows that a long step is under way, and keeps the output of
// its tools out of sight unless it fails.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/term"
)

const (
	keptBytes = 8 << 10
	keptLines = 15

	terminalInterval = 200 * time.Millisecond
	logInterval      = 10 * time.Second
)

// Step runs work, and reports on out: on a terminal in one line that changes,
// elsewhere in a new line now and then. An error ends with work's last output.
func Step(out *os.File, title string, work func(log io.Writer) error) error {
	var log tail
	start := time.Now()
	width, _, err := term.GetSize(int(out.Fd()))
	onTerminal := err == nil && width > 20
	interval := logInterval
	if onTerminal {
		interval = terminalInterval
	} else {
		fmt.Fprintf(out, "%s...\n", title)
	}
	elapsed := func() time.Duration { return time.Since(start).Round(time.Second) }

	done := make(chan error, 1)
	go func() { done <- work(&log) }()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if onTerminal {
				fmt.Fprintf(out, "\r\x1b[K%.*s", width-1, fmt.Sprintf("%s (%v) %s", title, elapsed(), log.last(1)))
			} else {
				fmt.Fprintf(out, "  %v %.100s\n", elapsed(), log.last(1))
			}
		case err := <-done:
			if onTerminal {
				fmt.Fprint(out, "\r\x1b[K")
			}
			if err != nil {
				return fmt.Errorf("%s: %w%s", strings.ToLower(title[:1])+title[1:], err, strings.TrimRight("\n"+log.last(keptLines), "\n"))
			}
			fmt.Fprintf(out, "%s: done in %v\n", title, time.Since(start).Round(100*time.Millisecond))
			return nil
		}
	}
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-keptBytes):]
	return len(p), nil
}

// last returns the last n lines that have any text.
func (t *tail) last(n int) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.FieldsFunc(string(t.text), unicode.IsControl)
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
