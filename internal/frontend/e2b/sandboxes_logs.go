package e2b

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/jsonapi"
)

// logLevels are those of sandboxes and of builds, in rising order.
var logLevels = []string{"debug", "info", "warn", "error"}

// routineEvents are the types that tell of nothing wrong.
var routineEvents = journal.Types{
	"machine.created", "machine.forked", "machine.running", "machine.paused", "machine.hibernated", "machine.stopped",
	"sandbox", "checkpoint", "network",
}

type sandboxLogEntry struct {
	Timestamp time.Time         `json:"timestamp"`
	Level     string            `json:"level"`
	Message   string            `json:"message"`
	Fields    map[string]string `json:"fields"`
}

func toSandboxLogEntry(e journal.Event) sandboxLogEntry {
	entry := sandboxLogEntry{Timestamp: e.Time, Level: "warn", Message: e.Message, Fields: map[string]string{"event": e.Type}}
	maps.Copy(entry.Fields, e.Detail)
	switch {
	case routineEvents.Match(e.Type):
		entry.Level = "info"
	case e.Type == "machine.crashed" || strings.HasSuffix(e.Type, "_failed"):
		entry.Level = "error"
	}
	return entry
}

// logQuery selects entries, going from a time in one direction.
type logQuery struct {
	// from is in Unix milliseconds. Zero is the end that the direction begins at.
	from          int64
	backward      bool
	level, search string
	limit         int
}

func (q logQuery) pick(entries []sandboxLogEntry) []sandboxLogEntry {
	entries = slices.DeleteFunc(entries, func(e sandboxLogEntry) bool {
		at := e.Timestamp.UnixMilli()
		return q.from != 0 && at != q.from && (at > q.from) == q.backward ||
			slices.Index(logLevels, e.Level) < slices.Index(logLevels, q.level) || !strings.Contains(e.Message, q.search)
	})
	if q.backward {
		slices.Reverse(entries)
	}
	return entries[:min(len(entries), cmp.Or(q.limit, journal.MaxPage))]
}

func (a *api) logsOf(r request, p *jsonapi.Params, q logQuery) ([]sandboxLogEntry, error) {
	if q.limit = int(p.Count("limit", math.MaxInt32)); p.Err != nil {
		return nil, p.Err
	}
	events, err := a.Journal.EventsOf(r.Context(), r.sandbox.ID)
	return q.pick(jsonapi.Convert(events, toSandboxLogEntry)), err
}

func (a *api) getLogs(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	entries, err := a.logsOf(r, p, logQuery{
		from: p.Count("cursor", math.MaxInt64), backward: p.Choice("direction", "forward", "backward") == "backward",
		level: p.Choice("level", logLevels...), search: p.Get("search"),
	})
	if err == nil {
		jsonapi.Write(w, http.StatusOK, struct {
			Logs []sandboxLogEntry `json:"logs"`
		}{entries})
	}
	return err
}

func (a *api) getOlderLogs(w http.ResponseWriter, r request) error {
	type line struct {
		Timestamp time.Time `json:"timestamp"`
		Line      string    `json:"line"`
	}
	p := jsonapi.ParseParams(r.URL.RawQuery)
	entries, err := a.logsOf(r, p, logQuery{from: p.Count("start", math.MaxInt64)})
	if err == nil {
		jsonapi.Write(w, http.StatusOK, struct {
			Logs    []line            `json:"logs"`
			Entries []sandboxLogEntry `json:"logEntries"`
		}{jsonapi.Convert(entries, func(e sandboxLogEntry) line { return line{e.Timestamp, e.Message} }), entries})
	}
	return err
}
