package store

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// These come with a request or a change of one machine, so none may read all machines' rows.
func TestFrequentQueriesUseIndexes(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "roost.db"))
	wholeTable, parameter := regexp.MustCompile(`^SCAN |AUTOMATIC|\((org|node)=\?\)`), regexp.MustCompile(`\$\d+`)
	for _, query := range []string{
		updateMachine, deleteMachine, deleteUnbornVolumes, listMachines, machinesOfFamily, listCheckpoints, deleteCheckpoint,
		insertEvent, countNamesOfPoolFile, savedMemoryNeeds, presentUsageSubjects,
	} {
		name, _, _ := strings.Cut(query, "\n")
		rows, err := s.readers.QueryContext(t.Context(), "EXPLAIN QUERY PLAN "+parameter.ReplaceAllString(query, "'1'"))
		must(t, err)
		for rows.Next() {
			var number int
			var step string
			must(t, rows.Scan(&number, &number, &number, &step))
			if wholeTable.MatchString(step) && step != "SCAN names" && step != "SCAN CONSTANT ROW" {
				t.Errorf("%s: %s", name, step)
			}
		}
		must(t, rows.Err(), rows.Close())
	}
}
