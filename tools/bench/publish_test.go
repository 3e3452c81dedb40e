package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/bench"
)

func TestPublishingReplacesOnlyWhatWasMeasured(t *testing.T) {
	docs := t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(docs, name))
		must(err)
		return string(text)
	}
	publish := func(measure, label string, ours time.Duration) {
		f, err := readFigures(docs, "a host")
		must(err)
		f.Rows[measure] = compareLoads(label, bench.Result{Took: bench.Samples{ours}, Read: bench.Samples{ours}},
			"theirs", bench.Result{Took: bench.Samples{time.Second}, Read: bench.Samples{time.Second}}, 0.5)
		must(f.write(docs))
	}
	must(os.WriteFile(filepath.Join(docs, pageFile), []byte("Before\n"+beginMarker+"\nold\n"+endMarker+"\nAfter\n"), 0o644))
	publish("fork", "Stale", time.Second)
	publish("create", "Create <&>", 500*time.Millisecond)
	publish("fork", "Fork", 501*time.Millisecond)

	page := read(pageFile)
	rest := page
	for _, want := range []string{
		"Before\n" + beginMarker, "a host",
		"| Create <&> | 1 | 500 / 500 ms | theirs: 1.00 / 1.00 s | 0.5× | 0.5× | yes |", "| 0.5× |  |  |",
		"| Fork | 1 | 501 / 501 ms | theirs: 1.00 / 1.00 s | 0.501× | 0.5× | **no** |", endMarker + "\nAfter\n",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found || strings.Contains(page, "Stale") || strings.Contains(page, "old") {
			t.Fatalf("%q is not in its place, or something old is left, in:\n%s", want, page)
		}
	}
	var svg struct {
		Texts []string `xml:"text"`
	}
	must(xml.Unmarshal([]byte(read(chartFile)), &svg))
	if texts := strings.Join(svg.Texts, "|"); !strings.HasSuffix(texts, "|Create <&>|0.5×|Fork|0.501×") {
		t.Errorf("the chart says %s", texts)
	}
	if _, err := readFigures(docs, "another host"); err == nil {
		t.Error("the rows of two hosts can be mixed")
	}
}

func TestThePageCanBeWritten(t *testing.T) {
	docs := t.TempDir()
	page, err := os.ReadFile(filepath.Join("../../docs", pageFile))
	if err == nil {
		err = os.WriteFile(filepath.Join(docs, pageFile), page, 0o644)
	}
	if err == nil {
		err = newFigures("a host").write(docs)
	}
	if err != nil {
		t.Error(err)
	}
}
