package session

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Debian's /etc/profile replaces PATH, and then reads /etc/profile.d. The first script
// there puts back the PATH that the shell was given, so that the other scripts and the
// user's own profile add to that one.
const (
	pathKeeper = "/etc/profile.d/00-roost-path.sh"
	keptPath   = "ROOST_PATH"
	keeperText = "# Written by roost. It undoes what /etc/profile does to the PATH of a sandbox's command.\n" +
		`if [ -n "${` + keptPath + `+set}" ]; then PATH=$` + keptPath + "; unset " + keptPath + "; fi\n"
)

// profiles is the guest's /etc/profile.d.
type profiles struct {
	root string
	mu   sync.Mutex // held while the script is written
}

// adaptShell fits a listed command for bash to the machine: sh will do where there is no
// bash, and a login keeps its PATH.
func (l *launch) adaptShell(p *profiles) {
	if filepath.Base(l.Path) != "bash" {
		return
	}
	if _, err := os.Stat(l.Path); l.Path == "/bin/bash" && errors.Is(err, os.ErrNotExist) {
		l.Path, l.Args = "/bin/sh", append([]string{"/bin/sh"}, l.Args[1:]...)
	}
	if (slices.Contains(l.Args[1:], "-l") || slices.Contains(l.Args[1:], "--login")) && p.keepPath() {
		path := l.Env[slices.IndexFunc(l.Env, setsPath)]
		l.Env = mergeEnv(l.Env, []string{keptPath + strings.TrimPrefix(path, "PATH")})
	}
}

// keepPath reports whether the script is in place. Without it, as on a full disk, a
// command still runs.
func (p *profiles) keepPath() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	path := p.root + pathKeeper
	if info, err := os.Lstat(path); err == nil && info.Size() == int64(len(keeperText)) {
		return true
	}
	if _, err := os.Stat(p.root + "/etc/profile"); err != nil {
		return false
	}
	// No shell reads a file of this name, so none meets half of the script.
	partial := path + ".new"
	_ = os.Remove(partial) // there is rarely one
	return os.MkdirAll(filepath.Dir(path), 0o755) == nil && os.WriteFile(partial, []byte(keeperText), 0o644) == nil && os.Rename(partial, path) == nil
}
