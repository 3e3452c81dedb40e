package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/frontend/console/ui"
)

const (
	// A batch goes out each logInterval, with the latest lines within these bounds.
	logInterval   = 200 * time.Millisecond
	maxBatchLines = 1000
	maxBatchBytes = 256 << 10
)

var (
	errServiceGone = parting{"deleted", "The service has been deleted."}
	// escapeSequence matches a terminal's control sequences, its commands, and its choices of a character set.
	escapeSequence = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[()][0-9A-Z])`)
)

type logLine struct {
	// Time counts milliseconds since 1970, and is 0 for none.
	Time int64 `json:"time"`
	// Kind is stdout, stderr, or note for what the service has not written.
	Kind string `json:"kind"`
	Text string `json:"text"`
}

func lineOf(e client.ServiceEvent) logLine {
	text := escapeSequence.ReplaceAllString(strings.TrimRight(e.Data, "\r\n"), "")
	line := logLine{Time: e.Timestamp, Kind: e.Type, Text: legible(strings.ReplaceAll(text, "\r", "\n"), '\n', '\t')}
	if e.Type == "stdout" || e.Type == "stderr" {
		return line
	}
	line.Kind, line.Text = "note", cmp.Or(line.Text, legible(e.Type))
	if e.ExitCode != nil {
		line.Text += fmt.Sprintf(" with status %d", *e.ExitCode)
	}
	return line
}

// logBatch keeps the latest events, so that a flood reaches neither the server's memory nor the page.
type logBatch struct {
	mu             sync.Mutex
	events         []client.ServiceEvent
	bytes, skipped int
}

func (b *logBatch) add(e client.ServiceEvent) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.events, b.bytes = append(b.events, e), b.bytes+len(e.Data)
	for len(b.events) > maxBatchLines || b.bytes > maxBatchBytes {
		b.events, b.bytes, b.skipped = b.events[1:], b.bytes-len(b.events[0].Data), b.skipped+1
	}
}

func (b *logBatch) take() []logLine {
	b.mu.Lock()
	events, skipped := b.events, b.skipped
	b.events, b.bytes, b.skipped = nil, 0, 0
	b.mu.Unlock()
	lines := []logLine{}
	if skipped > 0 {
		lines = append(lines, logLine{Kind: "note", Text: ui.Plural(skipped, "line") + " left out here; roost service logs has all"})
	}
	for _, e := range events {
		lines = append(lines, lineOf(e))
	}
	return lines
}

// followLog sends the end of a service's log, and then what is added to it.
func followLog(w http.ResponseWriter, r request) error {
	conn := accept(w, r)
	if conn == nil {
		return nil
	}
	ctx, browser := newTether(r.Context(), conn)
	err := checkRousing(ctx, r.machine(), r.URL.Query().Get("rouse"))
	if err == nil {
		err = sendLog(ctx, browser, r.machine(), r.PathValue("service"))
	}
	if errors.Is(err, client.ErrGone) {
		err = parting{"lost", "The machine has been stopped, restarted or restored."}
	}
	browser.close(r, cmp.Or(context.Cause(ctx), err))
	return nil
}

func sendLog(ctx context.Context, browser *tether, m *client.Machine, service string) error {
	ctx, cancel := context.WithCancel(ctx)
	var batch logBatch
	var reader sync.WaitGroup
	defer reader.Wait()
	defer cancel()
	ended := make(chan error, 1)
	reader.Go(func() {
		for e, err := range m.ServiceLogs(ctx, service, client.ServiceLogOptions{Lines: new(maxBatchLines), Follow: true}) {
			if err != nil {
				ended <- err
				return
			}
			batch.add(e)
		}
		ended <- errServiceGone
	})
	tick := time.NewTicker(logInterval)
	defer tick.Stop()
	var end error
	for first := true; end == nil; {
		select {
		case <-browser.messages:
			continue
		case end = <-ended:
		case <-tick.C:
		}
		if lines := batch.take(); len(lines) > 0 || first && end == nil {
			end = cmp.Or(end, browser.send(ctx, struct {
				typed
				// First says that these replace the lines of an earlier connection.
				First bool      `json:"first"`
				Lines []logLine `json:"lines"`
			}{typed{"lines"}, first, lines}))
			first = false
		}
	}
	return end
}
