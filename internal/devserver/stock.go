package devserver

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/roostvm/roost/internal/datadir"
)

// noStock keeps a server from starting anything ahead of need, unless its options say so.
var noStock = []string{"ROOST_READY=0", "ROOST_SPARE=0"}

// WithStock are flags for a server that keeps one machine ready and one runtime spare.
var WithStock = []string{"--ready", "1", "--spare", "1"}

// Stock names the runs that wait for a machine to take them.
func Stock(data datadir.Dir) (ready, spare []string) {
	files, _ := filepath.Glob(filepath.Join(data.Run(), "machines", "*", "owner")) // the pattern is well formed
	for _, file := range files {
		run := filepath.Base(filepath.Dir(file))
		switch owner, err := os.ReadFile(file); {
		case err != nil || len(owner) > 0:
		case strings.HasPrefix(run, "ready-"):
			ready = append(ready, run)
		default:
			spare = append(spare, run)
		}
	}
	return ready, spare
}

// RunDirs returns the directories of a machine's runs, by its id in the API.
func RunDirs(data datadir.Dir, id string) (dirs []string) {
	all, _ := filepath.Glob(filepath.Join(data.Run(), "machines", "*")) // the pattern is well formed
	for _, dir := range all {
		if belongs(data, filepath.Base(dir), id) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func belongs(data datadir.Dir, run, id string) bool {
	id = strings.TrimPrefix(id, "sprite-")
	owner, _ := os.ReadFile(filepath.Join(data.Run(), "machines", run, "owner")) // only a run from the stock has one
	return strings.HasPrefix(run, id+".") || string(owner) == id
}
