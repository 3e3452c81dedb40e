package views

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/wire"
)

// Busy returns those of the views in which a process works, or has a file open
// or mapped, or of which it has mounted a part elsewhere.
func Busy(ids []string) []string {
	var used strings.Builder
	processes, _ := filepath.Glob("/proc/[0-9]*") // the pattern is well formed
	for _, process := range processes {
		// Any of these fails for a process that has just ended.
		links, _ := filepath.Glob(process + "/fd/*")
		for _, link := range append(links, process+"/cwd", process+"/root") {
			target, _ := os.Readlink(link)
			used.WriteString(target + "/\n")
		}
		maps, _ := os.ReadFile(process + "/maps")
		used.Write(maps)
	}
	mounts, _ := os.ReadFile("/proc/self/mountinfo") // without it, only processes count
	used.WriteString(strings.ReplaceAll(string(mounts), " ", "/\n"))
	// A bind mount names its source from the root of the host's shared directory.
	dir := "/" + filepath.Base(wire.ViewsDir) + "/"
	return slices.DeleteFunc(ids, func(id string) bool {
		return !strings.Contains(used.String(), wire.ViewsDir+"/"+id+"/") && !strings.Contains(used.String(), "\n"+dir+id+"/")
	})
}

// Forget has gVisor find out that views are gone, so that it closes the files
// which it has cached, and the host can free their disks.
func Forget(ids []string) {
	for _, id := range ids {
		_, _ = os.Lstat(filepath.Join(wire.ViewsDir, id)) // it is the failure that does it
	}
}
