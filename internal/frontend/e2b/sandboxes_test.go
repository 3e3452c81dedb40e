package e2b

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/meter"
)

func TestMetadataFilter(t *testing.T) {
	for query, want := range map[string][][2]string{
		"metadata=a%252520b%3Dc%252526d":   {{"a b", "c&d"}},
		"metadata=a%3D1%25252B1%26b%3D":    {{"a", "1+1"}, {"b", ""}},
		"metadata=a%3Db%2Bc":               {{"a", "b c"}}, // as one writes it by hand
		"metadata=%2525C3%2525BC%3D%252F1": {{"ü", "/1"}},
	} {
		p := jsonapi.ParseParams(query)
		if got := parseMetadata(p); p.Err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v, want %q", query, got, p.Err, want)
		}
	}
}

func TestMetricsCoverTheTimeAsked(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	stats := machine.Stats{Machine: machine.Info{CPUs: 2, MemoryBytes: 100, DiskBytes: 100, Created: at(104)}, DiskUsed: 7}
	stats.Samples = []meter.Sample{
		{Start: at(100), Length: 6 * time.Second, Running: time.Second, CPUs: 0.5, MemoryBytes: 50},
		{Start: at(110), Length: 10 * time.Second}, // paused
		{Start: at(120), Length: 3 * time.Second, Running: time.Second, CPUs: 2.2, MemoryBytes: 120, StoredBytes: 9},
	}
	for _, c := range []struct {
		from, until int64
		want        string
	}{
		{0, 1000, "[104 25% 50 7 120 100% 100 9]"},
		{108, 120, "[108 25% 50 7]"},
		{122, 123, "[122 100% 100 9]"},
		{0, 104, "[]"},
		{124, 1000, "[]"},
	} {
		got := jsonapi.Convert(metricsIn(stats, at(c.from), at(c.until)), func(m metric) string {
			return fmt.Sprintf("%d %v%% %d %d", m.TimestampUnix, m.CPUUsedPct, m.MemUsed, m.DiskUsed)
		})
		if fmt.Sprint(got) != c.want {
			t.Errorf("from %d to %d: got %s, want %s", c.from, c.until, got, c.want)
		}
	}
}

func TestLogsAreFiltered(t *testing.T) {
	var events []journal.Event
	for i, kind := range []string{"machine.created", "egress.refused", "machine.crashed", "sandbox.paused"} {
		events = append(events, journal.Event{Time: time.UnixMilli(int64(i + 1)), Type: kind, Message: string(rune('a' + i))})
	}
	for q, want := range map[logQuery]string{
		{}:                        "[a b c d]",
		{from: 2, limit: 2}:       "[b c]",
		{backward: true}:          "[d c b a]",
		{backward: true, from: 2}: "[b a]",
		{level: "warn"}:           "[b c]",
		{level: "error"}:          "[c]",
		{search: "d"}:             "[d]",
	} {
		if got := fmt.Sprint(jsonapi.Convert(q.pick(jsonapi.Convert(events, toSandboxLogEntry)), func(e sandboxLogEntry) string { return e.Message })); got != want {
			t.Errorf("%+v: got %s, want %s", q, got, want)
		}
	}
}
