package datadir

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// Packages lists the host packages that setup installed, one on a line.
func (d Dir) Packages() string { return d.join("packages.txt") }

// unfinished is the name of a file that atomicfile was writing.
var unfinished = regexp.MustCompile(`^\.new-\d+$`)

// Contents divides the directory's entries into roost's and those of others. Deleted
// in this order, roost's leave a data directory until the last one goes.
func (d Dir) Contents() (owned, others []string, err error) {
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return nil, nil, err
	}
	known := slices.Concat(journals(d.Database()), journals(d.Recovering()), []string{
		d.Database(), d.MovedDatabase(), d.Pool(), d.PoolFile(), d.PoolFile() + ".new", d.Recovering(), d.Blobs(), d.Scratch(),
		d.Certificates(), d.Cluster(), d.BackupKey(), d.SecretKey(), d.SSHHostKey(), d.AdminToken(), d.KVMProbe(),
		d.Log(), d.Log() + ".1", d.Log() + ".new", d.PIDFile(), d.PIDFile() + ".new", d.URLFile(), d.Packages(),
		d.join("setup.lock"), d.join("lock"), d.formatFile(),
	})
	for _, e := range entries {
		if path := filepath.Join(string(d), e.Name()); slices.Contains(known, path) || unfinished.MatchString(e.Name()) {
			owned = append(owned, path)
		} else {
			others = append(others, path)
		}
	}
	slices.SortStableFunc(owned, func(a, b string) int { return slices.Index(known, a) - slices.Index(known, b) })
	return owned, others, nil
}
