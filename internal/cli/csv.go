package cli

import (
	"encoding/csv"
	"io"
	"strings"
)

// writeCSV writes rows that a spreadsheet takes for text and numbers, and never
// for formulas. Each row is one line, and is safe to show in a terminal.
func writeCSV(w io.Writer, rows [][]string) error {
	out := csv.NewWriter(w)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = inert(plain(cell))
		}
		if err := out.Write(cells); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// inert puts an apostrophe before what would begin a formula: at the start, and
// after a semicolon, where the spreadsheets of many locales begin a new cell.
func inert(cell string) string {
	parts := strings.Split(cell, ";")
	for i, part := range parts {
		if rest := strings.TrimLeft(part, ` "`); strings.IndexAny(rest, "=+-@＝＋－＠") == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
