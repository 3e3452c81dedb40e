package views

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Preload gets into the kernel's caches what a new process reads before it has
// become its program. Until then a fork holds up the whole agent, which must be
// free to answer if that is in a view. Any failure is the fork's to report.
func Preload(program, dir string) {
	if dir != "" {
		_, _ = os.Stat(dir + "/.")
	}
	if !filepath.IsAbs(program) && dir != "" {
		program = dir + "/" + program
	}
	var fs unix.Statfs_t
	if unix.Statfs(program, &fs) != nil || fs.Flags&unix.ST_RDONLY == 0 {
		return
	}
	if info, err := os.Stat(program); err != nil || !info.Mode().IsRegular() {
		return
	}
	if file, err := os.Open(program); err == nil {
		defer file.Close()
		_, _ = file.Read(make([]byte, 16<<10)) // the headers
	}
}
