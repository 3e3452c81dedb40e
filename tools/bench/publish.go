package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// The files in docs. The page's table and the chart are both drawn from the record.
const (
	pageFile   = "performance.md"
	chartFile  = "performance.svg"
	recordFile = "performance.json"

	beginMarker = "<!-- make bench writes from here -->"
	endMarker   = "<!-- to here -->"
)

// figures are rows from one host, by the name of their measure.
type figures struct {
	Host string           `json:"host"`
	Rows map[string][]row `json:"rows"`
}

func newFigures(host string) figures { return figures{Host: host, Rows: map[string][]row{}} }

func (f figures) inOrder() (rows []row) {
	for _, m := range measures {
		rows = append(rows, f.Rows[m.name]...)
	}
	return rows
}

// readFigures returns those that have been published, for this host to add to.
func readFigures(docs, host string) (figures, error) {
	f := newFigures(host)
	text, err := os.ReadFile(filepath.Join(docs, recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	} else if err != nil {
		return f, err
	}
	if err := json.Unmarshal(text, &f); err != nil {
		return f, fmt.Errorf("read docs/%s: %w", recordFile, err)
	}
	if f.Host != host {
		return f, fmt.Errorf("the published rows are from %s, and this host is %s; leave out -only to replace them all", f.Host, host)
	}
	return f, nil
}

// write rewrites the files in place, so that they keep their owner under sudo.
func (f figures) write(docs string) error {
	page, err := os.ReadFile(filepath.Join(docs, pageFile))
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), beginMarker)
	_, after, found := strings.Cut(rest, endMarker)
	if !found {
		return fmt.Errorf("docs/%s needs the lines %s and %s around its table", pageFile, beginMarker, endMarker)
	}
	record, err := json.MarshalIndent(f, "", "  ")
	if err != nil {
		return err
	}
	rows := f.inOrder()
	page = fmt.Appendf(nil, "%s%s\n\nThe host: %s.\n\n![Each ratio of the table below, beside its target](%s)\n\n%s\n%s%s",
		before, beginMarker, f.Host, chartFile, table(rows), endMarker, after)
	return errors.Join(
		os.WriteFile(filepath.Join(docs, recordFile), append(record, '\n'), 0o644),
		os.WriteFile(filepath.Join(docs, chartFile), []byte(chart(rows)), 0o644),
		os.WriteFile(filepath.Join(docs, pageFile), page, 0o644))
}
